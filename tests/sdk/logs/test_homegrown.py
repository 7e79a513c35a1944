"""Logs as applications, proxies and support tools write them, each in its own way."""

import json
from datetime import UTC, datetime

import pytest
from small_logs import MESSAGES, SAID, TURNS, body, completion, jsonl, table, turns_of

from dissat import DissatError, Logs
from dissat.reading.messages import read_conversation
from dissat.reading.roles import Roles


def events(chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def calls(record):
    """`record` is given the history before a question, the question and the answer."""
    return [record(MESSAGES[:n], SAID[n], SAID[n + 1]) for n in (0, 2, 4)]


IN_EITHER_FORMAT = {
    "bodies": lambda h, q, a: {"request_body": body(h, q), "response_body": completion(a)},
    "http": lambda h, q, a: {"request": {"url": "/v1", "body": body(h, q)}, "response": {"body": completion(a)}},
    "bedrock": lambda h, q, a: {
        "input": {"inputContentType": "application/json", "inputBodyJson": body(h, q)},
        "output": {"outputBodyJson": {"output": {"message": {"role": "assistant", "content": [{"text": a}]}}}},
    },
    "openai's events": lambda h, q, a: {
        "request": body(h, q),
        "response": events({"choices": [{"delta": {"content": letter}}]} for letter in a),
    },
    "anthropic's events": lambda h, q, a: {
        "request": body(h, q),
        "response": "event: message_start\n"
        + events([{"type": "message_start"}, {"type": "content_block_delta", "delta": {"type": "text", "text": a}}]),
    },
    "traced keywords": lambda h, q, a: {"sessionId": "s", "input": {"args": [], "kwargs": {"query": q}}, "output": a},
    "traced arguments": lambda h, q, a: {"sessionId": "s", "input": {"args": [q], "kwargs": {}}, "output": a},
    "history": lambda h, q, a: {"session_id": "s", "history": h, "message": q, "response": a},
    "history of none": lambda h, q, a: {"session_id": "s", "history": h or "", "message": q, "response": a},
    "other names": lambda h, q, a: {"conversation_history": h, "user_input": q, "ai_response": a},
    "a logger's message": lambda h, q, a: {"message": "chat turn", "history": h, "query": q, "response": a},
    "a system's prompt": lambda h, q, a: {"prompt": "Be kind.", "history": h, "message": q, "response": a},
    "question beside messages": lambda h, q, a: {"messages": h, "question": q, "answer": a},
    "gradio": lambda h, q, a: {
        "history": [SAID[i : i + 2] for i in range(0, len(h), 2)],
        "message": q,
        "response": a,
    },
}


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize("form", IN_EITHER_FORMAT)
def test_calls_give_each_turn_once(logs, form, write):
    assert turns_of(logs(write(calls(IN_EITHER_FORMAT[form])))) == [TURNS]


@pytest.mark.parametrize(
    "content",
    [
        jsonl(calls(lambda h, q, a: body(h, q) | completion(a))),
        jsonl(calls(lambda h, q, a: body(h, q) | {"got": completion(a)})),
        table(calls(lambda h, q, a: {"sessionId": "s", "input": json.dumps(q), "output": json.dumps(a)})),
        jsonl([{"messages": [m | {"created_at": 1772618400 + i} for i, m in enumerate(MESSAGES)][::-1]}]),
        table([{"chat": "1", "seq_no": str(i), **MESSAGES[i]} for i in (2, 0, 1, 5, 4, 3)]),
        table([{"chat": "s", "message": {"type": role, "data": {"content": text}}} for role, text in TURNS]),
        table([{**m, "hidden": str(m not in MESSAGES)} for m in ({"role": "user", "content": "Note"}, *MESSAGES)]),
        jsonl(m | {"transcriptType": kind} for m in MESSAGES for kind in ("partial", "final")),
        "".join(f"2026-03-04 10:00:00,123 - chat - INFO - {role}: {text}\n" for role, text in TURNS),
        "".join(f"[{role}]: {text}\n" for role, text in TURNS),
        "".join(f"👤 {role}: {text}\n" for role, text in TURNS),
    ],
    ids=[
        "choices beside the request", "a response under any name", "texts as JSON", "a record's newest first",
        "numbered", "langchain's store", "hidden rows", "partial transcripts", "logging", "brackets", "emoji",
    ],
)  # fmt: skip
def test_other_forms(logs, content):
    assert turns_of(logs(content)) == [TURNS]


def test_a_stamped_line_with_no_speaker_is_left_out_and_counted(logs):
    read = logs(
        "(9:59:03 AM) Customer: Times?\n10:30 or later\n(10:02:04 AM) * Sarah joined\n(10:02:05 AM) Agent: No\n"
    )
    assert turns_of(read) == [[("user", "Times?\n10:30 or later"), ("bot", "No")]]
    assert read.tally.left_out == {"lines with a time but no speaker": 1}


def test_a_request_that_names_its_conversation_needs_no_response(logs):
    assert turns_of(logs(jsonl([{"model": "m", "conversation": {"id": "c"}, "input": "Hi"}]))) == [[("user", "Hi")]]


def test_an_address_tells_users_apart(logs):
    assert len(list(logs("email,role,text\na@x.test,user,Hi\nb@x.test,user,Useless\n"))) == 2


def test_a_reference_answer_does_not_repeat_the_question(logs):
    [turns] = turns_of(logs(jsonl([{"messages": MESSAGES[:2], "question": SAID[0], "answer": SAID[1]}])))
    assert turns == TURNS[:2]


@pytest.mark.parametrize(
    ("content", "error", "columns", "lengths"),
    [
        (table([{"id": str(i), "room": "AABBCC"[i], **m} for i, m in enumerate(MESSAGES)]),
         "conversation=room", {"conversation": "room"}, [2, 2, 2]),
        (table([{"org_id": "t", "Room #": "AABBCC"[i], **m} for i, m in enumerate(MESSAGES)]),
         "conversation='Room #'", {"conversation": "Room #"}, [2, 2, 2]),
        (jsonl(calls(lambda h, q, a: {"context": h, "question": q, "answer": a})),
         "messages=context", {"messages": "context"}, [6]),
        ("chat,user,agent,message,by\n1,ann,Max,Hi,user\n1,ann,Max,Hello,bot\n", "role=", {"role": "by"}, [2]),
    ],
)  # fmt: skip
def test_what_would_be_misread_is_refused_with_its_cure(logs, content, error, columns, lengths):
    with pytest.raises(DissatError, match=f"--column {error}"):
        list(logs(content))
    assert [len(conversation.turns) for conversation in logs(content, columns=columns)] == lengths


@pytest.mark.parametrize("time", ["2026-03-04 11:00:00 +0100 CET", "2026-03-04T11:00:00+01:00[Europe/Paris]"])
def test_an_offset_may_have_its_zones_name_after_it(logs, time):
    [conversation] = logs(f"time,role,text\n{time},user,Hi\n")
    assert conversation.overall.time == datetime(2026, 3, 4, 10, tzinfo=UTC).timestamp()


def test_pairs_in_a_history_are_exchanges_unless_they_name_a_role():
    assert turns_of([read_conversation({"history": [SAID[:2]], "message": SAID[2]})]) == [TURNS[:3]]
    named = {"history": [("Berater", SAID[1])], "message": SAID[2]}
    assert turns_of([read_conversation(named, Roles({"Berater": "bot"}))]) == [TURNS[1:3]]


@pytest.mark.parametrize("write", [jsonl, table])
@pytest.mark.parametrize("key", ["transcript", "conversation"])
def test_a_cell_may_hold_a_whole_transcript(logs, write, key):
    text = "\n".join(f"{role.title()}: {said}" for role, said in TURNS)
    found = list(logs(write([{"id": name, key: text, "rating": "2"} for name in "ab"])))
    assert turns_of(found) == [TURNS, TURNS]
    assert [(each.id, each.overall.rating) for each in found] == [("a", 2), ("b", 2)]


@pytest.mark.parametrize(
    "nested",
    [
        lambda name: {"session": {"id": name}, "ts": {"_seconds": 1772618400}},
        lambda name: {"context": {"session_id": name, "date": "tomorrow"}, "ts": 1772618400},
        lambda name: {"chatId": {"$oid": name}, "createdAt": {"$date": {"$numberLong": "1772618400000"}}},
    ],
)
def test_ids_and_times_may_be_in_objects(logs, nested):
    found = list(logs(jsonl(nested(name) | message for name in "ab" for message in MESSAGES)))
    assert [(each.id, len(each.turns), each.overall.time) for each in found] == [(n, 6, 1772618400) for n in "ab"]


def test_traces_outside_any_session_stand_alone_in_a_table_too(logs):
    rows = calls(lambda h, q, a: {"sessionId": "", "input": q, "output": a})
    assert turns_of(logs(table(rows))) == [TURNS[:2], TURNS[2:4], TURNS[4:]]


def test_an_instruction_beside_an_empty_input_is_not_dropped(logs):
    with pytest.raises(DissatError, match="--column user=instruction"):
        list(logs(jsonl([{"instruction": "Hi", "input": "", "output": "Hello"}])))


def test_a_graphs_state_repeats_its_history(logs):
    def run(history, question, answer):
        state = {"messages": MESSAGES[: len(history) + 2]}
        inputs = {"messages": [{"role": "user", "content": question}]}
        return {"run_type": "chain", "id": question, "inputs": inputs, "outputs": state, "thread_id": "s"}

    assert turns_of(logs(jsonl(calls(run)))) == [TURNS]


def test_older_spans_number_their_messages(logs):
    def span(history, question, answer):
        sent = enumerate(body(history, question)["messages"])
        prompt = {f"gen_ai.prompt.{i}.{key}": value for i, message in sent for key, value in message.items()}
        return {"traceId": question, "attributes": prompt | {"gen_ai.completion.0.content": answer}}

    assert turns_of(logs(jsonl(calls(span)))) == [TURNS]


def test_chatgpts_picture_is_a_reply_and_its_references_are_no_speech():
    said = [
        ("user", "Draw it"),
        ("tool", {"content_type": "image_asset_pointer"}),
        ("user", "Why blue?"),
        ("assistant", "It is the sky. :contentReference[oaicite:0]{index=0}"),
    ]
    nodes = {
        str(i): {"parent": str(i - 1) if i else None, "message": {"author": {"role": role}, "content": {"parts": [x]}}}
        for i, (role, x) in enumerate(said)
    }
    texts = [turn.text for turn in read_conversation({"mapping": nodes}).turns]
    assert texts == ["Draw it", "", "Why blue?", "It is the sky."]


def test_claudes_regenerated_reply_is_left_out():
    said = [("a", "root", "human", "Hi"), ("b", "a", "assistant", "Old"), ("c", "a", "assistant", "New")]
    messages = [dict(zip(("uuid", "parent_message_uuid", "sender", "text"), each, strict=True)) for each in said]
    assert [turn.text for turn in read_conversation({"chat_messages": messages}).turns] == ["Hi", "New"]


def test_citation_marks_are_no_speech_outside_an_export_either(logs):
    cited = calls(lambda h, q, a: {"request": body(h, q), "response": completion(f"{a}【4:0†source】")})
    assert turns_of(logs(jsonl(cited))) == [TURNS]


@pytest.mark.parametrize("older", [("2", "1"), ("2026-03-01_10-00-00_1", "2026-03-02_10-00-00_1")])
def test_a_rotated_files_mark_may_come_before_its_suffix(tmp_path, older):
    for i, name in enumerate((*(f"chat.{mark}.log" for mark in older), "chat.log")):
        (tmp_path / name).write_text(jsonl(MESSAGES[2 * i : 2 * i + 2]))
    assert turns_of(Logs(tmp_path)) == [TURNS]
    (tmp_path / "chat.log").unlink()
    assert len(list(Logs(tmp_path))) == 2
