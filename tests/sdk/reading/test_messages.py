import copy
import enum
from collections import deque
from types import SimpleNamespace as Object

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat import DissatError
from dissat.conversation import ToolUse
from dissat.errors import LimitError
from dissat.limits import MAX_CANDIDATES
from dissat.reading.candidates import GivenReply, read_candidates
from dissat.reading.messages import read_conversation
from dissat.reading.roles import Roles

ASK, ANSWER, AGAIN = "Is it raining?", "A little.", "Will it stop?"
EXPECTED = [("user", ASK), ("bot", ANSWER), ("user", AGAIN)]
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}


def node(parent, role, text, **extra):
    content = {"content_type": extra.pop("kind", "text"), "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **extra}}


FORMS = {
    "strings": [ASK, ANSWER, AGAIN],
    "deque": deque([ASK, ANSWER, AGAIN]),
    "pairs": [("Customer", ASK), ["AGENT", ANSWER], ("human", AGAIN)],
    "openai chat": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": ASK}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": {"rain": 2}},
        {"role": "assistant", "content": None, "refusal": ANSWER},
        {"role": "user", "content": AGAIN},
    ],
    "openai responses": {
        "instructions": "Be brief.",
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}]},
            {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hmm"}]},
            {"type": "function_call", "name": "weather"},
            {"type": "function_call_output", "output": "2mm"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
            {"role": "user", "content": AGAIN},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": ASK},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hmm"}, {"type": "tool_use"}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "text", "text": "2mm"}]}]},
            Object(type="message", role="assistant", content=[Object(type="text", text=ANSWER)]),
            {"role": "user", "content": AGAIN},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"parts": [{"text": ASK}]},
            {"role": "model", "parts": [{"text": "hmm", "thought": True}, {"text": ANSWER}]},
            Object(role="user", parts=[Object(text=AGAIN, thought=None), Object(text=None, thought=None)]),
        ],
    },
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": ASK},
            {"from": "gpt", "value": ANSWER},
            {"from": "human", "value": AGAIN},
        ]
    },
    "langchain": [
        Object(type="human", content=ASK, text=lambda: ASK),
        {"type": "ai", "data": {"content": ANSWER}},
        {"lc": 1, "type": "constructor", "kwargs": {"type": "human", "content": AGAIN}},
    ],
    "rasa": {
        "events": [
            {"event": "user", "text": "An earlier conversation."},
            {"event": "restart"},
            {"event": "user", "text": "/greet"},
            {"event": "user", "text": ASK},
            {"event": "slot", "name": "city", "value": "Oslo"},
            {"event": "bot", "text": ANSWER, "data": {"text": "a button"}},
            {"event": "user", "text": AGAIN},
        ]
    },
    "chatgpt export": {
        "current_node": "d",
        "mapping": {
            "root": {"parent": None, "message": None},
            "a": node("root", "user", ASK),
            "discarded": node("a", "assistant", "No idea."),
            "search": node("a", "assistant", "rain now", recipient="web"),
            "thought": node("search", "assistant", "hmm", kind="thoughts"),
            "c": node("thought", "assistant", ANSWER),
            "d": node("c", "user", AGAIN),
        },
    },
    "research corpus": [("USER", ASK), ("SYSTEM", ANSWER), ("USER", AGAIN)],
}


def said(source, **options):
    return [(turn.role, turn.text) for turn in read_conversation(source, **options).turns]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_turns_and_is_left_unchanged(form):
    before = copy.deepcopy(FORMS[form])
    assert said(FORMS[form]) == EXPECTED
    assert FORMS[form] == before


@pytest.mark.parametrize("form", ["openai chat", "openai responses", "anthropic", "gemini"])
def test_the_system_prompt_is_kept_beside_the_turns(form):
    assert read_conversation(FORMS[form]).system == "Be brief."


def test_a_system_message_before_the_first_user_turn_is_a_prompt():
    assert said([("system", "Be brief."), ("user", ASK)]) == [("user", ASK)]


def test_a_role_may_be_an_enum_and_null_content_may_be_left_out():
    role = enum.Enum("Role", {"PERSON": "user"}).PERSON
    assert said([{"role": "assistant"}, {"role": role, "content": ASK}]) == [("user", ASK)]


def test_a_blocked_gemini_candidate_is_blank():
    assert read_candidates([{"finishReason": "SAFETY"}]) == [GivenReply("")]


def test_strings_end_with_the_user():
    assert said(["Hello!", ASK]) == [("bot", "Hello!"), ("user", ASK)]
    assert said(ASK) == [("user", ASK)]


def test_neighbours_of_one_role_merge_and_keep_their_place():
    turns = read_conversation([("system", "x"), ("user", "a"), ("bot", " "), ("user", "b"), ("bot", "c")]).turns
    assert [(turn.text, turn.place) for turn in turns] == [("a\nb", 1), ("c", 4)]


