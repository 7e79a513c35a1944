"""The records of a JSON document, one at a time, so that a large export need not fit in memory."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from dissat.errors import InputError, LimitError
from dissat.limits import MAX_RECORD_BYTES
from dissat.reading.records import check_values, has_too_many_values
from dissat.reading.text_files import check_text

_SPACE = re.compile(r"\s*")
WRAPPERS = (
    "conversations", "dialogues", "chats", "sessions", "data", "logs", "items", "results", "records", "rows",
    "tickets", "traces", "observations", "runs", "spans",
)  # fmt: skip

# The list may follow a few plain values, such as the date of the export.
_WRAPPED_LIST = re.compile(
    rf'\{{\s*(?:"\w+"\s*:\s*(?:"[^"\\]*"|[\w.+-]+)\s*,\s*){{0,20}}"(?:{"|".join(WRAPPERS)})"\s*:\s*(?=\[)'
)
_READ = 1 << 18
_DECODER = json.JSONDecoder()


class JsonStream:
    """Iterates over a top-level list's items, or over values that follow one another."""

    def __init__(self, head: str, file: IO[str]) -> None:
        self._text, self._at, self._file = head, 0, file
        # How far it has read, and where the last record began.
        self.line = self.began = 1
        # The last record's length.
        self.size = 0
        self._window = min(_READ, MAX_RECORD_BYTES)

    def __iter__(self) -> Iterator[Any]:
        while opening := self._next_character():
            if opening == "[":
                yield from self._items()
                continue
            try:
                record = self._value()
            except LimitError:
                # An object that only wraps a long list is too large to be one record.
                if not (wrapper := _WRAPPED_LIST.match(self._text, self._at)):
                    raise
                self._advance(len(wrapper.group()))
                self._window = min(_READ, MAX_RECORD_BYTES)
                yield from self._items()
                self._pass_the_rest()
            else:
                yield record

    def _pass_the_rest(self) -> None:
        """Of a wrapper, such as a count or the link to the next page."""
        while (following := self._next_character()) in (",", ":"):
            self._advance(1)
            self._next_character()
            if isinstance(value := self._value(), list) and value:
                raise LimitError(
                    f"the record has several lists, and is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)"
                )
        if following != "}":
            raise InputError(f"not valid JSON: expected }}, found {following or 'the end'}")
        self._advance(1)

    def _items(self) -> Iterator[Any]:
        self._advance(1)
        while self._next_character() != "]":
            yield self._value()
            if (following := self._next_character()) not in (",", "]"):
                raise InputError(f"not valid JSON: expected a comma or ], found {following or 'the end'}")
            self._advance(following == ",")
        self._advance(1)

    def _fill(self, size: int) -> bool:
        """Hold `size` characters from here on. False if the file ends first."""
        if len(self._text) - self._at < size:
            self._text, self._at = self._text[self._at :], 0
            self._text += self._file.read(max(size - len(self._text), _READ))
        return len(self._text) - self._at >= size

    def _advance(self, count: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + count)
        self._at += count

    def _next_character(self) -> str:
        while self._fill(1) and self._text[self._at].isspace():
            space = _SPACE.match(self._text, self._at)
            self._advance(len(space.group()) if space else 0)
        return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        """The parser sees a window that grows until it holds the value, so that the limits apply before it runs."""
        while True:
            more_follows = self._fill(self._window + 1)
            window = self._text[self._at : self._at + self._window]
            if has_too_many_values(window):
                window, more_follows = _within_the_limit(window), True
            try:
                value, end = _DECODER.raw_decode(window)
            except json.JSONDecodeError as error:
                if not (more_follows and (error.msg.startswith("Unterminated") or len(window) - error.pos < 10)):
                    self._advance(error.pos)
                    raise InputError(f"not valid JSON: {error.msg}") from None
            except (ValueError, RecursionError) as error:
                raise LimitError(f"the record is too large or nested too deeply (MAX_NESTING): {error}") from None
            else:
                if len(window) - end > 2 or not more_follows or not isinstance(value, int | float):  # Or it is cut.
                    check_text(window[:end])
                    self.began, self._window = self.line, min(2 * end + _READ // 256, MAX_RECORD_BYTES + 1)
                    self.size = end
                    self._advance(end)
                    return value
            tried, self._window = self._text[self._at : self._at + self._window], 4 * self._window + 1
            self._window = min(self._window, MAX_RECORD_BYTES + 1)
            check_values(tried)
            if len(tried) > MAX_RECORD_BYTES:
                raise LimitError(f"the record is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)")


def _within_the_limit(window: str) -> str:
    """The values past the limit may belong to the records that follow."""
    while has_too_many_values(window):
        window = window[: len(window) * 7 // 8]
    return window
