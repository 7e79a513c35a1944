"""`Watch`: the risk of a reply that is still being streamed."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from dissat.errors import InputError
from dissat.reading.deltas import read_delta
from dissat.scoring.sentences import sentence_ends
from dissat.speech import spoken

_Found = TypeVar("_Found")
# A sentence's end may span chunks: a mark, then some closing quotes.
_LOOK_BACK = 5


class Watch(Generic[_Found]):
    """One streamed reply. `DissatScorer.watch()` makes it; use it from one thread at a time."""

    def __init__(self, judge: Callable[[str, bool], _Found]) -> None:
        self._judge, self._text, self._judged, self._closed = judge, "", 0, False

    def feed(self, chunk: Any) -> _Found | None:
        """Add text, or a client's delta chunk.

        Returns:
            A `RankedReply` of the sentences so far if the chunk ended one, and otherwise `None`.

        Raises:
            InputError: The chunk is of no known form, or the watch is closed.
        """
        if self._closed:
            raise InputError("this watch is closed; call scorer.watch() for the next reply")
        start = max(self._judged, len(self._text) - _LOOK_BACK)
        self._text += read_delta(chunk)
        end = max(sentence_ends(self._text, start), default=0)
        if not any(map(str.isalnum, self._text[self._judged : end])):
            return None
        self._judged = end
        return self._judge(self._text[:end], False) if spoken(self._text[:end]).strip() else None

    def close(self) -> _Found:
        """The `RankedReply` of the whole text, as `rank()` gives it."""
        self._closed = True
        return self._judge(self._text, True)
