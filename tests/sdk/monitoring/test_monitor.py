import asyncio
import csv
import json
import pickle
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat import DissatError, SatisfactionMonitor
from dissat.cli import main
from dissat.conversation import ToolUse
from dissat.engine.bundle import SHIPPED
from dissat.engine.encoded import encoded
from dissat.engine.runtime import Session
from dissat.labelling.labeller import label_readable
from dissat.monitoring.inputs import TurnEncoder

GOOD = [
    "Hi, can I move my dentist appointment?",
    "Of course. Which day would suit you?",
    "Thursday morning, please.",
    "You are booked for Thursday at ten.",
    "Perfect, thanks!",
]
BAD = [GOOD[0], "I love pizza!", "No, my appointment.", "Do you like pizza?", "You are not listening to me!"]
TEXTS = st.sampled_from([*GOOD, *BAD, "no", "👍", "very " * 600])
MESSAGES = st.lists(st.tuples(st.sampled_from(["user", "bot"]), TEXTS), min_size=1, max_size=5)


@pytest.fixture(scope="module")
def monitor():
    return SatisfactionMonitor(device="cpu")


def stepped(state, texts):
    return [state.update(**{("user", "bot")[i % 2]: text}) for i, text in enumerate(texts)]


def test_it_tells_a_bad_conversation_from_a_good_one(monitor):
    good, bad = monitor.assess(GOOD), monitor.assess(BAD)
    assert not any(turn.needs_attention for turn in good.turns) and bad.needs_attention
    assert good.p_low_rating < 0.5 < bad.p_low_rating and good.turns[1].p_breakdown < 0.3 < bad.turns[1].p_breakdown
    assert bad.turns[0].p_breakdown == 0 and sum(bad.breakdown.values()) == pytest.approx(1)
    assert bad.signals[0].weight > 0 and json.loads(json.dumps(bad.to_dict()))["turns"][4]["signals"]


def test_assess_is_stepping_and_sees_no_future(monitor):
    readings = stepped(monitor.start(), BAD)
    assert list(monitor.assess(BAD).turns) == readings and list(monitor.assess(BAD[:3]).turns) == readings[:3]
    assert monitor.start().update(user=BAD[0], bot={"role": "assistant", "content": BAD[1]}) == readings[1]


@given(MESSAGES, st.integers(0, 5))
def test_any_order_of_speakers_agrees_with_assess_across_a_save(monitor, messages, saved_at):
    state = monitor.start()
    for i, (role, text) in enumerate(messages):
        state = monitor.resume(state.to_json()) if i == saved_at else state
        last = state.update(**{role: text})
    assert last == monitor.assess([{"role": role, "content": text.strip()} for role, text in messages]).turns[-1]


def test_the_alarm_has_hysteresis():
    texts = [*BAD, *GOOD[1:], "You are welcome!", "That is great, thank you so much."]
    readings = SatisfactionMonitor(alarm=(0.7, 0.1)).assess(texts).turns
    on = False
    for reading in readings:
        on = reading.p_dissatisfied >= (0.1 if on else 0.7)
        assert reading.needs_attention == on
    assert {reading.needs_attention for reading in readings if 0.1 <= reading.p_dissatisfied < 0.7} == {True, False}


def test_a_late_turn_takes_the_same_work_and_room_as_an_early_one(monitor, monkeypatch):
    sizes, run, state = [], Session.run, monitor.start()
    monkeypatch.setattr(
        Session, "run", lambda self, x, *_: sizes.append(sum(a.size for a in x.values())) or run(self, x)
    )
    found = []
    for _ in range(60):
        sizes.clear()
        state.update(user=GOOD[0], bot=GOOD[1])
        found.append((sum(sizes), len(state.to_json())))
    assert found[59][0] == found[4][0] and found[59][1] < 1.1 * found[9][1]


def test_the_two_turns_of_an_update_are_encoded_together(monitor, monkeypatch):
    given, encode = [], TurnEncoder.__call__
    monkeypatch.setattr(TurnEncoder, "__call__", lambda self, texts: given.append(texts) or encode(self, texts))
    assert monitor.start().update(*BAD[:2]) == stepped(monitor.start(), BAD[:2])[-1]
    assert given == [BAD[:2], BAD[:1], BAD[1:2]]


def test_a_state_resumes_in_another_process_and_pickles(monitor):
    state = monitor.start(returning_user=True)
    stepped(state, BAD[:4])
    code = "import sys, dissat; print(dissat.SatisfactionMonitor().resume(input()).update(user='no').p_dissatisfied)"
    there = subprocess.check_output([sys.executable, "-c", code], input=state.to_json(), text=True)
    assert pickle.loads(pickle.dumps(state)).update("no") == (here := state.update("no"))
    assert float(there) == pytest.approx(here.p_dissatisfied, abs=1e-4)


