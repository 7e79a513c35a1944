"""What a reading of logs found, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

BAD_RECORDS = "bad records"
NO_TURN = "records with no turn"
NO_CONVERSATION = "files with no conversation"
OTHER_FILES = "files of other kinds"
STEPS = "steps of traces"
OWN_OUTPUT = "files of dissat's own output"
DATA_CELLS = "cells of JSON that holds no message"
# Leaving these out may surprise, so they are logged too. The others are a format's own bookkeeping.
SURPRISING = (NO_TURN, NO_CONVERSATION, OWN_OUTPUT, DATA_CELLS)


@dataclass
class FileTally:
    name: str
    # Such as "jsonl" or "csv".
    format: str = ""
    # How many records were of each form, such as "Langfuse" or "a message a row".
    forms: Counter[str] = field(default_factory=Counter)
    # For each field, the columns or keys that served for it.
    fields: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class LogTally:
    files: list[FileTally] = field(default_factory=list)
    conversations: int = 0
    turns: int = 0
    user_turns: int = 0
    tool_uses: int = 0
    # How many of each kind of thing, and where the first was.
    left_out: Counter[str] = field(default_factory=Counter)
    first_left_out: dict[str, str] = field(default_factory=dict)

    def leave_out(self, what: str, place: str) -> None:
        if what not in self.left_out and len(self.left_out) >= 50:  # A log may make up a type for every item.
            what = "other items"
        self.left_out[what] += 1
        self.first_left_out.setdefault(what, place)

    def to_dict(self) -> dict[str, Any]:
        return {
            "files": [vars(file) for file in self.files],
            "conversations": self.conversations,
            "turns": self.turns,
            "user_turns": self.user_turns,
            "tool_uses": self.tool_uses,
            "left_out": [
                {"what": what, "count": count, "first": self.first_left_out[what]}
                for what, count in self.left_out.most_common()
            ],
        }

    def __str__(self) -> str:
        line = f"read {_some(self.conversations, 'conversation')}, {_some(self.turns, 'turn')}"
        if self.files:
            line += f", from {_some(len(self.files), 'file')}"
        if skipped := self.left_out[BAD_RECORDS]:
            line += f"; bad records skipped: {skipped:,}"
        others = [what for what, _ in self.left_out.most_common() if what != BAD_RECORDS]
        others.sort(key=lambda what: what not in SURPRISING)
        if others:
            line += "; left out " + ", ".join(f"{what}: {self.left_out[what]:,}" for what in others[:4])
        return f"{line}, and more (see dissat inspect)" if others[4:] else line


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
