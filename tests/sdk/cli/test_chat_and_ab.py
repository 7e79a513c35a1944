import io
import json
import re

import pytest

from dissat.cli import main
from dissat.responding.experiment import Experiment, Trial

REPLIES = ["That sounds lovely. What was the best part?", "Invoices are due in March.", "Bananas are yellow.", ""]
CLEAR = [f"I spent the weekend in {place}" for place in ("Rome", "Oslo", "Lima", "Kyoto", "Cairo", "Quito")]


@pytest.fixture
def run(chat_server, tmp_path, monkeypatch, capsys):
    chat_server.answer = lambda request: REPLIES
    monkeypatch.chdir(tmp_path)
    said = [*CLEAR, "that's not what i asked", "i was going to the", "???", CLEAR[0]]
    (tmp_path / "log.jsonl").write_text(
        "".join(
            json.dumps({"id": i, "messages": [{"role": "user", "content": text}]}) + "\n" for i, text in enumerate(said)
        )
    )

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main([*arguments, "--server", chat_server.url, "--samples", "4"])
        return status, *capsys.readouterr()

    return run


def trials():
    with open("ab.jsonl") as file:  # noqa: PTH123
        return [json.loads(line) for line in file][1:]


def test_chat_explains_keeps_the_history_and_ends_on_a_goodbye(run, chat_server):
    status, out, _ = run("chat", "--explain", typed=f"{CLEAR[0]}\n\nthat's not what i asked\ngoodbye\nnever read\n")
    assert status == 0 and f"bot: {REPLIES[0]}" in out and out.endswith("(hand over: stop)\nbot: Goodbye!\n")
    assert "misheard 1.00" in out and "| empty" in out and "| repetitive" in out and re.search(r"\| 0\.\d{3} ", out)
    assert [len(request["messages"]) for request in chat_server.requests] == [2, 4, 6]


def test_chat_changes_the_subject_when_asked(run):
    out = run("chat", "--system", "Be brief.", typed="let's change the subject\n")[1]
    assert re.search(r"\(hand over: negative_navigation\)\nbot: .*\?", out) and REPLIES[0] not in out


def test_ab_draws_only_achievable_contexts_and_shuffles_the_sides(run):
    assert run("ab", "log.jsonl", "--prepare")[0] == 0
    assert sorted(trial["conversation"][-1]["content"] for trial in trials()) == sorted(CLEAR)
    assert all(trial["replies"]["rerank"] == REPLIES[0] != trial["replies"]["random"] for trial in trials())
    assert {next(iter(trial["replies"])) for trial in trials()} == {"rerank", "random"}


def test_ab_is_blind_and_resumes(run):
    _, _, asked = run("ab", "log.jsonl", typed="2\nu\n1\nwhat\nt\nq\n")
    assert "rerank" not in asked and "random" not in asked
    assert [trial["verdict"] for trial in trials()] == [next(iter(trials()[0]["replies"])), "tie", *[None] * 4]
    found = json.loads(run("ab", "--json", typed="x\n2\n")[1])
    assert (found["judged"], found["left_out"], found["to_go"]) == (3, 1, 2)
    assert trials()[3]["verdict"] == list(trials()[3]["replies"])[1]
    assert "Binomial test" in run("ab", "--report")[1]


def test_ab_keeps_what_it_would_spoil(run, tmp_path):
    log = (tmp_path / "log.jsonl").read_text()
    status, _, error = run("ab", "log.jsonl", "--out", "log.jsonl")
    assert status == 2 and "not an experiment" in error and (tmp_path / "log.jsonl").read_text() == log
    run("ab", "log.jsonl")
    status, _, error = run("ab", "log.jsonl", "--strategies", "rerank", "chirpy")
    assert status == 2 and "began with --strategies" in error


def test_the_statistics_are_scipys_on_the_papers_counts():
    stats = pytest.importorskip("scipy.stats")
    verdicts = ["rerank"] * 125 + ["random"] * 96 + ["tie"] * 49
    found = Experiment(["rerank", "random"], {}, [Trial([], 0, None, verdict) for verdict in verdicts]).results()
    assert found["p_one_sided"] == pytest.approx(stats.binomtest(125, 221, alternative="greater").pvalue)
    assert found["p_two_sided"] == pytest.approx(stats.binomtest(125, 221).pvalue)
    wins = found["outcomes"]["rerank"]
    interval = stats.binomtest(125, 270).proportion_ci(method="wilson")
    assert (wins["low"], wins["high"]) == pytest.approx(tuple(interval), abs=1e-5)
