import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat import DissatError, Logs
from dissat.logs import json_stream

CHATS = {
    "a": [("user", "Where is my café order?"), ("bot", 'It ships "today", I think.\nAnything else?'), ("user", "no")],
    "b": [("user", "hello"), ("bot", "Hi; how can I help?")],
}
EXPECTED = list(CHATS.values())
FLAT = [(key, role, text) for key, turns in CHATS.items() for role, text in turns]


def messages(turns):
    return [{"role": role.replace("bot", "assistant"), "content": text} for role, text in turns]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(rows, delimiter=","):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows(rows)
    return file.getvalue()


def chatgpt(turns):
    nodes = {"0": {"message": None, "parent": None}}
    for i, message in enumerate(messages(turns), 1):
        said = {"author": {"role": message["role"]}, "content": {"content_type": "text", "parts": [message["content"]]}}
        nodes[str(i)] = {"message": said | {"create_time": 1700000000.5 + i}, "parent": str(i - 1)}
    return {"title": "A chat", "mapping": nodes, "current_node": str(len(turns))}


RECORDS = [{"id": key, "messages": messages(turns)} for key, turns in CHATS.items()]
EVENTS = [[{"event": role, "text": text} for role, text in turns] for turns in EXPECTED]
FORMS = {
    "a conversation a line": lines(RECORDS),
    "a list a line": lines(map(messages, EXPECTED)),
    "a message a line": lines({"session_id": k, "speaker": r, "message": t} for k, r, t in FLAT),
    "a list of conversations": json.dumps(RECORDS, indent=2),
    "a list on one line": json.dumps(RECORDS),
    "a wrapped list": json.dumps({"exported": "today", "conversations": RECORDS}, indent=1),
    "by id": json.dumps({key: messages(turns) for key, turns in CHATS.items()}),
    "a list of messages": json.dumps([{"conversation_id": k, "role": r, "text": t} for k, r, t in FLAT], indent=1),
    "indented values in a row": "".join(json.dumps(record, indent=1) for record in RECORDS),
    "sharegpt": json.dumps([{"conversations": [{"from": r, "value": t} for r, t in turns]} for turns in EXPECTED]),
    "chatgpt": json.dumps([chatgpt(turns) for turns in EXPECTED]),
    "rasa": json.dumps({"sender_id": "x", "events": [*EVENTS[0], {"event": "restart"}, *EVENTS[1]]}),
    "csv": table([("conversation_id", "role", "text"), *FLAT]),
    "tsv": table([("Conversation ID", " Speaker ", "TEXT"), *FLAT], "\t"),
    "a title and empty rows": table([("Chats, May",), (), ("chat_id", "role", "text"), ("", "", ""), *FLAT], ";"),
    "interleaved": table([("id", "role", "text"), *(FLAT[i] for i in (0, 3, 1, 4, 2))]),
    "exchanges": table(
        [("session", "user", "bot"), ("a", FLAT[0][2], FLAT[1][2]), ("a", "no", ""), ("b", "hello", FLAT[4][2])]
    ),
    "transcript": "\n".join("".join(f"{r.title()}: {t}\n" for r, t in turns) for turns in EXPECTED),
    "spaced transcript": "---\n".join("".join(f"{r}: {t}\n\n" for r, t in turns) for turns in EXPECTED),
}
SAVINGS = {
    "utf-8": str.encode,
    "bom and crlf": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Logs(tmp_path / "log", **options))

    return read


