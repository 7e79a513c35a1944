"""Notices a column that parts a file's rows into conversations, under a name that we don't know."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dissat.errors import InputError
from dissat.logs.entries import Row

_ROWS_WATCHED = 1000


@dataclass
class _Column:
    # The speakers in each run of equal values.
    runs: dict[str, set[str]] = field(default_factory=dict)
    last: str = ""
    could_be_an_id: bool = True


class UnknownColumns:
    """An id is one word, comes in runs and not back again, and is the same for a question and its answer."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}
        self._rows = 0
        self._ids: set[str | None] = set()

    def watch(self, row: Mapping[str, Any], names: Mapping[str, str], read: Row) -> None:
        self._rows += 1
        if self._rows > _ROWS_WATCHED:
            return
        self._ids.add(read.id)
        for key in row.keys() - names.values():
            column = self._columns.setdefault(key, _Column(could_be_an_id=self._rows == 1))
            value = str(row[key]).strip() if isinstance(row[key], str | int) else ""
            if not value or " " in value or (value != column.last and value in column.runs):
                column.could_be_an_id = False
            column.last = value
            column.runs.setdefault(value, set()).update(each.message.kind for each in read.messages)

    def check(self) -> None:
        watched = min(self._rows, _ROWS_WATCHED)
        if 1 < len(self._ids) < watched:  # An id that is the same on all rows, or on no two, parts nothing.
            return
        for key, column in self._columns.items():
            runs = column.runs.values()
            answered = sum({"user", "bot"} <= speakers for speakers in runs)
            if column.could_be_an_id and 1 < len(runs) < watched and 2 * answered >= len(runs):
                raise InputError(
                    f'"{key}" may tell conversations apart; give --column conversation={shlex.quote(key)}, '
                    "or --column conversation= if the file is one conversation"
                )
