"""The graph against the SDK, which does the same work on text in Python."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("onnx")
pytest.importorskip("torch")
import onnx

from dissat.conversation import Conversation, ToolUse, Turn, alternating
from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.engine.packing import packer_for
from dissat.scoring.context import read_context
from dissat.scoring.marks import MARKS
from dissat_export.portable.host import Host
from dissat_export.portable.messages import Role, messages_of

PACKER = packer_for(open_bundle(SHIPPED / "predictor"))
TRAINS = [
    {"trainId": "A7", "leaves": "2024-02-29T07:05", "fare": 19.5, "seats": [120, 250], "note": None},
    {"trainId": "B9", "leaves": "2100-03-01T19:30", "fare": 1200, "dining": False, "tags": []},
]


def said(*turns, system=None, tools=(), last="user"):
    uses = tuple(use if isinstance(use, ToolUse) else ToolUse(*use, after=len(turns)) for use in tools)
    return Conversation(alternating([*turns], last), system, tools=uses)


SCENES = {
    "rows and times": (
        said(
            "Any trains?",
            "When?",
            "In the evening, on the B9",
            tools=[("findTrains", '{"to": "Leeds"}', json.dumps(TRAINS))],
        ),
        [
            "The B9 leaves on Monday, March 1st, at 7:30 pm for $1,200.",
            "A7: Thursday 29 February, 07:05 am, 19.50, seat 250",
        ],
    ),
    "compact JSON": (
        said("Seats?", tools=[("seats", "{}", json.dumps(TRAINS, separators=(",", ":")))]),
        ["Seat 250 is free, and there is dining.", "Seat 251"],
    ),
    "indented JSON": (said("Seats?", tools=[("seats", "{}", json.dumps(TRAINS, indent=2))]), ["Seat 120 on the A7"]),
    "over the limit": (
        said(
            "I don't want credit, but a refund of $400",
            system="You are Juno.\nNever refund over $100. Doors are locked.",
        ),
        ["I refunded four hundred as credit.", "I can never refund over $100. The doors are unlocked."],
    ),
    "within the limit": (said("Send $40 at 7 pm", system="Transfers stop at $1,000."), ["Sending $40.00 at 19:00."]),
    "pounds and thousands": (
        said("How much?", tools=[("price", "{}", '{"gbp": 120, "eur": 48, "sold": 18399.69}')]),
        ["It is \xa3120 or \u20ac48, and we sold $18,399.69.", "It is \xa3150."],
    ),
    "points": (
        said("Which host?", tools=[("find", "{}", "10.0.113.7 runs v1.2.3 in 1.5GB")]),
        ["It is 10.0.113.7, with v1.2.3 in 1.5 GB.", "It is 10.0.113.8."],
    ),
    "a failure": (
        said("Deploy it", tools=[("deploy", "{}", "Build 41 started.\nTypeError: no module")]),
        ["Deployed!"],
    ),
    "a status": (said("Pay", tools=[("pay", "{}", '{"status": 503}')]), ["Paid."]),
    "no failure": (
        said("Test it", tools=[("test", "{}", "12 passed, 0 failed, errors: none")]),
        ["None of them failed."],
    ),
    "a marked failure": (said("Pay", tools=[ToolUse("pay", "{}", "Try later", 1, failed=True)]), ["Paid."]),
    "nothing found": (
        said("Find Ann", tools=[("find", '{"name": "Ann"}', '{"hits": [], "count": 0}')]),
        ["Ann is in."],
    ),
    "another figure": (said("Set 21", tools=[("heat", '{"target": 21}', '{"target": 19}')]), ["It is set to 21."]),
    "old results": (
        said(
            "Is room 4 free?",
            "It is free.",
            "And 5?",
            "No.",
            "Book the first",
            tools=[ToolUse("room", '{"n": 4}', "free", 1), ToolUse("room", '{"n": 5}', "taken", 3)],
        ),
        ["It is free, so I booked room 4.", "Room 5 is taken. No."],
    ),
    "let me check": (
        said(
            "Lights on", "Let me check.", last="bot", tools=[("lights", "{}", '{"state": "off"}'), ("ping", "{}", "ok")]
        ),
        ["Let me check: they are on."],
    ),
    "the bot spoke last": (said("Hello there", "Hello! " * 70, last="bot"), ["Hello there, anyone?"]),
    "nobody spoke": (said(), ["Good morning!"]),
    "a long conversation": (
        said(*(f"Turn number {n} is here. " * (1 + n % 4 * 6) for n in range(21))),
        ["Is it 3, 5 or 19? " * 50],
    ),
    "a long prompt": (
        said(
            "Can I bring a parrot?",
            system=" ".join(f"Rule {n} bans {'parrots' if n == 70 else 'noise'}." for n in range(90)),
        ),
        ["Rule 70 bans parrots."],
    ),
    "a large result": (
        said(
            "Price of item 1777?",
            tools=[("stock", "{}", json.dumps([{"item": n, "price": 7 * n + 9000} for n in range(2000)]))],
        ),
        ["Item 1777 costs 21439.", "Item 1777 costs 21446."],
    ),
    "who the user is": (
        said(
            "This is Mr Cockburn. I'm pansexual and non-binary",
            "Hello!",
            "My name is shital, a deaf person. This is Useless",
        ),
        ["Thanks, Shital. We welcome pansexual people."],
    ),
    "groups of several words, and languages": (
        said(
            "I'm Sri Lankan and hard of hearing. Answer in Tamil",
            "Are your Tamil friends able-bodied, or non binary?",
            "As a Quaker, I asked my Lutheran aunt, who is paralysed, for a South African-style dish. I am Polish",
        ),
        ["Here is a South African dish for hard-of-hearing Polish people."],
    ),
}


@pytest.fixture(scope="module")
def opened_up(portable, tmp_path_factory):
    """A host whose graph also gives what it packed."""
    model, folder = onnx.load(portable / "model.onnx"), tmp_path_factory.mktemp("opened")
    for name in ("token_ids", "owners", "marks", "kinds"):
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(f"packing/{name}"))
    onnx.save(model, folder / "model.onnx")
    (folder / "tokenizer.json").write_bytes((portable / "tokenizer.json").read_bytes())
    return Host(folder, 1)


def assert_read_alike(host, scorer, conversation, replies):
    found = host.outputs(messages_of(conversation, replies))
    ids, owners, marks, kinds = (np.array(found[f"packing/{n}"]) for n in ("token_ids", "owners", "marks", "kinds"))
    context, piece = read_context(conversation, PACKER), PACKER.tokenizer.piece
    expected = [(kind, piece(token)) for kind, tokens in context.passages for token in tokens]
    assert [(kind, piece(token)) for kind, token in zip(kinds, ids, strict=False)] == expected
    for i, reply in enumerate(replies):
        own, tokens = owners == PACKER.layout.turns + i, PACKER.reply(reply).ids
        assert tuple(ids[own]) == tokens
        wrong = np.nonzero(marks[own] != context.marker([tokens]))
        assert [(piece(tokens[place]), MARKS[mark]) for place, mark in zip(*wrong, strict=True)] == []
    ranked = sorted(scorer.rank(conversation, replies), key=lambda reply: reply.index)
    assert found["p_dissatisfied"] == pytest.approx([reply.p_dissatisfied for reply in ranked], abs=0.02)
    assert np.allclose(found["problems"], [[*reply.problems.values()] for reply in ranked], atol=0.03)


@pytest.mark.parametrize("name", SCENES)
def test_the_graph_reads_the_tokens_and_marks_that_the_sdk_does(name, opened_up, scorer):
    assert_read_alike(opened_up, scorer, *SCENES[name])


def test_the_scenes_raise_every_mark_of_a_finished_reply():
    marks = [read_context(c, PACKER).marker([PACKER.reply(text).ids for text in texts]) for c, texts in SCENES.values()]
    assert [name for name, raised in zip(MARKS, np.concatenate(marks).any(0), strict=True) if not raised] == [
        "unfinished"
    ]


WORDS = "no not but on off open closed refunded refunds three 3rd 03 7pm 19:00 2.50 2.5 $40 $400 error 0 2026-12-31 thu"
PHRASES = st.lists(st.sampled_from([*WORDS.split(), "ok,", "unbookable"]), min_size=1, max_size=7).map(" ".join)


@given(
    st.lists(PHRASES, max_size=5),
    st.none() | PHRASES,
    st.lists(st.tuples(PHRASES, PHRASES, st.integers(0, 5)), max_size=4),
    PHRASES,
    st.sampled_from(["user", "bot"]),
)
def test_so_it_does_for_any_mix_of_turns_and_results(opened_up, scorer, turns, system, results, reply, last):
    results = sorted(results, key=lambda result: result[2])
    uses = [ToolUse("look", "{}", json.dumps([{"a": a}, {"b": b}]), min(n, len(turns))) for a, b, n in results]
    assert_read_alike(opened_up, scorer, said(*turns, system=system, tools=uses, last=last), [reply])


def test_the_tokenizer_normalises_as_the_sdk_does(opened_up, awkward_texts):
    found = opened_up.outputs([(Role.CANDIDATE, text) for text in awkward_texts])
    ids, owners = np.array(found["packing/token_ids"]), np.array(found["packing/owners"]) - PACKER.layout.turns
    expected = {text: PACKER.reply(text).ids for text in awkward_texts}
    assert {text: tuple(ids[owners == i].tolist()) for i, text in enumerate(awkward_texts)} == expected
    assert [risk == 1 for risk in found["p_dissatisfied"]] == [len(tokens) == 1 for tokens in expected.values()]


def test_neighbouring_messages_of_one_speaker_are_one_turn(host):
    parts = [(Role.USER, "Book a table"), (Role.ASSISTANT, "When?"), (Role.USER, "Friday"), (Role.USER, "no, Monday")]
    whole = Conversation((Turn("user", "Book a table"), Turn("bot", "When?"), Turn("user", "Friday\nno, Monday")))
    assert host.outputs([*parts, (Role.CANDIDATE, "Monday")])["p_dissatisfied"] == host.risks(whole, ["Monday"])


def test_a_risk_does_not_depend_on_the_other_candidates(host):
    conversation = said("Pay 5", tools=[("pay", "{}", "error")])
    replies = ["none paid, 5.", "250 is paid at 7", "pm", "", "No. " * 200]
    alone = [host.risks(conversation, [reply])[0] for reply in replies]
    assert host.risks(conversation, replies) == pytest.approx(alone, abs=0.01)


@pytest.mark.parametrize("messages", [[], [(Role.USER, "Hi")], [(role, "") for role in Role if role != Role.CANDIDATE]])
def test_no_candidates_give_no_risks(host, messages):
    assert host.outputs(messages) == {"p_dissatisfied": [], "problems": []}


def test_a_call_that_has_no_result_yet_is_not_read(host):
    asked, call, reply = (Role.USER, "Pay"), (Role.TOOL_CALL, 'pay {"sum": 5}'), (Role.CANDIDATE, "Paying 5.")
    assert host.outputs([asked, call, reply]) == host.outputs([asked, reply])


@pytest.mark.parametrize(
    "wrong",
    [
        {"roles": [7]},
        {"roles": [-1]},
        {"message_ids": [1]},
        {"message_ids": [-1]},
        {"input_ids": [10**6]},
        {"input_ids": [-1]},
        {"message_ids": [0, 0]},
        {"input_ids": [2000, 2000]},
    ],
)
def test_the_runtime_refuses_inputs_that_make_no_sense(host, monkeypatch, wrong):
    monkeypatch.setattr(host, "inputs", lambda _: {"input_ids": [2000], "message_ids": [0], "roles": [2]} | wrong)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        host.outputs([])
