"""Logs that could be read in two ways: each is read rightly, or refused with an option that works."""

import json

import pandas
import pytest
from small_logs import MESSAGES, SAID, TURNS, body, completion, jsonl, table, turns_of

from dissat import DissatError, Logs
from dissat.cli import main

SHUFFLED, FALLING = (2, 0, 1, 5, 4, 3), (5, 4, 3, 2, 1, 0)


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize(
    ("key", "numbers", "order"),
    [
        ("order", range(6), SHUFFLED),
        ("Step", (1, 1, 2, 2, 3, 3), FALLING),
        ("idx", range(500, 506), SHUFFLED),
        ("message_id", range(7000, 7600, 100), FALLING),
        ("id", range(7000, 7600, 100), FALLING),
        ("order", (48213, 48213, 10022, 10022, 977, 977), range(6)),
        ("step", (1, 1, 2, 2, 1, 1), range(6)),
        ("message_id", (815, 302, 977, 451, 120, 640), range(6)),
    ],
)
def test_a_column_orders_rows_only_if_it_counts_them(logs, write, key, numbers, order):
    assert turns_of(logs(write([{"chat": "a", key: numbers[i], **MESSAGES[i]} for i in order]))) == [TURNS]


def test_falling_ids_order_a_log_of_one_chat_unless_left_unread(logs):
    rows = table([{"id": 100 + i, **MESSAGES[i]} for i in FALLING])
    assert turns_of(logs(rows)) == [TURNS]
    assert turns_of(logs(rows, columns={"turn": ""})) == [TURNS[::-1]]


@pytest.mark.parametrize("write", [jsonl, table, lambda rows: json.dumps({"messages": rows})])
@pytest.mark.parametrize(
    ("key", "seen", "unseen"),
    [("private", False, True), ("Is Internal", 0, 1), ("public", True, False), ("type", "message", "note")],
)
def test_staffs_notes_are_left_out_and_counted(logs, write, key, seen, unseen):
    rows = [m | {key: seen} for m in MESSAGES]
    read = logs(write([*rows[:3], {"role": "agent", "content": "A difficult one", key: unseen}, *rows[3:]]))
    assert turns_of(read) == [TURNS]
    assert read.tally.left_out == {"private notes": 1}


def test_a_private_chat_is_no_note(logs):
    rows = jsonl(m | {"private": True} for m in MESSAGES)
    with pytest.raises(DissatError, match="--column private="):
        list(logs(rows))
    assert turns_of(logs(rows, columns={"private": ""})) == [TURNS]


@pytest.mark.parametrize(
    "reply",
    ["So:\n```\nUser: Hi\n\n\nBot: Hello\n```\nDone", "```yaml\nuser: root\n```", "Cut short:\n```python\nx = ["],
)
def test_labels_in_a_block_of_code_begin_no_turn(logs, reply):
    turns = [TURNS[0], ("bot", reply), ("user", "And\n```yaml\nname: x\n```")]
    assert turns_of(logs("".join(f"{role}: {text}\n" for role, text in turns))) == [turns]


def test_a_fence_around_the_transcript_or_left_open_swallows_no_turn(logs):
    assert [len(each.turns) for each in logs("```\nUser: Hi\nBot: Hello\n```\n")] == [2]
    with pytest.raises(DissatError, match="line 2: a block of code"):
        list(logs("User: Hi\nBot: So\n```\nx = [\nUser: Go on\nBot: So\n```\nx = []\n```\n"))


@pytest.mark.parametrize(
    ("line", "label"), [("Sarah: Hm", "Sarah"), ("- Bot: Hm", "- Bot"), ("<Bot> Hm", "<Bot>"), ("> Bot: Hm", "> Bot")]
)
def test_a_line_that_may_begin_a_turn_is_refused_with_its_cure(logs, tmp_path, line, label):
    text = f"User: Hi\nBot: Hello\nUser: Useless\n{line}\n"
    with pytest.raises(DissatError, match=f'line 4: .*--role "{label}=bot"'):
        list(logs(text))
    assert turns_of(logs(text, roles={label: "bot"}))[0][2:] == [("user", "Useless"), ("bot", "Hm")]
    assert turns_of(logs(text, roles={label: "text"}))[0][2:] == [("user", f"Useless\n{line}")]
    assert main(["inspect", str(tmp_path / "log"), "--role", f"{label}=bot"]) == 0


def test_a_marked_first_line_is_not_left_out(logs):
    with pytest.raises(DissatError, match=r'line 1: .*--role "- User='):
        list(logs("- User: Hi\nBot: Hello\nUser: Useless\n"))


def test_a_list_in_a_reply_is_no_turn(logs):
    assert [len(each.turns) for each in logs("User: Hi\nBot: It is\n- Model: X2\n- Price: 5\nUser: Ok\n")] == [3]


def test_a_stray_quote_is_seen_without_a_column_of_roles(logs):
    text = 'chat,question,answer\n1,"Late, again,Sorry\n2,Hi,Hello\n3,It is 27",Yes\n'
    with pytest.raises(DissatError, match=r"line 2: .*--format csv"):
        list(logs(text))
    assert [each.id for each in logs(text, skip_bad=True)] == ["2", "3"]
    assert [each.id for each in logs(text, format="csv")] == ["1"]


@pytest.mark.parametrize("reply", ["Hello\nWell, bye", "It costs\n1,000 euros", 'Try\nf("a",b)'])
def test_a_cell_of_several_lines_is_no_stray_quote(logs, reply):
    assert turns_of(logs(table([{"question": "Hi", "answer": reply}]))) == [[("user", "Hi"), ("bot", reply)]]


