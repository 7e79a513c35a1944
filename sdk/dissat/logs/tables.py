"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from dissat.errors import InputError, LimitError
from dissat.limits import MAX_MESSAGES, MAX_RECORD_BYTES
from dissat.logs.calls import PHOENIX_INPUTS
from dissat.logs.entries import LeftOut
from dissat.logs.fields import Fields
from dissat.reading.containers import MESSAGE_LISTS
from dissat.reading.roles import Roles
from dissat.reading.text_files import check_text

_DELIMITERS = ",\t;|"
_HOLD_MESSAGES = frozenset((*MESSAGE_LISTS, "inputs", "request_body", "requestBody", "attributes", *PHOENIX_INPUTS))


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]


def find_header(head: Sequence[str], fields: Fields) -> Header | None:
    """The line and delimiter that name the most fields, a text among them. Lines above it are a title."""
    best, most = None, 0
    for delimiter in _DELIMITERS:
        filled_above = 0
        for number, line in enumerate(head, 1):
            found = fields.candidates(names := _cells(line, delimiter))
            score = len(found) + (not _HOLD_MESSAGES.isdisjoint(names))
            has_text = not found.keys().isdisjoint(("text", "messages")) or score > len(found)
            # A row of a table whose header is unknown may hold a word that we know, but is as full as the row above.
            filled = sum(map(bool, names))
            is_a_row = filled_above >= filled and score < 3 and not fields.own
            has_user = "user" in found and (len(found) > 1 or "user" in fields.own or number == 1)
            if (has_text or has_user) and not is_a_row and (score, -number) > (most, -best.line if best else 0):
                best, most = Header(number, delimiter, names), score
            filled_above = filled
    return best


def table_rows(
    lines: Iterable[str], header: Header, fields: Fields, roles: Roles, trust_quotes: bool
) -> Iterator[tuple[int, dict[str, str] | InputError | LeftOut]]:
    """Each row that is not empty, or what is wrong with it, with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    source, names = iter(lines), header.names
    for number, line in enumerate(islice(source, header.line - 1), 1):
        if line.strip(f"{header.delimiter} \n"):
            yield number, LeftOut("lines above the header")
    next(source)
    role = fields.layout(tuple(names)).names.get("role")
    rows = _Splitter(source, header, None if role is None else names.index(role), roles, trust_quotes)
    number = header.line + 1
    while True:
        try:
            if (cells := rows.next()) is None:
                return
            check_text(whole := "".join(cells))
            if "".join(cells[len(names) :]).strip():
                raise InputError(f"{len(cells)} cells under {len(names)} columns; quote text with a delimiter")
        except InputError as error:
            yield number, error
        else:
            if cells and cells[0].strip("\ufeff ") == names[0] and [cell.strip() for cell in cells[1:]] == names[1:]:
                yield number, LeftOut("repeated headers")  # Joined files have them.
            elif whole.strip():
                yield number, dict(zip(names, cells + [""] * (len(names) - len(cells)), strict=False))
        number += len(rows.taken)


class _Splitter:
    """A stray quotation mark would swallow the rows after it. They are put back, and only its own line is in doubt."""

    def __init__(
        self, lines: Iterator[str], header: Header, role_index: int | None, roles: Roles, trust_quotes: bool
    ) -> None:
        self._trust_quotes = trust_quotes
        self._lines, self._header, self._role_index, self._roles = lines, header, role_index, roles
        self._put_back: deque[str] = deque()
        # The lines of the last row.
        self.taken: list[str] = []
        self._size = 0
        self._reader = self._new_reader()

    def _new_reader(self) -> Iterator[list[str]]:
        return csv.reader(self._take(), delimiter=self._header.delimiter, skipinitialspace=True, strict=True)

    def _take(self) -> Iterator[str]:
        while (line := self._put_back.popleft() if self._put_back else next(self._lines, None)) is not None:
            self.taken.append(line)
            self._size += len(line)
            if self._size > MAX_RECORD_BYTES or len(self.taken) > MAX_MESSAGES:
                raise LimitError(
                    f"the row is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES) or {MAX_MESSAGES:,} lines "
                    "(MAX_MESSAGES), or its quotation mark is never closed"
                )
            yield line

    def next(self) -> list[str] | None:
        self.taken, self._size = [], 0
        problem: InputError
        try:
            cells = next(self._reader, None)
            if len(self.taken) < 2 or not self._swallowed_rows():
                return cells
            problem = _stray_quote(
                "a quotation mark opens a cell that runs over the next rows; if they are its lines, give --format csv"
            )
        except csv.Error as error:
            problem = _stray_quote(str(error))
        except LimitError as error:
            problem = error
        self._put_back.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]
        self._reader = self._new_reader()
        if self._header.delimiter == "\t" and self._is_a_row(
            self.taken[0]
        ):  # Most programs that write TSV quote nothing.
            return self.taken[0].rstrip("\n").split("\t")
        raise problem

    def _swallowed_rows(self) -> bool:
        can_tell = self._role_index is not None or len(self._header.names) > 1
        return (
            can_tell
            and not self._trust_quotes
            and all(self._is_a_row(line) for line in self.taken if not line.isspace())
        )

    def _is_a_row(self, line: str) -> bool:
        cells, width = line.split(self._header.delimiter), len(self._header.names)
        if self._role_index is None and self._header.delimiter != "\t":
            # In prose a space follows a comma, or it parts thousands. Only a program doubles its quotation marks.
            parting = re.findall(rf"{re.escape(self._header.delimiter)}(?! |(?<=\d,)\d{{3}}\b(?![-/]))", line)
            return len(parting) == width - 1 and '""' not in line
        fits = len(cells) == width if self._header.delimiter == "\t" else len(cells) >= width
        return fits and (self._role_index is None or cells[self._role_index] in self._roles)


def _stray_quote(cause: str) -> InputError:
    return InputError(f"not valid CSV ({cause}); a cell with a quote in it is quoted, with that doubled")