def turns_of(conversations):
    return [[(turn.role, turn.text) for turn in conversation.turns] for conversation in conversations]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_conversations(read, form, saving):
    assert turns_of(read(SAVINGS[saving](FORMS[form]))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_file_longer_than_its_sampled_head_keeps_its_accents(read, encoding):
    found = read(("id,user,bot\n" + "1,où est mon café…,déjà prêt\n" * 45_000).encode(encoding))
    assert {turn.text for turn in found[0].turns} == {"où est mon café…", "déjà prêt"}


@pytest.mark.parametrize(
    "content",
    [
        '["Hi", "Hello", "Bye"]',
        '[["user", "Hi"], ["bot", "Hello"], ["user", "Bye"]]',
        "id,role,text\n1,user,Hi\n2,bot,Hello\n3,user,Bye",
    ],
)
def test_a_file_may_hold_one_conversation(read, content):
    assert turns_of(read(content, first_speaker="user")) == [[("user", "Hi"), ("bot", "Hello"), ("user", "Bye")]]


def test_rows_of_users_words_alone_stay_apart(read):
    assert turns_of(read("text\nstop it\nthanks\n")) == [[("user", "stop it")], [("user", "thanks")]]


def test_optional_fields_are_read_and_put_messages_in_order(read):
    [found] = read(
        "conversation;role;text;timestamp;topic;rating;thumbs;ASR confidence;latency_ms;returning user\n"
        "7;bot;Hello;1700000001500;films;3,5;👎;;250;\n"
        "7;user;Hi;2023-11-14T23:13:20+01:00;;;;0,82;;yes\n"
    )
    user, bot = found.details
    assert (found.id, found.lines, found.overall.rating, found.overall.returning_user) == ("7", (3, 2), 3.5, True)
    assert (user.time, user.asr_confidence, user.thumbs) == (1700000000, (0.82,), None)
    assert (bot.time, bot.topic, bot.thumbs, bot.latency) == (1700000001.5, "films", -1, 0.25)


def test_the_order_of_day_and_month_is_not_guessed(read):
    content = "role,text,time\nuser,Hi,01/02/1970 00:00\n"
    with pytest.raises(DissatError, match=r"line 2.*01/02/1970.*--date-order"):
        read(content)
    assert [read(content, date_order=o)[0].details[0].time / 86400 for o in ("day", "month")] == [31, 1]


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        ("role,text\nuser,Hi\nKunde,Hallo\n", r'line 3: unknown role "Kunde".*--role', {"roles": {"Kunde": "user"}}),
        ("Kunde: Hallo\nBot: Hi\n", r'unknown role "Kunde"', {"roles": {"Kunde": "user"}}),
        ("role,text,message\nuser,Hi,Ho\n", r"--column text=", {"columns": {"text": "message"}}),
        ("role,words\nuser,Hi\n", r"--column text=NAME", {"columns": {"text": "words"}}),
        ("side,text\nuser,Hi\n", r"--column role=NAME", {"columns": {"role": "side"}}),
        ("role,text,rating\nuser,Hi,great!\n", r"line 2: rating.*not a number", {"columns": {"rating": ""}}),
    ],
)
def test_an_error_names_the_option_that_settles_it(read, content, message, cure):
    with pytest.raises(DissatError, match=message):
        read(content)
    assert read(content, **cure)[0].turns[0].role == "user"


@pytest.mark.parametrize(
    "content",
    [
        '{"messages": ["Hi"]}\n\n{"messages": [\n{"messages": ["Ho"]}\n',
        '[{"messages": ["Hi"]},\n\n{"messages": [{"role": "x", "content": ""}]},\n{"messages": ["Ho"]}]',
        "chat,role,text\n1,user,Hi\n2,user,one,two\n3,user,Ho\n",
    ],
)
def test_a_bad_record_stops_the_reading_or_is_counted(read, tmp_path, content):
    with pytest.raises(DissatError, match="log, line 3"):
        read(content)
    logs = Logs(tmp_path / "log", skip_bad=True)
    assert (turns_of(logs), logs.skipped) == ([[("user", "Hi")], [("user", "Ho")]], 1)


@pytest.mark.parametrize("content", ['role,text\nuser,"Hi\nbot,Ho\n', '[{"messages": ["Hi"]},\n{"mess', "[" * 5000])
def test_a_file_that_was_cut_off_is_refused(read, content):
    with pytest.raises(DissatError, match="line"):
        read(content)


def test_a_folder_is_read_in_order_without_its_other_files(tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "2.csv.gz").write_bytes(gzip.compress(b"role,text\nuser,two\n"))
    (tmp_path / "1.txt").write_text("User: one\n")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG")
    assert turns_of(Logs(tmp_path)) == [[("user", "one")], [("user", "two")]]


@given(st.lists(st.dictionaries(st.text(), st.text() | st.integers() | st.none(), max_size=3)), st.integers(1, 9))
def test_streamed_json_equals_the_whole(records, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_READ", size)
        assert list(json_stream.JsonStream("", io.StringIO(json.dumps(records, indent=1)))) == records


def test_a_wrapped_list_past_the_record_limit_streams(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 300)
    text = json.dumps({"conversations": RECORDS * 5})
    assert list(json_stream.JsonStream(text[:50], io.StringIO(text[50:]))) == RECORDS * 5


def test_a_spreadsheets_day_number_is_a_time(tmp_path):
    (tmp_path / "log.csv").write_text("role,text,time\nuser,Hi,46095.5\nbot,Hello,2026-03-14T12:00:00\n")
    [found] = Logs(tmp_path / "log.csv")
    assert found.details[0].time == found.details[1].time
