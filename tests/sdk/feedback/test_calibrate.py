import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dissat import DissatLabeller, DissatScorer, Logs, SatisfactionMonitor, calibrate
from dissat.cli import main
from dissat.engine import manifests
from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.engine.level import Level
from dissat.errors import BundleError, InputError
from dissat.feedback import calibration, judging
from dissat.feedback.levels import write_levelled
from dissat.feedback.sample import Drawn, Vote

FORMATS = Path(__file__).parents[1] / "formats"
THINGS = ["kettle", "lamp", "sofa", "bike", "jacket", "phone", "desk", "heater", "tent", "clock", "rug", "camera"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
ANSWERS = [
    "Thanks!", "Okay, and can I change the address?", "hm, that is late", "That is not what I asked.", "Are you sure?",
    "I thought it was today", "why so slow", "what?", "no, the other one", "I see", "well that's a shame", "really",
    "that can't be", "not good", "and the rest?", "hmm", "but I paid for express", "which week",
    "it says otherwise here", "Great.", "Perfect, thank you.", "Good, thanks.", "Lovely.", "Can I add a bulb?", "Nice!",
    "Thank you.", "That works for me.", "Wonderful.", "Do you sell gift cards?",
]  # fmt: skip
TURNS, REPLIES = ["Where is my lamp?"], ["It ships on Monday.", "I like turtles.", "No.", ""]


def chat(thing, day, answer, **fields):
    reply = {"role": "assistant", "content": f"Your {thing} ships on {day}.", **fields}
    return {
        "messages": [{"role": "user", "content": f"Where is my {thing}?"}, reply, {"role": "user", "content": answer}]
    }


@pytest.fixture(scope="module")
def logs(tmp_path_factory, models):
    """Of users who give a thumb down at the first sign of doubt, so that all three models ask for too much."""
    cases = [(thing, day) for thing in THINGS for day in DAYS] * 2
    cases = [(*case, ANSWERS[n % len(ANSWERS)]) for n, case in enumerate(cases)]
    labels = [models["labeller"].label(case[2], chat(*case)["messages"][:2]) for case in cases]
    records = [
        chat(*c, thumbs="down" if x.p_dissatisfied >= 0.15 else "up") for c, x in zip(cases, labels, strict=True)
    ]
    path = tmp_path_factory.mktemp("logs") / "logs.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="module")
def calibrated(logs, tmp_path_factory):
    """The command's folder and figures, from a process that has neither torch nor onnx."""
    folder = tmp_path_factory.mktemp("out") / "calibrated"
    code = (
        "import sys; sys.modules.update(torch=None, onnx=None, scipy=None); from dissat.cli import main; exit(main())"
    )
    command = [sys.executable, "-c", code, "calibrate", logs, "-o", folder, "--json", "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"calibrated the scorer, labeller and monitor; use the result with --model {folder}" in done.stderr
    return folder, json.loads(done.stdout)


def thumbs_down(logs):
    return np.array([conversation.details[1].thumbs == -1 for conversation in Logs(logs)])


def test_the_scorer_meets_the_thumbs_and_keeps_its_order(logs, calibrated, scorer):
    folder, found = calibrated
    new, down = DissatScorer(folder), thumbs_down(logs)
    before, after = (
        np.array([model.score(c.before(1), [c.turns[1].text])[0] for c in Logs(logs)]) for model in (scorer, new)
    )
    assert found["scorer"]["changed"] and found["scorer"]["low"] > 0
    assert found["scorer"]["before"] == pytest.approx(np.mean((before - down) ** 2), abs=1e-3)
    assert after.mean() == pytest.approx(down.mean(), abs=1e-3) == found["bad_share"]
    assert [r.index for r in new.rank(TURNS, REPLIES)] == [r.index for r in scorer.rank(TURNS, REPLIES)]
    assert pickle.loads(pickle.dumps(new)).score(TURNS, REPLIES) == new.score(TURNS, REPLIES)


def test_the_label_command_flags_what_the_thumbs_do(logs, calibrated, capsys):
    def flags(*options):
        assert main(["label", str(logs), *options]) == 0
        rows = map(json.loads, capsys.readouterr().out.splitlines())
        return np.array([row["p_dissatisfied"] >= 0.5 for row in rows if row["turn"] == 2])

    down = thumbs_down(logs)
    assert (flags() != down).sum() > 10 and (flags("--model", str(calibrated[0])) == down).all()


def test_the_monitor_takes_the_new_alarm_and_reads_as_before(logs, calibrated, models):
    folder, found = calibrated
    new = SatisfactionMonitor(folder)
    on, chats = found["monitor"]["setting"]["on"], list(Logs(logs))[: len(ANSWERS)]
    before, after = models["monitor"].assess_many(chats), new.assess_many(chats)
    assert found["monitor"]["changed"] and on < 0.6
    assert [a.p_dissatisfied for a in after] == pytest.approx([a.p_dissatisfied for a in before], abs=1e-5)
    assert all(a.needs_attention for a in after if a.p_dissatisfied >= on)
    assert sum(a.needs_attention for a in after) > sum(a.needs_attention for a in before)
    own = SatisfactionMonitor(folder, alarm=(0.6, 0.4), labeller=models["labeller"]).assess_many(chats)
    assert [a.needs_attention for a in own] == [a.needs_attention for a in before]


@pytest.mark.parametrize("on", [0.15, 0.45, 0.75, 0.9])
def test_the_alarm_levels_foretell_the_alarm_at_any_setting(on, models):
    said = ["Where is my lamp?", "I like jazz.", "You are not listening!", "Sorry. It ships on Monday.", "hm, okay"]
    said += ["Anything else?", "No, thanks, that is great.", "Glad to help!", "Bye!", "Goodbye."]
    [logged] = Logs([{"messages": [{"role": ("user", "bot")[i % 2], "content": t} for i, t in enumerate(said)]}])
    levels = judging.alarm_levels(models["monitor"], 2 / 3, Drawn(logged, [Vote((1, 3, 5, 7, 9), True)]))
    turns = SatisfactionMonitor(alarm=(on, on * 2 / 3), labeller=models["labeller"]).assess(logged).turns
    assert [level >= on for level in levels.values()] == [
        any(t.needs_attention for t in turns[i : i + 2]) for i in levels
    ]


def test_calibrating_again_in_place_finds_nothing_to_gain(logs, calibrated, tmp_path, capsys):
    folder = shutil.copytree(calibrated[0], tmp_path / "again")
    assert main(["calibrate", str(logs), "--model", str(folder), "-o", str(folder)]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("still ") == 3 and "no model gains" in printed.err
    for kind in manifests.CALIBRATED_KINDS:
        assert manifests.read_manifest(folder / kind) == manifests.read_manifest(calibrated[0] / kind)


@pytest.mark.parametrize("kind", manifests.CALIBRATED_KINDS)
def test_each_bundle_verifies_and_an_earlier_release_refuses_it(kind, calibrated, monkeypatch):
    assert main(["verify", str(calibrated[0] / kind)]) == 0
    monkeypatch.setattr(manifests, "FORMAT_VERSION", 3)
    with pytest.raises(BundleError, match="upgrade dissat"):
        open_bundle(calibrated[0], kind)


def test_released_bundles_are_calibrated_by_whole_ratings_at_the_beginning_of_large_logs(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "_ENOUGH", [(100, 200)])
    logs = [chat(f"lamp {n}", "Monday", "Okay.") | {"rating": 90 if n % 8 else 20} for n in range(300)]
    old = {"model": FORMATS / "2/predictor", "embedder": FORMATS / "1/embedder", "monitor": FORMATS / "2/monitor"}
    found = calibrate(logs, tmp_path / "out", rating_scale=(0, 100), **old)
    assert (found.scope, found.voted, found.read_all, found.scorer.changed) == ("conversations", 200, False, True)
    new = DissatScorer(tmp_path / "out")
    risks = [new.score(record["messages"][:1], record["messages"][1:2])[0] for record in logs[:200]]
    assert np.mean(risks) == pytest.approx(1 / 8, abs=0.01)
    monitors = (
        SatisfactionMonitor(tmp_path / "out"),
        SatisfactionMonitor(old["monitor"], labeller=DissatLabeller(old["embedder"])),
    )
    assert len({round(pickle.loads(pickle.dumps(each)).assess(TURNS).p_dissatisfied, 5) for each in monitors}) == 1


def test_a_calibrated_scorer_keeps_its_level_in_torch(tmp_path):
    predictor = pytest.importorskip("dissat_export.predictor")
    from dissat.conversation import Turn
    from dissat_training.corpora.records import Case, RatedReply

    write_levelled(open_bundle(SHIPPED / "predictor"), tmp_path / "new", Level(0.3, -2.0))
    replies = ["here are your figs", "go away"]
    case = Case((Turn("user", "i want figs now"),), tuple(RatedReply(text, 0) for text in replies))
    [in_torch] = predictor.from_bundle(open_bundle(tmp_path / "new")).score([case])
    assert list(in_torch) == pytest.approx(DissatScorer(tmp_path / "new").score("i want figs now", replies), abs=0.02)


@pytest.mark.parametrize(
    ("records", "counts"),
    [
        ([chat(thing, "Monday", "Okay.") for thing in THINGS], "have 0 with a bad vote and 0 with a good one"),
        ([chat("lamp", "Monday", "Okay.", thumbs=n % 2) for n in range(100)], "have 1 with a bad vote and 1 with"),
        ([chat(f"lamp {n}", "Monday", "Okay.", thumbs="up") for n in range(30)], "have 0 with a bad vote and 30 with"),
    ],
)
def test_too_few_votes_are_refused_with_their_counts(records, counts, tmp_path):
    with pytest.raises(InputError, match=f"too few thumbs and ratings.*{counts}"):
        calibrate(records, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_says_when_the_risks_foretell_nothing(tmp_path, capsys):
    records = [chat(f"lamp {n}", "Monday", "Okay.", thumbs="up" if n % 8 else "down") for n in range(200)]
    (logs := tmp_path / "logs.json").write_text(json.dumps(records))
    write_levelled(open_bundle(FORMATS / "2/predictor"), tmp_path / "flat", Level(0.05, -1.95))
    tiny = ["--model", tmp_path / "flat", "--embedder", FORMATS / "1/embedder", "--monitor", FORMATS / "2/monitor"]
    assert main(list(map(str, ["calibrate", logs, "-o", tmp_path / "out", *tiny]))) == 0
    assert "calibrated risks all lie near 0.12" in capsys.readouterr().err


def test_a_folder_that_holds_a_trained_model_is_not_replaced(logs, tmp_path, capsys):
    shutil.copytree(FORMATS / "2/predictor", tmp_path / "predictor")
    assert main(["calibrate", str(logs), "-o", str(tmp_path)]) == 2
    assert "holds predictor, which dissat calibrate did not write" in capsys.readouterr().err


@pytest.mark.parametrize("level", [{"slope": -1}, {"shift": 1e9}, {"slope": "steep"}, {"tilt": 1}, 3])
def test_a_damaged_level_is_refused(level, tmp_path):
    folder = shutil.copytree(FORMATS / "4/predictor", tmp_path / "scorer")
    (folder / "manifest.json").write_text(json.dumps(manifests.read_manifest(folder) | {"level": level}))
    with pytest.raises(BundleError, match='no usable "level"'):
        DissatScorer(folder)
