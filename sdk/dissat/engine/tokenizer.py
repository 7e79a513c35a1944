"""Text to token ids, on tokenizers 0.22 and 1.x alike."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import tokenizers

from dissat.normalising import clipped, normalise

# Text is cut to this many characters per allowed token before any other work is done on it.
CHARACTERS_PER_TOKEN = 10
_WORD = re.compile(r"[^\W\d_]+")
_LAST_LATIN = "\u024f"
# Jargon, code and addresses fall into scraps too, but rarely come without one of these.
_ENGLISH = {"the", "i", "you", "your", "and", "or", "of", "for", "to", "is", "are", "it", "my", "not", "with", "that"}


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    truncated: bool
    readable: bool


def compiled(definition: str) -> Any:
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class Tokenizer:
    """Takes a `tokenizer.json` without added tokens, so that `[SEP]` in a message is ordinary text."""

    def __init__(self, definition: str, unknown_id: int | None = None) -> None:
        self._tokenizer = compiled(definition)
        self._unknown_id = unknown_id

    def encode(self, text: str, limit: int) -> Tokens:
        """At most `limit` tokens: of a longer text, its opening and its end."""
        text = text.strip()
        kept = clipped(text, limit * CHARACTERS_PER_TOKEN // 2)
        cut, text = len(kept) < len(text), normalise(kept)
        ids = self._tokenizer.encode(text).ids
        readable = self._readable(text, ids)
        if len(ids) > limit:
            return Tokens((*ids[: limit - limit // 2], *ids[len(ids) - limit // 2 :]), True, readable)
        return Tokens(tuple(ids), cut, readable)

    def _readable(self, text: str, ids: Sequence[int]) -> bool:
        """False when the vocabulary lacks the text's words, and so drops them or spells them in scraps."""
        if 2 * ids.count(self._unknown_id) > len(ids):
            return False
        if len(ids) < 1.3 * (text.count(" ") + 1):
            return True
        words = _WORD.findall(text)
        letters = "".join(words)
        pieces = len(ids) - (len(text) - text.count(" ") - len(letters))
        if 2 * sum(letter > _LAST_LATIN for letter in letters) > len(letters):
            return pieces < 0.7 * len(letters)
        return len(words) < 8 or pieces < 1.3 * len(words) or not _ENGLISH.isdisjoint(words)
