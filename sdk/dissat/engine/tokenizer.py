"""Text to token ids, on tokenizers 0.22 and 1.x alike."""

import json
from functools import cached_property
from typing import Any, NamedTuple

import tokenizers

from dissat.normalising import clipped, normalise

# Text is cut to this many characters per allowed token before any other work is done on it.
CHARACTERS_PER_TOKEN = 10


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    truncated: bool


def compiled(definition: str) -> Any:
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


class Tokenizer:
    """Takes a `tokenizer.json` without added tokens, so that `[SEP]` in a message is ordinary text."""

    def __init__(self, definition: str) -> None:
        self._tokenizer = compiled(definition)
        self._definition = definition

    @cached_property
    def pieces(self) -> dict[int, str]:
        """The text of each token."""
        return {number: piece for piece, number in json.loads(self._definition)["model"]["vocab"].items()}

    def encode(self, text: str, limit: int) -> Tokens:
        """At most `limit` tokens: of a longer text, its opening and its end."""
        text = text.strip()
        kept = clipped(text, limit * CHARACTERS_PER_TOKEN // 2)
        cut, text = len(kept) < len(text), normalise(kept)
        ids = self._tokenizer.encode(text).ids
        if len(ids) > limit:
            return Tokens((*ids[: limit - limit // 2], *ids[len(ids) - limit // 2 :]), True)
        return Tokens(tuple(ids), cut)
