"""The records of a JSON document, one at a time, so that a large export need not fit in memory."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from dissat.errors import InputError, LimitError
from dissat.limits import MAX_RECORD_BYTES
from dissat.reading.records import check_text

_SPACE = re.compile(r"\s*")
_WRAPPED_LIST = re.compile(r'\{\s*"(?:conversations|dialogues|chats|sessions|data|logs|items|results)"\s*:\s*(?=\[)')
_READ = 1 << 18
_DECODER = json.JSONDecoder()


class JsonStream:
    """Iterates over a top-level list's items, or over values that follow one another."""

    def __init__(self, head: str, file: IO[str]) -> None:
        self._text, self._at, self._file = head, 0, file
        # How far it has read, and where the last record began.
        self.line = self.began = 1

    def __iter__(self) -> Iterator[Any]:
        while opening := self._next_character():
            # An object that only wraps a long list is too large to be one record.
            wrapper = _WRAPPED_LIST.match(self._text, self._at)
            if wrapper and self._fill(MAX_RECORD_BYTES):
                self._advance(len(wrapper.group()))
                yield from self._items()
                if self._next_character() != "}":
                    raise LimitError(f"the record is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)")
                self._advance(1)
            elif opening == "[":
                yield from self._items()
            else:
                yield self._value()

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
        self._fill(_READ)
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                held = len(self._text) - self._at
                cut_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 10
                if cut_short and held > MAX_RECORD_BYTES:
                    raise LimitError(f"the record is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)") from None
                before = error.pos - self._at
                if cut_short and (self._fill(2 * held + 1) or len(self._text) - self._at > held):
                    continue
                self._advance(before)
                raise InputError(f"not valid JSON: {error.msg}") from None
            except (ValueError, RecursionError) as error:
                raise LimitError(f"the record is too large or nested too deeply (MAX_NESTING): {error}") from None
            check_text(self._text[self._at : end])
            self.began = self.line
            self._advance(end - self._at)
            return value
