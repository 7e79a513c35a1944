"""A reply that is streamed, regenerated or cut short, and the tools that it uses."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissat.conversation import ToolUse
from dissat.monitoring.events import event, events_of
from dissat.monitoring.setbacks import setbacks
from dissat.reading.messages import read_conversation

ASKED, THEN = "When does the pool open?", "Thanks."
REPLIES = [
    "It opens at seven.  On Sundays,\n\nit is **nine**.",
    "<think>They want hours. " + "Hm. " * 900 + "</think> At seven.",
    "At seven. " * 700,
]


@pytest.fixture
def monitor(models):
    return models["monitor"]


def whole(monitor, reply):
    state = monitor.start()
    return [state.update(ASKED, reply), state.update(THEN)]


@settings(max_examples=20)
@given(st.sampled_from(REPLIES), st.lists(st.floats(0, 1), max_size=4))
def test_chunks_end_as_the_whole_text_does_also_across_a_save(models, reply, cuts):
    monitor, ends = models["monitor"], sorted(round(cut * len(reply)) for cut in cuts)
    state = monitor.start()
    state.update(ASKED)
    for start, end in zip([0, *ends], [*ends, None], strict=True):
        state = monitor.resume(state.to_json()) if len(cuts) % 2 else state
        last = state.update(bot=reply[start:end], append=True)
    assert [last, state.update(THEN)] == whole(monitor, reply)


def test_a_clients_chunks_may_part_what_is_masked(monitor):
    reply, state = "Write to pool@example.com, or pay with 4111 1111 1111 1111.", monitor.start()
    state.update(ASKED)
    deltas = [{"role": "assistant"}, *({"content": reply[i : i + 4]} for i in range(0, len(reply), 4)), {}]
    for delta in deltas:
        last = state.update(bot={"choices": [{"index": 0, "delta": delta}]}, append=True)
    assert state.to_dict()["latest"]["text"] == "Write to [email], or pay with [card]."
    assert [last, state.update(THEN)] == whole(monitor, reply)


def test_a_replaced_reply_leaves_no_trace(monitor):
    state = monitor.start()
    state.update(ASKED, "Work it out yourself, stupid.")
    state = monitor.resume(state.to_json())
    assert [state.update(bot="At seven.", replace=True), state.update(THEN)] == whole(monitor, "At seven.")


def test_a_reply_that_is_taken_back_lets_the_user_go_on(monitor):
    state = monitor.start()
    first = state.update("When does")
    state.update(bot="Sorry?")
    state = monitor.resume(state.to_json())
    assert state.update(bot="", replace=True) == first
    assert state.update("the pool open?") == monitor.start().update("When does\nthe pool open?")


def call(arguments="{}"):
    function = {"name": "hours", "arguments": arguments}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]}


def result(text):
    return {"role": "tool", "tool_call_id": "1", "content": text}


FAILURE = [call(), result("Error: timed out")]
USER, BOT = {"role": "user", "content": ASKED}, {"role": "assistant", "content": "One moment."}


@settings(max_examples=20)
@given(st.lists(st.sampled_from([[USER], [BOT], FAILURE, [call(), result("7:00")]]), max_size=6))
def test_tools_given_a_message_at_a_time_agree_with_assess(models, groups):
    monitor, messages = models["monitor"], [USER, *(message for group in groups for message in group)]
    state = monitor.start()
    for message in messages:
        argument = {"user": "user", "assistant": "bot", "tool": "tools"}[message["role"]]
        last = state.update(**{argument: message})
        state = monitor.resume(state.to_json()) if argument == "bot" else state
    saved = state.to_dict()
    turns = [*saved["recent"], *(saved[name] for name in ("answered", "latest", "unspoken") if saved[name])]
    kept = [tuple(attempt) for turn in turns for attempt in turn.get("attempts", ())]
    assert kept == [attempt for turn in events_of(read_conversation(messages)) for attempt in turn.attempts]
    assert last == monitor.assess(messages).turns[-1]


def test_calls_count_alike_as_messages_and_as_tool_uses(monitor):
    first, second = monitor.start(), monitor.start()
    first.update(ASKED, tools=FAILURE)
    second.update(ASKED, tools=[ToolUse("hours", "{ }", "down", failed=True)])
    assert first.to_dict() == second.to_dict() and first.to_dict()["unspoken"]["attempts"]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (FAILURE * 3, (3, 3, 3)),
        ([*FAILURE, BOT, USER, *FAILURE, BOT], (1, 2, 2)),
        ([*FAILURE, call('{"day": 1}'), result("Error: no")], (2, 2, 1)),
        ([*FAILURE, *FAILURE, call(), result("7:00")], (2, 0, 0)),
        ([*FAILURE, BOT, USER, BOT], (0, 0, 0)),
        ([call(), call()], (0, 0, 0)),
    ],
)
def test_runs_of_failing_calls(after, expected):
    found = setbacks(events_of(read_conversation([USER, *after])))
    assert (found["failed_calls"], found["failures_in_a_row"], found["same_failures_in_a_row"]) == expected


def test_circles_and_refusals():
    texts = ["cancel my plan", "Which plan?", "please cancel my plan", "Sorry, I can't do that.", "cancel the plan"]
    found = setbacks([event(("user", "bot")[i % 2], text) for i, text in enumerate(texts)])
    assert [found[name] for name in ("user_repeats", "bot_repeats", "refusals", "repeats_after_refusal")] == [
        2,
        0,
        1,
        2,
    ]
