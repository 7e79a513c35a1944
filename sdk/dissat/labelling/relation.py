"""How an utterance relates to the turns before it, in numbers. Training and inference share this."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.common_words import ENGLISH
from dissat.labelling.context import TURNS_READ, Before
from dissat.labelling.own_words import CODE, ERROR, own_words
from dissat.normalising import clipped

_WORD = re.compile(r"[^\W_]+(?:'\w+)?")
_STEM = 6
_SMALL_WORDS = ENGLISH.union("a an i in is on to at as by do for me so we no am was will also".split())  # noqa: SIM905
_OPENING = 240
_FAILED = re.compile(
    r"\b(?:can'?t|cannot|couldn'?t|could not|unable|not able|not sure|(?:don'?t|do not|didn'?t) (?:know|have|understand"
    r"|catch|get|see)|as an ai|language model|went wrong|unfortunately|no results|not (?:available|responding))\b"
)
_APOLOGY = re.compile(r"\b(?:sorry|apolog\w+|my mistake|you(?:'re| are) (?:\w+ )?(?:right|correct))\b")
_ASKS_FOR = re.compile(r"\b(?:provide|paste|share|send me|show me|clarify|specify|tell me)\b")


class _Words(NamedTuple):
    all: frozenset[str]
    content: frozenset[str]
    pairs: frozenset[tuple[str, str]]
    numbers: frozenset[str]
    length: int


@lru_cache(64)
def _words(text: str) -> _Words:
    words = _WORD.findall(clipped(text, 1000).lower())
    distinct = frozenset(words)
    content = frozenset(word.removesuffix("s")[:_STEM] for word in distinct - _SMALL_WORDS)
    return _Words(distinct, content, frozenset(pairwise(words)), frozenset(filter(str.isdigit, distinct)), len(words))


def _shared(new: frozenset[object], old: frozenset[object]) -> list[float]:
    """The share of each that the other has."""
    both = len(new & old)
    return [both / max(1, len(new)), both / max(1, len(old))]


def _overlap(new: _Words, old: _Words) -> list[float]:
    return [*_shared(new.all, old.all), *_shared(new.content, old.content), *_shared(new.pairs, old.pairs)]


def _size(count: int) -> float:
    return math.log1p(count) / 4


def features(text: str, before: Before, subjects: Sequence[NDArray[np.float32]]) -> list[float]:
    """`subjects` are the unit vectors of what the utterance, the request and the reply are about."""
    earlier_request, earlier_reply, request, reply = ("",) * (TURNS_READ - len(before)) + before
    new, asked, answered, earlier = _words(text), _words(request), _words(reply), _words(earlier_request)
    said, lowered = own_words(text), reply.lower().replace("\u2019", "'")
    own, of_request, of_reply = subjects
    return [
        float(own @ of_request),
        float(own @ of_reply),
        float(of_request @ of_reply),
        *_overlap(new, asked),
        *_overlap(new, answered),
        *_shared(new.content, earlier.content),
        *_shared(asked.content, earlier.content),
        *_shared(asked.content, answered.content),
        *_shared(answered.pairs, _words(earlier_reply).pairs),
        # What the user asked for, the reply left out, and the user now says again.
        _size(len(new.content & asked.content - answered.content)),
        # A request made again with one value changed is a new request.
        _size(len(new.content - asked.content)),
        _size(len(asked.content - new.content)),
        _size(len(new.content - asked.content - answered.content)),
        bool(new.numbers - asked.numbers),
        bool(new.numbers & asked.numbers),
        new.all == asked.all,
        *(_size(words.length) for words in (new, asked, answered)),
        bool(request),
        bool(earlier_request),
        "?" in said,
        "?" in request,
        CODE in said,
        ERROR in said,
        ERROR in own_words(request),
        "```" in reply,
        "?" in reply[-60:],
        reply.rstrip()[-1:].isalnum(),
        bool(_FAILED.search(lowered, 0, _OPENING)),
        bool(_APOLOGY.search(lowered, 0, _OPENING)),
        bool(_ASKS_FOR.search(lowered[-_OPENING:])),
    ]


FEATURES = len(features("", ("",), [np.zeros(1, np.float32)] * 3))
