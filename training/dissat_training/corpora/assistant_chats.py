"""Loaders for conversations with language models. Each reads one file in its publisher's format."""

import ast
import csv
import gzip
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dissat.conversation import Role, Turn, alternating, merged
from dissat_training.corpora.records import Dialogue, fingerprint

_ROLES: dict[str, Role] = {"user": "user", "assistant": "bot"}


def _turns(messages: Iterable[Mapping[str, Any]]) -> tuple[Turn, ...]:
    said = (Turn(_ROLES[m["role"]], m["content"] or "", i) for i, m in enumerate(messages) if m["role"] in _ROLES)
    return tuple(merged(said))


def _opening(turns: tuple[Turn, ...]) -> str:
    return fingerprint([turns[0].text])


def _whole(dialogues: Iterable[Dialogue]) -> Iterator[Dialogue]:
    """Leave out copies, and each dialogue whose last user turn is also found, with its history, in another."""
    seen: set[tuple[str, ...]] = set()
    for dialogue in sorted(dialogues, key=lambda dialogue: -len(dialogue.turns)):
        texts = tuple(turn.text for turn in dialogue.turns)
        asked = [texts[: i + 1] for i, turn in enumerate(dialogue.turns) if turn.role == "user"]
        if asked and asked[-1] not in seen:
            seen.update(asked)
            yield dialogue


def _gzipped_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def wildchat(path: Path, split: str) -> Iterator[Dialogue]:
    chats = (_turns(row["messages"]) for row in _gzipped_lines(path))
    return _whole(Dialogue(turns, group=_opening(turns)) for turns in chats if turns)


def realhumaneval(path: Path, split: str) -> Iterator[Dialogue]:
    """A programmer's conversations are one group."""
    # The column of log-probabilities can pass the default limit.
    csv.field_size_limit(max(csv.field_size_limit(), path.stat().st_size))
    dialogues = []
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            messages = [*ast.literal_eval(row["request"]), {"role": "assistant", "content": row["response"]}]
            dialogues.append(Dialogue(_turns(messages), bot=row["model"], group=row["programmer_id"]))
    return _whole(dialogues)


def llm_rubric(path: Path, split: str) -> Iterator[Dialogue]:
    """`path` holds the chats; the users' ratings are read from the table beside it."""
    with gzip.open(path.with_name("human_judges_real_convs_FIXED_ANON.tsv.gz"), "rt", encoding="utf-8") as file:
        ratings = {row["text_id"]: (float(row["Q0"]) - 1) / 3 for row in csv.DictReader(file, delimiter="\t")}
    for log in json.loads(gzip.decompress(path.read_bytes())):
        yield Dialogue(_turns(log["messages"]), rating=ratings.get(log["_id"]), group=log["topic"])


def _hh_helpful(row: Mapping[str, Any]) -> list[str]:
    _, *said = re.split(r"(?:^|\n\n)(?:Human|Assistant):", row["prompt"])
    return [*said, row["responses"][row["original_label"]]]


def _hh_online(row: Mapping[str, Any]) -> list[str]:
    *said, _ = (re.sub(r"^<\|\w+\|>", "", text) for text in row["prefix"][0])
    return [*said, row["suffix"][0]]


def hh_rlhf(path: Path, split: str) -> Iterator[Dialogue]:
    """Either of the two files. A conversation ends with the reply that the person chose."""
    rows = (row for row in _gzipped_lines(path) if row.get("data_subset", "helpful") == "helpful")
    transcripts = (_hh_online(row) if "prefix" in row else _hh_helpful(row) for row in rows)
    # A bot that writes "Human:" itself leaves an odd number of turns, whose speakers are unknown.
    chats = (alternating([text.strip() for text in texts], "bot") for texts in transcripts if len(texts) % 2 == 0)
    return _whole(Dialogue(tuple(merged(turns)), group=_opening(turns)) for turns in chats)


def oasst(path: Path, split: str) -> Iterator[Dialogue]:
    """Paths through the trees. A tree is one group, and its paths share their first turns."""
    messages = {row["message_id"]: row for row in map(json.loads, path.read_bytes().splitlines())}
    dialogues = []
    for last in sorted(messages.values(), key=lambda row: row["rank"] or 0):
        branch = [last]
        while branch[0]["parent_id"] in messages:
            branch.insert(0, messages[branch[0]["parent_id"]])
        turns = alternating([row["text"] for row in branch], "user" if last["role"] == "prompter" else "bot")
        dialogues.append(Dialogue(turns, group=last["message_tree_id"]))
    return _whole(dialogues)


def tau_bench(path: Path, split: str) -> Iterator[Dialogue]:
    """What was said, without the tools and the simulated user's mark for hanging up. A task is one group."""
    for run in json.loads(path.read_bytes()):
        messages = ({**m, "content": (m["content"] or "").replace("###STOP###", "").strip()} for m in run["traj"])
        yield Dialogue(_turns(messages), group=f"task {run['task_id']}")


def follow_ups(path: Path, split: str) -> Iterator[Dialogue]:
    """Each ends with the labelled user turn, whose mark is `{sign: 1.0}`; the sign "none" is contented."""
    for row in map(json.loads, path.read_bytes().splitlines()):
        turns = _turns(row["messages"])
        yield Dialogue(turns, marks={len(turns) - 1: {row["sign"]: 1.0}}, group=_opening(turns))