def test_a_state_of_format_1_from_another_model_opens_whole(monitor):
    saved = json.loads((Path(__file__).parents[1] / "formats" / "state-1.json").read_text())
    state = monitor.resume(saved)
    kept = ("tally", "recent", "latest", "alarmed")
    assert [state.to_dict()[name] for name in kept] == [saved[name] for name in kept]
    assert state.update(user=BAD[4]).p_dissatisfied == pytest.approx(monitor.assess(BAD).p_dissatisfied, abs=0.01)


@pytest.mark.parametrize(
    "change",
    [{"format_version": 3}, {"memory": [[0]]}, {"tally": {}}, {"recent": [{"role": "x", "text": ""}]}, {"latest": 5}],
)
def test_a_damaged_or_newer_state_is_refused(monitor, change):
    with pytest.raises(DissatError, match=r"damaged|upgrade"):
        monitor.resume(monitor.start().to_dict() | change)


def test_silence_is_a_turn_that_adds_to_the_users_latency(monitor):
    state = monitor.start()
    state.update(bot="What would you like?")
    state.update(silence=5)
    assert state.to_dict()["latest"] == {"role": "user", "text": "", "latency": 5}
    assert state.update(user="tea", user_latency=2) == monitor.assess(["", "What would you like?", "tea"]).turns[-1]
    assert state.to_dict()["latest"] == {"role": "user", "text": "tea", "latency": 7}


def test_the_shipped_model_ignores_what_it_never_learned(monitor):
    known = {"latency": 9, "user_latency": 9, "asr_confidence": 0.1, "topic": "tea", "topic_accepted": False}
    assert monitor.start(name_given=True).update(*GOOD[:2], **known) == monitor.start().update(*GOOD[:2])


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"user": 5},
        {"user": "a", "bot": "b", "latency": -1},
        {"user": "a", "asr_confidence": [0.5, 90]},
        {"bot": "b", "yes": True},
        {"user": "a", "topic": 3},
        {"bot": "b", "append": True, "replace": True},
        {"user": "a", "bot": "b", "replace": True},
        {"user": "a", "append": True},
        {"bot": 5, "append": True},
        {"bot": "b", "append": "more"},
        {"tools": ["no call"]},
        {"tools": ToolUse("pay", {"sum": 5})},
    ],
)
def test_a_bad_update_changes_nothing(monitor, arguments):
    state = monitor.start()
    state.update(*GOOD[:2])
    before = state.to_json()
    with pytest.raises(DissatError):
        state.update(**arguments)
    assert state.to_json() == before


