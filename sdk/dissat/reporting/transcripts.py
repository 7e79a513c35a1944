"""The logs' conversations, masked and waiting on disk. Every text that a report shows is read from here."""

import pickle
import sqlite3
from collections.abc import Callable
from dataclasses import replace

from dissat.escaping import well_formed
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation

Mask = Callable[[str], str]

LONGEST_TEXT = 30_000
_LONGEST_NAME = 200
_LONGEST_PATH = 1000
_LONGEST_SECRET = 300


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}\u2026"


class Transcripts:
    """Numbered from 0, as they are added. A text of more than `LONGEST_TEXT` characters has been shortened."""

    def __init__(self, store: sqlite3.Connection, mask: Mask) -> None:
        store.execute("create table transcripts (number integer primary key, conversation)")
        self._store, self._mask, self._count = store, mask, 0
        self._last: tuple[int, LoggedConversation] | None = None

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> LoggedConversation:
        if self._last is None or self._last[0] != number:
            [(blob,)] = self._store.execute("select conversation from transcripts where number = ?", (number,))
            self._last = number, pickle.loads(blob)
        return self._last[1]

    def add(self, given: LoggedConversation) -> LoggedConversation:
        """The conversation as it is kept."""
        text = self._safe
        tools = (
            replace(
                use,
                name=text(use.name, _LONGEST_NAME),
                arguments=text(use.arguments),
                result=use.result and text(use.result),
            )
            for use in given.tools
        )
        kept = replace(
            given,
            turns=tuple(replace(turn, text=text(turn.text)) for turn in given.turns),
            tools=tuple(tools),
            id=text(given.id, _LONGEST_NAME),
            file=text(given.file, _LONGEST_PATH),
            details=tuple(map(self._safe_details, given.details)),
            overall=self._safe_details(given.overall),
        )
        self._store.execute("insert into transcripts values (?, ?)", (self._count, pickle.dumps(kept)))
        self._count += 1
        return kept

    def _safe_details(self, details: Details) -> Details:
        return details._replace(topic=self._safe(details.topic, _LONGEST_NAME)) if details.topic else details

    def _safe(self, text: str, longest: int = LONGEST_TEXT) -> str:
        """Masked before it is cut, as half an address would pass."""
        if len(text) <= 2 * longest + _LONGEST_SECRET:
            return shortened(self._mask(well_formed(text)), longest)
        return f"{self._mask(well_formed(text[: 2 * longest + _LONGEST_SECRET]))[:-_LONGEST_SECRET][:longest]}\u2026"
