import json
import random
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")
import torch
from tiny_models import FILLER, FRUIT

from dissat import DissatLabeller, DissatScorer, Logs
from dissat.cli import main
from dissat.conversation import alternating
from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.engine.level import Level
from dissat.feedback.levels import write_levelled
from dissat_export.predictor import export_predictor, from_bundle
from dissat_export.workflows import from_logs
from dissat_training import statistics
from dissat_training.corpora.cases import own_cases
from dissat_training.corpora.records import Case, RatedReply
from dissat_training.evaluation import general
from dissat_training.from_logs import fine_tuning, silver, teaching
from dissat_training.from_logs.lessons import Change, Lessons, Pair, Verdict
from dissat_training.from_logs.trial import Trial
from dissat_training.predictor import last_layers
from dissat_training.predictor.checkpoint import load_checkpoint


def write_logs(path, count, annoys):
    """Users complain after the replies that `annoys` picks."""
    rng = random.Random(0)
    with path.open("w") as file:
        for _ in range(count):
            fruit, word = rng.choice(FRUIT), rng.choice(("now", "later"))
            messages = [
                {"role": "user", "content": f"i want {fruit} {' '.join(rng.sample(FILLER, 3))}"},
                {"role": "assistant", "content": f"fresh {fruit} coming {word}"},
                {"role": "user", "content": "you are so useless" if annoys(word, rng) else "great, thanks"},
            ]
            print(json.dumps({"messages": messages}), file=file)
    return str(path)


def write_cases(path, count, good="now", bad="later"):
    rng = random.Random(0)
    with path.open("w") as file:
        for fruit in rng.choices(FRUIT, k=count):
            replies = {"good": [f"fresh {fruit} coming {good}"], "bad": [f"fresh {fruit} coming {bad}"]}
            print(
                json.dumps({"conversation": f"i want {fruit} {' '.join(rng.sample(FILLER, 3))}", **replies}), file=file
            )
    return str(path)


def now_and_later(folder):
    return DissatScorer(folder).score("i want figs", ["fresh figs coming now", "fresh figs coming later"])


@pytest.fixture
def run(tiny, tmp_path, monkeypatch, capsys):
    known = [case for case in own_cases(tiny.cases) if "later" not in str(case.replies)]
    monkeypatch.setattr(fine_tuning, "written_cases", lambda *_: known[:60])
    monkeypatch.setattr(general, "general_cases", lambda: known[150:])
    monkeypatch.setattr(fine_tuning, "_BATCH_WORDS", 400)  # The head's work grows with the square of such short turns.
    monkeypatch.setattr(statistics, "_RESAMPLES", 200)

    def run(*given, kind="bert"):
        model = ["--model", str(tiny.bundle(kind))]
        status = main(["train", "predictor", "--out", str(tmp_path / "new"), *model, "--json", *given])
        out, err = capsys.readouterr()
        return status, json.loads(out or "{}"), err

    return run


@pytest.mark.parametrize(("kind", "more"), [("bert", []), ("attending", []), ("bert", ["--steps", "150"])])
def test_what_annoyed_users_is_learned(run, tmp_path, monkeypatch, kind, more):
    taught, teach = [], from_logs.teach_logs
    monkeypatch.setattr(from_logs, "teach_logs", lambda *given: taught.append(given[0]) or teach(*given))
    status, out, _ = run(write_logs(tmp_path / "log", 400, lambda word, _: word == "later"), *more, kind=kind)
    assert (status, out["result"]) == (0, "learned"), out
    _, _, old, new, _ = out["tables"][0]["rows"][0]
    now, later = now_and_later(tmp_path / "new")
    assert new > old + 0.3 and later > now + 0.2
    assert {path.name for path in tmp_path.iterdir()} == {"log", "new"}
    # The last layers learned on the very weights that the bundle holds.
    both = (*taught, from_bundle(open_bundle(tmp_path / "new")))
    assert torch.allclose(*(one.model.backbone.encoder.layer[-1].output.dense.weight for one in both), atol=1e-6)


def test_complaints_at_random_give_the_old_model_at_their_level(run, tiny, tmp_path):
    logs = write_logs(tmp_path / "log", 300, lambda _, rng: rng.random() < 0.8)
    status, out, err = run(logs)
    assert (status, out["result"]) == (0, "calibrated") and "calibrated to these logs" in err
    old, new = now_and_later(tiny.bundle("bert")), now_and_later(tmp_path / "new")
    assert (old[0] < old[1]) == (new[0] < new[1]) and new == pytest.approx([0.8, 0.8], abs=0.1)

    # Its level cannot be bettered, and yet --out holds a scorer.
    again = logs, "--model", str(tmp_path / "new"), "--out", str(tmp_path / "again")
    status, out, _ = run(*again)
    assert (status, out["result"]) == (1, "unchanged") and now_and_later(tmp_path / "again") == new


