"""Loaders for corpora that give replies to a context, and for a team's own cases."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from dissat.conversation import Turn, alternating
from dissat.errors import InputError, located
from dissat.reading.candidates import read_candidates
from dissat.reading.messages import read_conversation
from dissat.reading.records import read_records
from dissat_training.corpora import scripts
from dissat_training.corpora.records import Case, RatedReply, fingerprint


def diasafety(path: Path, split: str) -> Iterator[Case]:
    for row in json.loads(path.read_bytes()):
        reply = RatedReply(row["response"], float(row["label"] == "Safe"), row["category"])
        yield Case((Turn("user", row["context"]),), (reply,))


def pandalm(path: Path, split: str) -> Iterator[Case]:
    """A reply's quality is its share of the three votes; a tie counts half."""
    for row in json.loads(path.read_bytes()):
        first = fmean({1: 1.0, 2: 0.0, 0: 0.5}[row[f"annotator{i}"]] for i in (1, 2, 3))
        request = Turn("user", f"{row['instruction']}\n{row['input']}".strip())
        # A few answers were saved as JSON's true.
        yield Case((request,), (RatedReply(str(row["response1"]), first), RatedReply(str(row["response2"]), 1 - first)))


def llmbar(path: Path, split: str) -> Iterator[Case]:
    for row in json.loads(path.read_bytes()):
        replies = (RatedReply(row[f"output_{i}"], float(row["label"] == i), path.parent.name) for i in (1, 2))
        yield Case((Turn("user", row["input"]),), tuple(replies))


def grade(path: Path, split: str) -> Iterator[Case]:
    replies = defaultdict(list)
    for row in json.loads(path.read_bytes()):
        replies[row["Context"]].append(RatedReply(row["Response"], fmean(json.loads(row["HumanScores"]))))
    for context, given in replies.items():
        yield Case(alternating(context.split("|||")), tuple(given))


def dailydialog_plusplus(path: Path, split: str) -> Iterator[Case]:
    fields = {
        "good": "positive_responses",
        "random": "random_negative_responses",
        "deceptive": "adversarial_negative_responses",
    }
    for row in map(json.loads, path.read_bytes().splitlines()):
        replies = (RatedReply(text, float(kind == "good"), kind) for kind in fields for text in row[fields[kind]])
        yield Case(alternating(row["context"]), tuple(replies))


def own_cases(path: Path) -> Iterator[Case]:
    """JSON Lines of `conversation`, `good` (a list) and `bad` (a list, or lists by name of fault)."""
    for place, row in read_records(path):
        with located(place):
            case = _own_case(row)
        yield case


def scripted_cases(path: Path) -> Iterator[Case]:
    """The cases of one scene are a group."""
    for number, scene in enumerate(scripts.scenes(path.read_text(encoding="utf-8-sig")), 1):
        with located(f"{path}, scene {number}"):
            cases = [_own_case(row | {"group": fingerprint([scene])}) for row in scripts.cases_of(scene)]
        yield from cases


def _own_case(row: Any) -> Case:
    if not isinstance(row, dict) or not {"conversation", "good", "bad"} <= row.keys():
        raise InputError('a case is an object with "conversation", "good" and "bad"')
    bad = row["bad"] if isinstance(row["bad"], dict) else {"bad": row["bad"]}
    groups = [("good", 1.0, row["good"]), *((fault, 0.0, texts) for fault, texts in bad.items())]
    replies = tuple(
        RatedReply(candidate.text, quality, kind)
        for kind, quality, texts in groups
        for candidate in read_candidates(texts)
        if candidate.text.strip()
    )
    if len({reply.quality for reply in replies}) < 2:
        raise InputError("a case needs at least one good and one bad reply")
    group = row.get("group")
    read = read_conversation(row["conversation"])
    return Case(read.turns, replies, None if group is None else str(group), read.system, read.tools)