def test_an_unknown_role_is_named_with_its_place_and_the_cure():
    conversation = [("bot", ANSWER), {"role": "Kunde", "content": ASK}]
    with pytest.raises(ValueError, match=r'conversation\[1\]: unknown role "Kunde".*--role Kunde=user'):
        said(conversation)
    assert said(conversation, roles=Roles({"kunde": "user"}))[-1] == ("user", ASK)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "not NoneType"),
        (b"hi", "not bytes"),
        ({"a", "b"}, "not set"),
        ({"chat": []}, "found no messages"),
        ([{"content": "hi"}], '"role"'),
        ([{"role": "user", "body": "hi"}], 'no "content"'),
        ([{"role": "user", "content": 7}], "not int"),
        (["hi", ("bot", "hello")], "mixed"),
        ({"mapping": {"a": {"parent": "a"}}, "current_node": "a"}, "circular"),
    ],
)
def test_a_malformed_conversation_is_refused_with_the_cause(source, cause):
    with pytest.raises(DissatError, match=cause):
        read_conversation(source)


def test_content_that_holds_itself_hits_the_nesting_limit():
    content = []
    content.append(content)
    with pytest.raises(LimitError, match="MAX_NESTING"):
        read_conversation([{"role": "user", "content": content}])


def test_a_long_history_is_read_only_as_far_back_as_needed():
    class Untouchable:
        def __getattr__(self, name):
            raise AssertionError("an old message was read")

    assert said([("user", ASK), *[Untouchable()] * 1000, *EXPECTED * 20], latest=3)[-1] == ("user", AGAIN)


def test_the_system_prompt_at_the_head_of_a_long_history_is_found():
    history = [("system", "Be brief."), ("developer", "No refunds."), *EXPECTED[:2] * 500]
    found = read_conversation(history, latest=3)
    assert found.system == "Be brief.\nNo refunds."
    assert 3 < len(found.turns) < 10


def test_tools_stand_beside_the_turns_with_their_results():
    second = {"id": "2", "function": {"name": "wind", "arguments": '{"at": 9}'}}
    found = read_conversation(
        [
            {"role": "user", "content": ASK},
            {"role": "assistant", "content": None, "tool_calls": [CALL, second]},
            {"role": "tool", "tool_call_id": "2", "content": "no data", "status": "error"},
            {"role": "tool", "tool_call_id": "1", "content": {"rain": 2}},
            {"role": "assistant", "content": ANSWER},
            {"role": "user", "content": AGAIN},
            {"role": "tool", "tool_call_id": "9", "content": "at noon"},
        ]
    )
    assert found.tools == (
        ToolUse("weather", "{}", '{"rain": 2}', after=1, place=1),
        ToolUse("wind", '{"at": 9}', "no data", after=1, place=1, failed=True),
        ToolUse("", "", "at noon", after=3, place=6),
    )
    assert (found.before(0).tools, found.before(1).tools, len(found.before(1).turns)) == ((), found.tools[:2], 1)


@given(st.lists(st.tuples(st.sampled_from(["user", "bot", "tool"]), st.text(max_size=3)), max_size=60))
def test_reading_from_the_end_gives_the_same_latest_turns(messages):
    assert said(messages, latest=2)[-2:] == said(messages)[-2:]


KEYS = st.sampled_from(["role", "content", "type", "parts", "text", "messages", "mapping", "event", "data", "audio"])
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "text", "hi", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(JSON)
def test_any_json_is_read_as_text_or_refused_with_our_error(source):
    try:
        texts = [item.text for item in (*read_conversation(source).turns, *read_candidates([source]))]
    except DissatError:
        return
    assert all(isinstance(text, str) for text in texts)


@pytest.mark.parametrize(
    "candidate",
    [
        ANSWER,
        ("assistant", ANSWER),
        {"index": 0, "message": {"role": "assistant", "content": ANSWER, "tool_calls": [CALL]}},
        Object(index=0, message=Object(role="assistant", content=ANSWER, tool_calls=None, refusal=None)),
        {"index": 0, "text": ANSWER},
        [{"type": "thinking", "thinking": "hmm"}, {"type": "text", "text": ANSWER}],
        {"text": {"format": {}}, "output": [{"type": "message", "content": [{"type": "output_text", "text": ANSWER}]}]},
        {"content": {"role": "model", "parts": [{"text": ANSWER}]}},
        Object(type="message", role="assistant", content=[Object(type="text", text=ANSWER)]),
    ],
)
def test_a_candidate_may_be_any_clients_message(candidate):
    assert [found.text for found in read_candidates([candidate])] == [ANSWER]


@pytest.mark.parametrize(
    "candidate",
    [
        {"message": {"role": "assistant", "content": None, "tool_calls": [CALL]}},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "weather"}]},
        {"content": {"parts": [{"functionCall": {"name": "weather"}}]}},
        {"type": "function_call", "name": "weather"},
        Object(type="ai", content="", tool_calls=[CALL]),
    ],
)
def test_a_candidate_that_only_calls_a_tool_is_recognised(candidate):
    [found] = read_candidates([candidate])
    assert (found.text, found.only_calls_tool, found.calls[0][0]) == ("", True, "weather")


@pytest.mark.parametrize("candidates", ["one reply", {"content": "x"}, None, [3]])
def test_anything_but_a_list_of_replies_is_a_type_error(candidates):
    with pytest.raises(TypeError, match="candidates"):
        read_candidates(candidates)


def test_endless_candidates_hit_the_limit():
    assert len(read_candidates(["a"] * MAX_CANDIDATES)) == MAX_CANDIDATES
    with pytest.raises(LimitError, match="MAX_CANDIDATES"):
        read_candidates(iter(lambda: "a", None))
