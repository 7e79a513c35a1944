import io
import json
import re
import shutil
from pathlib import Path

import pytest

from dissat.cli import main
from dissat.responding.experiment import Experiment, Trial

REPLIES = ["That sounds lovely. What was the best part?", "Invoices are due in March.", "Bananas are yellow.", ""]
CLEAR = [f"I spent the weekend in {place}" for place in ("Rome", "Oslo", "Lima", "Kyoto", "Cairo", "Quito")]


@pytest.fixture
def run(chat_server, tmp_path, monkeypatch, capsys):
    chat_server.answer = lambda request: REPLIES
    monkeypatch.chdir(tmp_path)
    said = [
        *CLEAR,
        "that's not what i asked",
        "i was going to the",
        "???",
        "Je suis allé à la plage avec mes amis",
        CLEAR[0],
    ]
    chats = [[{"role": "assistant", "content": "What is new?"}, {"role": "user", "content": text}] for text in said]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))

    def run(*arguments, typed="", usual=True):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status = main(
            [arguments[0], *(["--server", chat_server.url, "--samples", "4"] if usual else []), *arguments[1:]]
        )
        return status, *capsys.readouterr()

    return run


def trials():
    with open("ab.jsonl") as file:  # noqa: PTH123
        return [json.loads(line) for line in file][1:]


def test_chat_explains_keeps_the_history_and_ends_on_a_goodbye(run, chat_server):
    status, out, _ = run("chat", "--explain", typed=f"{CLEAR[0]}\n\nthat's not what i asked\ngoodbye\nnever read\n")
    assert status == 0 and f"bot: {REPLIES[0]}" in out and out.endswith("(hand over: stop)\nbot: Goodbye!\n")
    assert "misheard" in out and "| empty" in out and "| repetitive" in out and re.search(r"\| 0\.\d{3} ", out)
    assert [len(request["messages"]) for request in chat_server.requests] == [3, 5, 7]


def test_chat_changes_the_subject_when_asked(run):
    out = run("chat", typed="let's change the subject\n")[1]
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


def test_chat_keeps_escape_sequences_from_the_terminal(run, chat_server):
    chat_server.answer = lambda request: ["Hello \x1b]0;title\x07 there.", "Hi \x9b2J you."]
    status, out, error = run("chat", "--explain", typed="hi \x1b[2J\n")
    assert status == 0 and "title" in out and not re.search("[\x1b\x07\x9b]", out + error)


def test_two_judges_lose_nothing(run, tmp_path):
    run("ab", "log.jsonl", "--prepare")
    path = tmp_path / "ab.jsonl"
    ann, bo = Experiment.load(path), Experiment.load(path)
    ann.record(path, 0, "rerank")
    bo.record(path, 1, "random")
    bo.record(path, 0, "tie")
    ann.record(path, 2, "tie")
    assert [trial["verdict"] for trial in trials()[:4]] == ["rerank", "random", "tie", None]
    assert trials()[0]["later_verdicts"] == ["tie"] and Experiment.load(path).results()["judged"] == 3
    ann.withdraw(path, 0, "rerank")
    assert trials()[0]["verdict"] == "tie"


def test_answers_saved_while_one_is_judging_stay(run, monkeypatch, tmp_path):
    run("ab", "log.jsonl", "--prepare")
    answers = iter("tq")

    def answer_after_another_judge():
        Experiment.load(tmp_path / "ab.jsonl").record(tmp_path / "ab.jsonl", 5, "random")
        return next(answers)

    monkeypatch.setattr("builtins.input", answer_after_another_judge)
    run("ab")
    assert [trial["verdict"] for trial in trials()] == ["tie", None, None, None, None, "random"]
    assert trials()[5]["later_verdicts"] == ["random"]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (["--temperature", "0.2"], "--temperature 0.7"),
        (["--samples", "20"], "--samples 4"),
        (["--seed", "1", "--contexts", "9"], "no --seed, --contexts 200"),
        (["--report", "--strategies", "rerank", "chirpy"], "--strategies rerank random"),
        (["other.jsonl"], "other LOGS"),
    ],
)
def test_ab_refuses_other_flags_or_logs_by_name(run, tmp_path, given, named):
    run("ab", "log.jsonl")
    (tmp_path / "other.jsonl").write_text((tmp_path / "log.jsonl").read_text().replace("Rome", "Bonn"))
    status, _, error = run("ab", *given, usual=False)
    assert status == 2 and named in error
    assert run("ab", shutil.move("log.jsonl", "moved.jsonl"), "--top-p", "0.9", usual=False)[0] == 0


def test_a_released_file_refuses_logs_that_lack_its_contexts(run):
    shutil.copy(Path(__file__).parents[1] / "formats" / "ab-1.jsonl", "ab.jsonl")
    assert "other LOGS" in run("ab", "log.jsonl", usual=False)[2]
    Path("same.jsonl").write_text("".join(json.dumps({"messages": t["conversation"]}) + "\n" for t in trials()))
    assert run("ab", "same.jsonl", usual=False)[0] == 0


def test_ab_stores_and_prints_no_key_and_masks_the_contexts(run, chat_server, tmp_path):
    log, server = tmp_path / "log.jsonl", ["--server", f"{chat_server.url}/v1?key=hunter2222"]
    log.write_text(log.read_text().replace("Rome", "Rome with ann@example.com"))
    printed = [run("ab", "log.jsonl", *server, typed="t\n"), run("ab", typed="t\nt\n", usual=False), run("ab")]
    assert [status for status, _, _ in printed] == [0, 2, 2] and "give --server again" in printed[1][2]
    assert run("ab", "--prepare", *server)[0] == 0 and chat_server.requests[-1]["path"].endswith("hunter2222")
    stored = (tmp_path / "ab.jsonl").read_text()
    assert "hunter" not in stored + str(printed) and "Rome with [email]" in stored


def test_ab_shows_an_agents_tools_and_keeps_them_for_the_generator(run, chat_server):
    call = {"id": "1", "type": "function", "function": {"name": "get_trip", "arguments": "{}"}}
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}
    messages = [picture, {"role": "assistant", "content": "Nice."}, {"role": "user", "content": CLEAR[0]}]
    messages += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "3 days"},
    ]
    Path("agent.jsonl").write_text(json.dumps({"messages": messages}) + "\n")
    status, _, asked = run("ab", "agent.jsonl", typed="t\n")
    assert status == 0 and "[get_trip({})]" in asked and trials()[0]["verdict"] == "tie"
    assert chat_server.requests[0]["messages"][-1]["content"] == "3 days"
