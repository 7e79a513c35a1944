"""Logs in which each record repeats the history."""

import json
import random
import sqlite3
import sys
import tracemalloc
from collections import Counter, deque

import pytest

from dissat import Logs
from dissat.logs import snapshots


def said(texts):
    first = len(texts) % 2 == 0
    return [{"role": "user" if (i + first) % 2 == 0 else "assistant", "content": t} for i, t in enumerate(texts)]


def call(history, reply=None, **more):
    """`history` is a string of one letter a turn, or a list, and ends with the user."""
    answer = {"response": {"choices": [{"message": {"role": "assistant", "content": reply}}]}} if reply else {}
    return (
        {"model": "m", "messages": [{"role": "system", "content": f"It is {len(history)}."}, *said(history)]}
        | answer
        | more
    )


def calls(turns, window=1000, **more):
    return [call(turns[max(0, n - window) : n], turns[n], **more) for n in range(1, len(turns), 2)]


def read(records):
    return ["".join(turn.text for turn in conversation.turns) for conversation in Logs(records)]


IDS = pytest.mark.parametrize("more", [{}, {"conversation_id": "s"}], ids=["no id", "an id"])


@IDS
@pytest.mark.parametrize("window", [1000, 5, 4, 3, 2])
@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_each_turn_counts_once_however_much_history_is_sent(more, window, step):
    assert read(calls("abcdefghijkl", window, **more)[::step]) == ["abcdefghijkl"]


@IDS
@pytest.mark.parametrize("window", [1000, 5, 3])
def test_requests_alone_are_joined(more, window):
    assert read([call("abcdefghi"[max(0, n - window) : n], **more) for n in range(1, 10, 2)]) == ["abcdefghi"]


@IDS
@pytest.mark.parametrize(
    "records",
    [
        [("a", "b"), ("abc", "X"), ("abc", "d"), ("abcde", "f")],
        [("a", "b"), ("abc", "d"), ("abc", "X"), ("abcde", "f")],
        [("a", "b"), ("abc", "d"), ("abcde", "X"), ("abcde", "f")],
        [("a", "b"), ("abc", "d"), ("cde", "X"), ("cde", "f")],
        [("a", "b"), ("abc", "d"), ("abcdX", "Y"), ("abcde", "f")],
        [("a", "<think>X</think>b"), ("abc", "d"), ("abcde", "f")],
        [("a", "b"), ("abc", None), ("abc", "d"), ("abc", "d"), ("abcde", "f")],
        [("a", "b"), ("abcde", "f")],
    ],
    ids=["regenerated", "the first kept", "at the end", "and slid", "edited", "tidied", "retried", "a gap"],
)
def test_what_was_replaced_is_left_out(more, records):
    assert read([call(*record, **more) for record in records]) == ["abcdef"]


@IDS
def test_a_regenerated_opening_is_one_conversation(more):
    ask = "Where is my order?"
    assert read([call([ask], "X", **more), call([ask], "b", **more), call([ask, "b", "c"], "d", **more)]) == [
        ask + "bcd"
    ]


def test_users_who_open_alike_stay_apart():
    one, other, leaves = calls("abcdef"), calls("abxyzw"), calls("ab")
    assert sorted(read([one[0], other[0], *leaves, other[1], one[1], one[2], other[2]])) == ["ab", "abcdef", "abxyzw"]


def test_a_summary_or_a_pinned_opening_loses_nothing():
    for kept in ("aSefg", "abefg"):
        assert read([*calls("abcdef", id="s"), call(kept, "h", id="s")]) == ["abcdefgh"]


@pytest.mark.parametrize("window", [1000, 3])
def test_a_user_who_repeats_themselves_is_heard_each_time(window):
    assert read(calls("abnsnsnsns", window, id="s")) == ["abnsnsnsns"]


def test_calls_that_send_no_history_follow_one_another():
    assert read([call(*pair, session_id="s") for pair in ("ab", "ns", "ns")]) == ["abnsns"]


def test_another_call_in_the_same_session_does_not_cut_the_conversation():
    first, *rest = calls("abcdef", session_id="s")
    assert read([first, call("T", "U", session_id="s"), *rest]) == ["abcdef", "TU"]


def test_a_fork_far_back_keeps_both_branches_and_counts_their_beginning_once():
    assert read([*calls("abcdef", id="s"), call("abx", "y", id="s")]) == ["abcdef", "xy"]