def test_the_command_writes_turns_or_conversations(monitor, tmp_path, capsys):
    (log := tmp_path / "log.json").write_text(json.dumps({"good": GOOD, "=bad": BAD}))
    assert main(["monitor", str(log), "--first-speaker", "user"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["text"] for row in rows] == GOOD + BAD
    assert rows[-1]["p_dissatisfied"] == pytest.approx(monitor.assess(BAD).p_dissatisfied)
    assert (
        main(["monitor", str(log), "--first-speaker", "user", "--per", "conversation", "-o", str(tmp_path / "out.csv")])
        == 0
    )
    good, bad = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (good["first_alarm"], bad["conversation"], bad["needs_attention"]) == ("", "'=bad", "True")


def test_many_conversations_give_what_each_gives_alone(monitor, monkeypatch):
    monkeypatch.setattr("dissat.monitoring.inputs.TURNS_AT_ONCE", 7)
    conversations = [GOOD, BAD, BAD[:1], [*GOOD, "Bye now.", *BAD, "Hm.", *BAD]]
    encoded.clear()
    together = [list(assessment.turns) for assessment in monitor.assess_many(iter(conversations))]
    encoded.clear()
    assert together == [stepped(monitor.start(), texts) for texts in conversations]
    with pytest.raises(DissatError, match=r"conversations\[1\]"):
        monitor.assess_many([GOOD, []])
    with pytest.raises(DissatError, match="use assess"):
        monitor.assess_many("Hi")


def test_a_cancelled_update_leaves_the_state_as_it_was(monitor, monkeypatch):
    state, run, may_go_on = monitor.start(), Session.run, threading.Event()
    state.update(*GOOD[:2])
    before = state.to_json()
    monkeypatch.setattr(Session, "run", lambda *given: may_go_on.wait() and run(*given))

    async def timed_out():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(state.update_async(GOOD[2]), 0.05)
        may_go_on.set()

    asyncio.run(timed_out())  # It waits for the thread to end.
    assert state.to_json() == before
    assert asyncio.run(state.update_async(GOOD[2])) == monitor.assess(GOOD[:3]).turns[-1]


def test_updates_that_overlap_all_count(monitor):
    async def together(state):
        await asyncio.gather(*(state.update_async(word) for word in ("one", "two", "three")))
        return state.to_dict()["latest"]["text"].split()

    assert sorted(asyncio.run(together(monitor.start()))) == ["one", "three", "two"]


SECRETS = "I am ann@example.com, my card is 4111 1111 1111 1111 and my password is hunter2x"


@pytest.mark.parametrize("padding", ["", "word " * 190], ids=["short", "where a long turn is cut"])
def test_a_saved_state_holds_no_secret_and_goes_on_as_the_unbroken_one(monitor, padding):
    state, text = monitor.start(), f"{padding}{SECRETS} {padding * 2}"
    for _ in range(2):
        state.update(text, text, topic="ann@example.com", tools=ToolUse("pay", SECRETS, SECRETS))
        assert not any(secret in state.to_json() for secret in ("example", "4111 ", '"4111"', "hunter2x"))
    assert monitor.resume(state.to_json()).update(text) == state.update(text)


def test_a_state_of_format_1_is_masked_as_it_opens(monitor):
    saved = json.loads((Path(__file__).parents[1] / "formats" / "state-1.json").read_text())
    saved["recent"][-1]["text"], saved["tally"]["words"]["user"] = SECRETS, ["hunter2x"]
    assert "hunter2x" not in monitor.resume(saved).to_json()


def test_a_state_is_bounded_whatever_it_is_told(monitor):
    state, sizes = monitor.start(), []
    for number in range(100):
        tools = [ToolUse("look", f"{number} {i}", "ok") for i in range(30)]
        state.update("Hi", "Yes?", topic=f"{number} " * 500, asr_confidence=[0.5] * 10 * number, tools=tools)
        sizes.append(len(state.to_json()))
    assert sizes[-1] < 1.05 * sizes[70] < 50_000


FRENCH = ["Tu ne comprends rien du tout, c'est nul", "Je suis désolé, je ne peux pas vous aider.", "Non, nul !"]


def test_an_unreadable_turn_raises_no_alarm_and_ends_none(models):
    monitor = SatisfactionMonitor(alarm=(0, 0), labeller=models["labeller"])
    readings = monitor.assess([*FRENCH, "Sorry?", "Can you speak English?"]).turns
    assert [r.readable for r in readings] == [r.needs_attention for r in readings] == [False] * 4 + [True]
    state = models["monitor"].start()
    stepped(state, [*BAD, "Oh."])
    assert state.update(FRENCH[0]).needs_attention
    assert not models["monitor"].resume(state.to_json()).update(bot="Sorry.").readable


def test_the_command_counts_unreadable_turns_apart(tmp_path, capsys):
    (log := tmp_path / "log.json").write_text(json.dumps({"bad": BAD, "french": FRENCH}))
    assert main(["monitor", str(log), "--first-speaker", "user", "--per", "conversation"]) == 0
    printed = capsys.readouterr()
    assert [json.loads(line)["unreadable_turns"] for line in printed.out.splitlines()] == [0, 2]
    assert "1 of 1 conversations needed attention (100.0%); 2 user turns are not in a language" in printed.err


def test_the_labeller_is_given_the_turns_before(monitor, monkeypatch):
    asked = {}

    def noted(self, texts, contexts, **options):
        asked.update(zip(texts, ([turn.text for turn in context.turns] for context in contexts), strict=True))
        return label_readable(self, texts, contexts, **options)

    monkeypatch.setattr("dissat.monitoring.inputs.label_readable", noted)
    stepped(monitor.start(), BAD)
    assert asked == {BAD[0]: [], BAD[2]: BAD[:2], BAD[4]: BAD[:4]}


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"features": ["mood"]}, '"mood", which this dissat lacks'),
        ({"features": ["stops"]}, '"features" does not match'),
        ({"types": ["price"]}, '"price", which its labeller lacks'),
        ({"types": ["stop"]}, '"types" does not match'),
        ({"signals": ["fit"]}, '"signals" does not match'),
        ({"memory": "large"}, 'no usable "memory"'),
    ],
)
def test_a_manifest_whose_lists_are_not_the_graphs_is_refused(models, tmp_path, change, error):
    manifest = shutil.copytree(SHIPPED / "monitor", tmp_path / "monitor") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(DissatError, match=error):
        SatisfactionMonitor(manifest.parent, labeller=models["labeller"])