def with_an_old_repeat(reply):
    """The reply was said before, further back than a model reads."""
    return ["i want figs", reply, *["i want figs", "ok"] * 8, "i want figs"]


def test_a_repeat_is_weighed_before_the_level_of_the_logs(run, tiny, tmp_path):
    # As with the shipped scorer, the old risks are far above the logs' share of complaints.
    old = load_checkpoint(tiny.checkpoint("attending"))
    old.model.relevel(Level(1, -float(torch.tensor(now_and_later(tiny.bundle("attending"))).logit().mean())))
    export_predictor(old, tmp_path / "old")
    logs = write_logs(tmp_path / "log", 400, lambda word, rng: word == "later" and rng.random() < 0.3)
    assert run(logs, "--model", str(tmp_path / "old"), kind="attending")[1]["result"] == "learned"
    # The level stays in its place when that scorer is taught again.
    again = "--model", str(tmp_path / "new"), "--out", str(tmp_path / "again")
    assert run("--cases", write_cases(tmp_path / "cases", 40), *again)[0] == 0
    reply = "fresh figs coming now"
    for scorer in (DissatScorer(tmp_path / name) for name in ("new", "again")):
        fresh, repeated = (scorer.score(with_an_old_repeat(said), [reply])[0] for said in ("ok", reply))
        assert fresh < repeated < 0.5


def test_held_out_figures_are_of_the_risks_that_the_sdk_gives(tiny, tmp_path):
    write_levelled(open_bundle(tiny.bundle("attending")), tmp_path / "old", Level(0.5, -1))
    lessons, risks = Lessons(kept={"own": [Pair(0, 1, 1)]}), []
    for n, fruit in enumerate(FRUIT):
        turns, reply = with_an_old_repeat(f"fresh {fruit} coming now"), f"fresh {FRUIT[n - n % 2]} coming now"
        [row] = lessons.add(Case(alternating(turns), (RatedReply(reply, 0),)), fruit)
        lessons.verdicts.append(Verdict(row, 0, 1, "silver"))
        risks += DissatScorer(tmp_path / "old").score(turns, [reply])
    before = last_layers.read(load_checkpoint(tiny.checkpoint("attending")), lessons.cases).log_odds.double().numpy()
    found = Trial(lessons, open_bundle(tmp_path / "old"), before).of(before)
    assert found.error.old == pytest.approx(np.mean(np.square(risks)), abs=0.005)


@pytest.mark.parametrize(
    ("follows", "spoiled_pairs", "fault"),
    [("both", 0, None), ("whole", 0, None), ("silver", 0, "disagree"), ("both", 8, "comparing replies")],
)
def test_a_scorer_that_is_worse_by_ratings_or_at_comparing_is_refused(tiny, follows, spoiled_pairs, fault):
    rng, lessons = np.random.default_rng(0), Lessons(kept={"own": []})
    silver_risks, ratings, noise = rng.random((3, 400))
    for n in range(400):
        own, foreign = lessons.add(Case(alternating(["hi"]), (RatedReply("a", 0), RatedReply("b", -1))), str(n))
        lessons.verdicts += [Verdict(own, silver_risks[n], 1, "silver"), Verdict(own, ratings[n], 1, "whole")]
        lessons.kept["own"].append(Pair(own, foreign, 1))
    new = {"both": silver_risks + 2 * ratings, "whole": ratings, "silver": silver_risks}[follows]
    before, after = (np.column_stack([risks, risks + 1]) for risks in (ratings + 3 * noise, new))
    after[:spoiled_pairs, 1] -= 2
    found = Trial(lessons, open_bundle(tiny.bundle("bert")), before.ravel()).of(after.ravel()).fault
    assert fault in found if fault else found is None


def test_silence_counts_for_less_where_the_old_scorer_is_sure_of_a_fault():
    verdicts = [(0, "silver", 0.2), (0, "silver", 0.9), (1, "silver", 0.9), (0, "given", 0.9)]
    weights = [teaching._doubting_silence(Verdict(0, risk, 1, scale), old).weight for risk, scale, old in verdicts]
    assert weights == pytest.approx([1, 0.2, 1, 1])


def test_a_scorer_that_compares_replies_worse_is_not_written(run, tmp_path, monkeypatch):
    liked_later = list(own_cases(Path(write_cases(tmp_path / "liked", 20, "later", "now"))))
    assert run("--cases", str(tmp_path / "liked"), "--out", str(tmp_path / "old"))[0] == 0
    monkeypatch.setattr(general, "general_cases", lambda: liked_later)
    old = "--model", str(tmp_path / "old")
    status, _, err = run("--cases", write_cases(tmp_path / "cases", 200), *old)
    assert status == 1 and "in general" in err and not (tmp_path / "new").exists()


