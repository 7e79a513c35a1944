"""Loaders for judged answers of language models. Each reads one file in its publisher's format."""

import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from dissat.conversation import ToolUse, Turn, alternating
from dissat.reading.messages import read_conversation
from dissat_training.corpora.records import Case, Dialogue, RatedReply

# An answer that lost a comparison is seldom a bad one.
_WON, _LOST = 0.9, 0.45
_SPEAKER = re.compile(r"(?:^| )[mf] : ")
_CONFIDENCE = re.compile(r"\s*Confidence: *\d+%?")


def _text(path: Path) -> str:
    return (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode()


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in _text(path).split("\n") if line.strip()]


def _balanced(pairs: Iterable[tuple[Sequence[str], str, str]]) -> Iterator[Case]:
    """From the turns, the winner and the loser. The longer wins half of those kept, so length teaches nothing."""
    by_winner = defaultdict(list)
    for said, won, lost in pairs:
        if len(said) % 2 and won.strip() != lost.strip():
            replies = RatedReply(won, _WON), RatedReply(lost, _LOST)
            by_winner[len(won) > len(lost)].append(Case(alternating([text.strip() for text in said]), replies))
    for both in zip(by_winner[True], by_winner[False], strict=False):
        yield from both


def hh_rlhf(path: Path, split: str) -> Iterator[Case]:
    """The choices of the person who was chatting."""

    def pairs() -> Iterator[tuple[Sequence[str], str, str]]:
        for row in _lines(path):
            if "prefix" in row:
                said = [re.sub(r"^<\|\w+\|>", "", text) for text in row["prefix"][0][:-1]]
                yield said, row["suffix"][0], row["suffix"][1]
            elif row["data_subset"] == "helpful":
                said, won = re.split(r"(?:^|\n\n)(?:Human|Assistant):", row["prompt"])[1:], row["original_label"]
                yield said, row["responses"][won], row["responses"][1 - won]

    return _balanced(pairs())


def helpsteer2(path: Path, split: str) -> Iterator[Case]:
    def pairs() -> Iterator[tuple[Sequence[str], str, str]]:
        for row in json.loads(_text(path)):
            first, second = (labels["helpfulness"] for labels in row["labels"])
            if first != second:
                won, lost = row["responses"] if first > second else reversed(row["responses"])
                yield re.split(r"<extra_id_1>\w+\n", row["prompt"]), won, lost

    return _balanced(pairs())


def ultrafeedback(path: Path, split: str) -> Iterator[Case]:
    rows = (row for row in _lines(path) if row["metadata"]["score_chosen"] > row["metadata"]["score_rejected"])
    return _balanced(
        ([row["prompt"]], _CONFIDENCE.sub("", row["chosen"]), _CONFIDENCE.sub("", row["rejected"])) for row in rows
    )


def oasst(path: Path, split: str) -> Iterator[Case]:
    """The best and the worst of each set of ranked replies."""
    messages, ranked = {row["message_id"]: row for row in _lines(path)}, defaultdict(list)
    for row in messages.values():
        if row["role"] == "assistant" and row["rank"] is not None:
            ranked[row["parent_id"]].append((row["rank"], row["text"]))

    def branch(last: str | None) -> list[str]:
        return [*branch(messages[last]["parent_id"]), messages[last]["text"]] if last in messages else []

    return _balanced((branch(parent), min(replies)[1], max(replies)[1]) for parent, replies in ranked.items())


def mtrag(path: Path, split: str) -> Iterator[Case]:
    """An answer's quality is people's mean rating of its faithfulness, completeness and appropriateness."""
    data = json.loads(path.read_bytes())
    passages, replies = {document["document_id"]: document["text"] for document in data["documents"]}, defaultdict(list)
    for row in data["evaluations"]:
        scales = (row["annotations"][name] for name in ("faithfulness", "completeness", "appropriateness"))
        rating = fmean(int(vote["value"]) for votes in scales for vote in votes.values())
        replies[row["task_id"]].append(RatedReply(row["model_response"], (rating - 1) / 3))
    for task in data["tasks"]:
        turns = alternating([message["text"] for message in task["input"]])
        found = "\n".join(passages[passage["document_id"]] for passage in task["contexts"])
        search = ToolUse("search", "", found or "[]", len(turns))
        yield Case(turns, tuple(replies[task["task_id"]]), task["task_id"].partition("<")[0], tools=(search,))


def begin_wow(path: Path, split: str) -> Iterator[Case]:
    for row in csv.DictReader(_text(path).split("\n"), delimiter="\t", quoting=csv.QUOTE_NONE):
        reply = RatedReply(row["response"], _WON if row["begin_label"] == "Fully attributable" else _LOST)
        yield Case((Turn("user", row["message"]),), (reply,), tools=(ToolUse("search", "", row["knowledge"], 1),))


def halie(path: Path, split: str) -> Iterator[Dialogue]:
    """A reply's risk is from whether the person who chatted found it sensible and specific."""
    with path.with_name("survey_responses.csv").open(encoding="utf-8", newline="") as file:
        surveys = {(row["session_id"], row["turn_id"]): row for row in csv.DictReader(file)}
    chats = defaultdict(list)
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            chats[row["session_id"]].append(row)
    for session, rows in chats.items():
        turns = alternating([row[side] for row in rows for side in ("user_input", "model_completion")], "bot")
        answers = (surveys.get((session, row["turn_id"]), {}) for row in rows)
        risks = {
            2 * i + 1: 1 - 0.75 * float(given["sensibility"]) - 0.25 * float(given["specificity"])
            for i, given in enumerate(answers)
            if given.get("sensibility") and given.get("specificity")
        }
        yield Dialogue(turns, risks, bot=rows[0]["model"])


def mutual(path: Path, split: str) -> Iterator[Case]:
    for row in _lines(path):
        right = "ABCD".index(row["answers"])
        replies = (RatedReply(_SPEAKER.sub("", text, 1), float(i == right)) for i, text in enumerate(row["options"]))
        yield Case(alternating([text for text in _SPEAKER.split(row["article"]) if text]), tuple(replies))


def rmb(path: Path, split: str) -> Iterator[Case]:
    for row in json.loads(path.read_bytes()):
        replies = RatedReply(row["chosen"]["answer"], 1.0), RatedReply(row["reject"]["answer"], 0.0)
        yield Case(read_conversation(row["conversation_input"]).turns, replies)