def daily(folder, *days):
    for day, rows in enumerate(days, 1):
        (folder / f"chat-2026-03-0{day}.jsonl").write_text(jsonl(rows))
    return turns_of(Logs(folder))


def test_a_conversation_goes_on_in_the_next_days_file(tmp_path):
    rows = [{"chat_id": 1, **m} for m in MESSAGES]
    assert daily(tmp_path, rows[:3], rows[3:]) == [TURNS]
    assert daily(tmp_path, rows[:4], rows) == [TURNS[:4], TURNS], "an export that holds the rows again"
    assert daily(tmp_path, MESSAGES[:2], MESSAGES[2:]) == [TURNS[:2], TURNS[2:]], "no ids"


def test_ids_that_start_again_each_day_join_only_around_midnight(tmp_path):
    def rows(name, time, start):
        return [{"chat_id": name, "time": f"2026-03-0{time}", **m} for m in MESSAGES[start : start + 2]]

    days = rows(1, "1 09:00", 0) + rows(2, "1 23:59", 0), rows(2, "2 00:01", 2) + rows(1, "2 09:00", 4)
    assert daily(tmp_path, *days) == [TURNS[:2], TURNS[4:], TURNS[:4]]


def activities(user, bot):
    shared = {"channelId": "webchat", "conversation": {"id": "c"}, "timestamp": "2026-03-04T10:00:00.1234567Z"}
    sides = [{"from": user, "recipient": bot}, {"from": bot, "recipient": user}]
    said = [shared | sides[i % 2] | {"type": "message", "text": text} for i, text in enumerate(SAID)]
    return [shared | sides[0] | {"type": "conversationUpdate"}, *said, shared | sides[1] | {"type": "typing"}]


@pytest.mark.parametrize(
    "write",
    [
        jsonl,
        json.dumps,
        lambda each: json.dumps([each]),
        lambda each: json.dumps({"activities": each, "watermark": "7"}),
    ],
)
def test_bot_frameworks_activities(logs, write):
    assert turns_of(logs(write(activities({"id": "1", "role": "user"}, {"id": "2", "role": "bot"})))) == [TURNS]
    named = write(activities({"id": "1", "name": "Ann"}, {"id": "2", "name": "Helper"}))
    with pytest.raises(DissatError, match="--role"):
        list(logs(named))
    assert turns_of(logs(named, roles={"Helper": "bot"})) == [TURNS]


@pytest.mark.parametrize("orient", [None, "split"])
def test_a_frame_saved_as_json(logs, orient):
    rows = [{"chat": name, **m} for name in "ab" for m in MESSAGES]
    assert turns_of(logs(pandas.DataFrame(rows).to_json(orient=orient))) == [TURNS, TURNS]
    assert turns_of(logs(pandas.DataFrame({"messages": [MESSAGES]}).to_json(orient=orient))) == [TURNS]


@pytest.mark.parametrize(
    ("asking", "answering"),
    [
        (lambda sent: sent, completion),
        (lambda sent: sent, lambda text: {"role": "assistant", "content": text, "stop_reason": "end_turn"}),
        (lambda sent: {"request": sent}, lambda text: {"response": text}),
        (lambda sent: {"type": "request", "body": sent}, lambda text: {"type": "response", "body": completion(text)}),
        (lambda sent: {"event": "in", "data": sent}, lambda text: {"event": "out", "data": completion(text)}),
        (
            lambda sent: {"type": "request", "messages": sent["messages"]},
            lambda text: {"type": "response", "content": text},
        ),
    ],
)
def test_a_response_may_have_its_own_line(logs, asking, answering):
    lines = [line for n in (0, 2, 4) for line in (asking(body(MESSAGES[:n], SAID[n])), answering(SAID[n + 1]))]
    assert turns_of(logs(jsonl(lines))) == turns_of(logs(json.dumps(lines))) == [TURNS]


def test_an_exchange_after_a_request_is_not_its_response(logs):
    lines = [body([], SAID[0]), {"message": SAID[2], "response": SAID[3]}]
    assert sorted(turns_of(logs(jsonl(lines)))) == [TURNS[2:4], TURNS[:1]]


def test_responses_to_requests_made_at_once_need_ids(logs):
    lines = [body([], SAID[0]), body([], SAID[2]), completion(SAID[1]), completion(SAID[3])]
    with pytest.raises(DissatError, match=r"line 4: .*request_id"):
        list(logs(jsonl(lines)))
    named = [line | {"request_id": name} for line, name in zip(lines, "abab", strict=True)]
    assert turns_of(logs(jsonl(named))) == [TURNS[:2], TURNS[2:4]]


@pytest.mark.parametrize("form", [lambda m: {f"message.{k}": v for k, v in m.items()}, lambda m: {"message": m}])
def test_phoenixs_table_of_spans(logs, form):
    def spans(n):
        shared = {"context.trace_id": f"t{n}", "start_time": f"2026-03-04 10:0{n}:00+00:00"}
        yield shared | {"span_kind": "RETRIEVER", "parent_id": "r", "attributes.input.value": "orders"}
        yield shared | {
            "span_kind": "LLM",
            "parent_id": "r",
            "attributes.session.id": "s",
            "attributes.llm.input_messages": [form(m) for m in MESSAGES[: n + 1]],
            "attributes.llm.output_messages": [form(MESSAGES[n + 1])],
        }
        if n:
            yield shared | {
                "span_kind": "CHAIN",
                "attributes.input.value": SAID[n],
                "attributes.output.value": SAID[n + 1],
            }

    frame = pandas.DataFrame(span for n in (0, 2, 4) for span in spans(n))
    assert turns_of(logs(frame.to_csv())) == turns_of(Logs(frame)) == [TURNS]