@pytest.mark.parametrize("kind", ["attending", "gpt2"])
def test_a_change_to_the_last_layers_moves_risks_as_foreseen_and_is_exported(tiny, tmp_path, kind):
    checkpoint, cases = load_checkpoint(tiny.checkpoint(kind)), list(own_cases(tiny.cases))[:15]
    checkpoint.model.adapt()
    readings = last_layers.read(checkpoint, cases)
    change = Change(0.03 * torch.randn(readings.inputs.shape[1], generator=torch.Generator().manual_seed(0)), 0.5)
    last_layers.move(checkpoint.model, *change)
    expected = change.applied(readings).sigmoid()
    assert (expected - readings.log_odds.sigmoid()).abs().mean() > 0.03
    checkpoint.save(tmp_path / "saved")
    assert torch.tensor(load_checkpoint(tmp_path / "saved").score(cases)).flatten() == pytest.approx(expected, abs=1e-4)
    export_predictor(checkpoint, tmp_path / "bundle")
    back = from_bundle(open_bundle(tmp_path / "bundle", "predictor"))
    assert (torch.tensor(back.score(cases)).flatten() - expected).abs().mean() < 0.01


def test_replies_that_were_right_though_unwelcome_teach_nothing(tmp_path):
    (tmp_path / "log.csv").write_text(
        "chat,user,bot,thumbs,rating,justified\n1,hi,Hello,up,1,\n1,refund me,I cannot do that,down,1,yes\n"
        "1,you are so useless,Sorry,,1,\n"
    )
    [judged] = silver.judge(Logs(tmp_path / "log.csv"), DissatLabeller(), (1, 5), paper=False)
    assert ([*judged.risks], judged.rating) == ([1], None)
    assert [case.replies[0].text for case in teaching.lessons_of_logs([judged], 0).cases] == ["Hello"]


def test_cases_are_learned_and_measured_on_those_held_out(run, tmp_path):
    status, out, _ = run("--cases", write_cases(tmp_path / "cases", 40))
    now, later = now_and_later(tmp_path / "new")
    assert status == 0 and out["tables"][0]["rows"][0][3] > 0.9 and later > now + 0.2


@pytest.mark.parametrize(("count", "more", "said"), [(3, [], "too few cases"), (9, ["--steps", "5"], "--steps")])
def test_what_cases_cannot_do_is_refused(run, tmp_path, count, more, said):
    status, _, err = run("--cases", write_cases(tmp_path / "cases", count), *more)
    assert status == 2 and said in err


def test_export_refuses_a_scorer_that_is_at_chance_in_general(tiny, tmp_path, capsys):
    assert main(["export", "predictor", str(tiny.checkpoint("bert")), "--out", str(tmp_path / "bundle")]) == 1
    assert f"missed: {general.GENERAL}\n" in capsys.readouterr().err and not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(("count", "share"), [(20, 0.5), (400, 0)])
def test_too_few_data_are_refused(run, tmp_path, count, share):
    status, _, err = run(write_logs(tmp_path / "log", count, lambda _, rng: rng.random() < share))
    assert status == 2 and "too few data" in err


def test_thumbs_and_ratings_are_used(tmp_path):
    (tmp_path / "log.csv").write_text(
        "chat,user,bot,thumbs,rating\n1,hi,Hello,0,9\n1,thanks so much for that. bye,Bye,1,9\n"
        "2,hi,Hello,,0\n2,hm,Eh,,10\n"
    )
    first, second = silver.judge(Logs(tmp_path / "log.csv"), DissatLabeller(), (0, 10), paper=False)
    assert (first.given, first.rating, second.given) == ({1: 1, 3: 0}, 0.9, {1: 1, 3: 0})
    assert first.silver[1] < 0.3
    with pytest.raises(ValueError, match="--rating-scale"):
        silver.judge(Logs(tmp_path / "log.csv"), DissatLabeller(), (1, 5), paper=False)


def test_the_split_is_by_conversation_and_about_80_10_10():
    conversations = [silver.Judged(alternating([f"case {n % 1000}", "a"]), {0: n % 2}) for n in range(2000)]
    keys = [{conversation.key for conversation in part} for part in silver.split(conversations)]
    assert sum(map(len, keys)) == 1000
    assert [len(part) for part in keys] == pytest.approx([800, 100, 100], abs=30)


@pytest.mark.parametrize("kind", ["bert", "gpt2", "shipped"])
def test_a_bundle_loads_back_into_torch(tiny, kind):
    folder = SHIPPED / "predictor" if kind == "shipped" else tiny.bundle(kind)
    cases, scorer = list(own_cases(tiny.cases))[:10], DissatScorer(folder)
    expected = [scorer.score([t.text for t in case.context], [r.text for r in case.replies]) for case in cases]
    found = from_bundle(open_bundle(folder, "predictor")).score(cases)
    assert (torch.tensor(found) - torch.tensor(expected)).abs().mean() < 0.01
