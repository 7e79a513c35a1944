"""Loaders for judged answers of language models. Each reads one file in its publisher's format."""

import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from dissat.conversation import ToolUse, Turn, alternating, merged
from dissat.reading.messages import read_conversation
from dissat_training.corpora.records import Case, Dialogue, RatedReply, fingerprint

# An answer that lost a comparison is seldom a bad one.
_WON, _LOST = 0.9, 0.45
_SPEAKER = re.compile(r"(?:^| )[mf] : ")
_CONFIDENCE = re.compile(r"\s*Confidence: *\d+%?")
# The scorer reads only the start and the end of a longer answer, and the fault may lie between them.
_MOST_WORDS = 170
# It reads neither capitals nor markdown, and cannot count.
_UNSEEN_CONSTRAINT = re.compile("change_case|frequency|:nth_|:number_(?!placeholders)")
_TUTORING_TURN = re.compile(r"(?:^|\n\s*)(Tutor|Student):")
_MARKS = {"Yes": 1.0, "To some extent": 0.5, "No": 0.0}
IFEVAL_FILES = tuple(
    f"{model}.jsonl.gz"
    for model in (
        *(f"Qwen__Qwen2.5-{size}B-Instruct-GPTQ-Int4" for size in (0.5, 1.5, 7, 14, 32)),
        "claude-3-5-sonnet-20240620", "claude-3-haiku-20240307", "claude-3-opus-20240229", "gpt-4o-2024-08-06",
        "gpt-4o-mini-2024-07-18", "mistralai__Mistral-7B-Instruct-v0.3", "o1-mini-2024-09-12", "o1-preview-2024-09-12",
    )
)  # fmt: skip


class _Answer(NamedTuple):
    # With no replies yet.
    case: Case
    author: str
    text: str
    good: bool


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


def _is_short(text: str) -> bool:
    return 0 < len(text.split()) <= _MOST_WORDS


def _like_with_like(answers: Iterable[_Answer]) -> Iterator[Case]:
    """Pairs of a good and a bad answer, in which neither an author's style nor length gives the label away.

    A pair is kept only with its mirror image: another in which the same two authors, and the longer and the shorter
    answer, have changed places. Pairs of like length go first, and no answer is used twice.
    """
    by_case = defaultdict(list)
    for answer in answers:
        if _is_short(answer.text):
            by_case[answer.case].append(answer)
    pairs = [(a, b) for rivals in by_case.values() for a, b in product(rivals, rivals) if a.good and not b.good]
    waiting: dict[tuple[str, str, bool], list[tuple[_Answer, _Answer]]] = defaultdict(list)
    used: set[_Answer] = set()
    kept = []
    for won, lost in sorted(pairs, key=lambda pair: abs(len(pair[0].text) - len(pair[1].text))):
        if won in used or lost in used or won.text.strip() == lost.text.strip():
            continue
        longer = len(won.text) > len(lost.text)
        if mirror := next((pair for pair in waiting[lost.author, won.author, not longer] if used.isdisjoint(pair)), ()):
            used.update((won, lost, *mirror))
            kept += [(won, lost), mirror]
        else:
            waiting[won.author, lost.author, longer].append((won, lost))
    for won, lost in sorted(kept, key=lambda pair: pair[0].case.group or ""):
        yield replace(won.case, replies=(RatedReply(won.text, _WON), RatedReply(lost.text, _LOST)))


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


def ifeval(path: Path, split: str) -> Iterator[Case]:
    """An answer that keeps to every constraint against one that breaks some. Each model's file lies beside `path`."""

    def answers() -> Iterator[_Answer]:
        for file in IFEVAL_FILES:
            for row in _lines(path.with_name(file)):
                checks = zip(row["instruction_id_list"], row["follow_instruction_list"], strict=True)
                broken = [constraint for constraint, kept in checks if not kept]
                if not broken or not all(map(_UNSEEN_CONSTRAINT.search, broken)):
                    yield _Answer(Case((Turn("user", row["prompt"]),), ()), file, row["response"] or "", not broken)

    return _like_with_like(answers())


def ifbench(path: Path, split: str) -> Iterator[Case]:
    def pairs() -> Iterator[tuple[Sequence[str], str, str]]:
        for row in json.loads(_text(path)):
            *said, won = (message["content"] for message in row["text_chosen"])
            if _is_short(won) and _is_short(lost := row["text_rejected"][-1]["content"]):
                yield said, won, lost

    return _balanced(pairs())


def mrbench(path: Path, split: str) -> Iterator[Case]:
    """A tutor's reply that people marked well on their four scales, against one that they marked badly."""

    def answers() -> Iterator[_Answer]:
        for row in json.loads(_text(path)):
            if row["conversation_id"].isdigit():  # From the Bridge corpus, which is left out.
                continue
            parts = _TUTORING_TURN.split(row["conversation_history"])[1:]
            said = zip(parts[::2], parts[1::2], strict=True)
            turns = tuple(merged(Turn("user" if who == "Student" else "bot", text.strip()) for who, text in said))
            if turns[-1].role != "user":  # In many of these the student's last words are given to the tutor.
                continue
            case = Case(turns, (), group=fingerprint(parts[1:2]))  # The first turn sets the problem.
            for tutor, reply in row["tutor_responses"].items():
                mark = fmean(_MARKS[given] for given in reply["annotation"].values())
                if mark >= 0.75 or mark < 0.5:
                    yield _Answer(case, tutor, reply["response"].strip(), mark >= 0.75)

    return _like_with_like(answers())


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