def test_ids_of_requests_are_not_ids_of_conversations():
    assert read([record | {"id": f"req_{n}"} for n, record in enumerate(calls("abcdef"))]) == ["abcdef"]


def test_responses_follow_the_one_that_they_name():
    def response(text, reply, previous):
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}]
        request = {"model": "m", "input": text, "previous_response_id": previous}
        return {"request": request, "response": {"id": reply, "object": "response", "output": output}}

    steps = [("a", "b", None), ("x", "y", None), ("c", "X", "b"), ("c", "d", "b"), ("c", "d2", "d")]
    assert read([response(*step) for step in steps]) == ["abcdcd2", "xy"]


def test_whole_conversations_that_begin_alike_are_not_joined():
    assert read([{"messages": said("abc")[:2]}, {"messages": said("abc")}, {"messages": said("abc")[:2]}]) == [
        "ab", "abc", "ab",
    ]  # fmt: skip


def test_a_conversation_saved_after_each_reply_counts_once():
    assert read([{"messages": said("abcdefg")[:n]} for n in (2, 4, 6)]) == ["abcdef"]


def test_calls_are_joined_across_files_and_in_order_of_time(tmp_path):
    records = [record | {"time": 1.8e9 + n} for n, record in enumerate(calls("abcdefgh", 3, session_id="s"))]
    random.Random(0).shuffle(records)
    for n, record in enumerate(records):
        (tmp_path / f"{n}.jsonl").write_text(json.dumps(record))
    [found] = Logs(tmp_path)
    assert "".join(turn.text for turn in found.turns) == "abcdefgh"
    assert [details.time - 1.8e9 for details in found.details] == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_traces_root_is_what_the_user_saw():
    def step(trace, kind, sent, got, **more):
        return {"traceId": trace, "type": kind, "input": sent, "output": got} | more

    records = [
        record
        for trace, (ask, answer) in enumerate(("ab", "cd"), 1)
        for record in (
            step(trace, "GENERATION", said([f"Use these passages. {ask}"]), answer, parentObservationId="1"),
            step(trace, "RETRIEVER", ask, ["a passage"], parentObservationId="1"),
            step(trace, "SPAN", {"args": [], "kwargs": {"question": ask}}, answer, sessionId="s"),
        )
    ]
    assert read(records) == ["abcd"]


def test_whole_conversations_come_before_the_end_and_a_late_sequel_counts_once(monkeypatch):
    monkeypatch.setattr(snapshots, "_ENOUGH_TO_TELL", 2)
    records = iter(
        [{"id": key, "messages": said(text)[:-1]} for key, text in (("p", "abc"), ("q", "xyz"), ("p", "abcde"))]
    )
    found = iter(Logs(records))
    assert next(found).id == "p" and records.__length_hint__() == 1
    assert ["".join(turn.text for turn in each.turns) for each in found] == ["xy", "cd"]


def test_a_reply_that_is_in_the_history_already_counts_once():
    assert read([{"messages": said("abc")[:2], "response": "b"}]) == ["ab"]


@IDS
def test_ten_times_the_calls_take_ten_times_the_work_and_no_more_memory(more, monkeypatch):
    """Work is counted in steps of Python and of SQLite, which no other process disturbs."""

    def records(conversations):
        for step in range(3):
            for n in range(conversations):
                turns = ["Hi", "Hello", *(f"{letter}{n} {'word ' * 4000}" for letter in "cdef")]
                yield calls(turns, **dict.fromkeys(more, f"s{n}"))[step]

    def cost(conversations):
        logs, steps = Logs(records(conversations)), Counter()

        def count(kind):
            steps[kind] += 1

        def connect(*arguments, **options):
            store = sqlite3.Connection(*arguments, **options)
            store.set_progress_handler(lambda: count("sql"), 10)
            return store

        monkeypatch.setattr(sqlite3, "connect", connect)
        tracemalloc.start()
        sys.setprofile(lambda *_: count("python"))
        try:
            deque(logs, 0)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            sys.setprofile(None)
            tracemalloc.stop()
        assert (logs.tally.conversations, logs.tally.turns) == (conversations, 6 * conversations)
        return steps, peak

    cost(1)  # Imports.
    (steps, peak), (more_steps, higher_peak) = cost(15), cost(150)
    assert all(0 < more_steps[kind] < 12 * steps[kind] for kind in ("python", "sql"))
    assert higher_peak - peak < 1_000_000  # The conversations' text grows by over ten million bytes.
