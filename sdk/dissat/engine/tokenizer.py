"""Text to token ids, on tokenizers 0.22 and 1.x alike."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import tokenizers

from dissat.normalising import clipped, normalise
from dissat.threads import Lock

# Text is cut to this many characters per allowed token before any other work is done on it.
CHARACTERS_PER_TOKEN = 10
_WORDS_KEPT = 1 << 14
_LONGEST_KEPT = 60


class Tokens(NamedTuple):
    ids: tuple[int, ...]
    truncated: bool


def compiled(definition: str) -> Any:
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _ids(tokenizer: Any, text: str) -> tuple[int, ...]:
    return tuple(tokenizer.encode(text).ids)


class Tokenizer:
    """Takes a `tokenizer.json` without added tokens, so that `[SEP]` in a message is ordinary text."""

    def __init__(self, definition: str) -> None:
        self._tokenizer = compiled(definition)
        # The text of a token.
        self.piece: Callable[[int], str] = cache(self._tokenizer.id_to_token)
        # WordPiece splits each word by itself, and looking a word up is ten times as fast as splitting it again.
        self._by_words = '"BertPreTokenizer"' in definition
        self._word_ids = lru_cache(_WORDS_KEPT)(partial(_ids, self._tokenizer))

    def encode(self, text: str, limit: int) -> Tokens:
        """At most `limit` tokens: of a longer text, its opening and its end."""
        text = text.strip()
        kept = clipped(text, limit * CHARACTERS_PER_TOKEN // 2)
        cut, text = len(kept) < len(text), normalise(kept)
        words = text.split(" ")
        if self._by_words and max(map(len, words)) <= _LONGEST_KEPT:
            ids = tuple(chain.from_iterable(map(self._word_ids, words)))
        else:
            ids = _ids(self._tokenizer, text)
        if len(ids) > limit:
            return Tokens((*ids[: limit - limit // 2], *ids[len(ids) - limit // 2 :]), True)
        return Tokens(ids, cut)


_in_use: WeakValueDictionary[str, Tokenizer] = WeakValueDictionary()
_loading = Lock()


def shared_tokenizer(definition: str) -> Tokenizer:
    """The shipped models have one vocabulary, which takes 10 MB to hold."""
    with _loading:
        if (tokenizer := _in_use.get(definition)) is None:
            tokenizer = _in_use[definition] = Tokenizer(definition)
    return tokenizer
