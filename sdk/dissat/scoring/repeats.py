"""Repeats of what the bot said before the model's window begins, found by their words."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from dissat.normalising import clipped

if TYPE_CHECKING:  # It would load the tokenizer, and slow `import dissat`.
    from dissat.scoring.runs import RawRisk

# How many turns back it looks, and how much of each end of a turn it reads.
REACH = 200
_CHARACTERS = 300
_WORD = re.compile(r"\w+")
# "Done" and "You are welcome" may well be said again.
_FEWEST_PAIRS = 3
# The share of a reply's word pairs that one earlier turn holds: from no repeat to a certain one.
_NEW, _SAME = 0.4, 0.9
_SUREST = 0.95
# An old repeat annoys less than a fresh one.
_RISK = 0.6

_Pair = tuple[str, str]


def _pairs(text: str) -> set[_Pair]:
    return set(pairwise(_WORD.findall(clipped(text, _CHARACTERS).casefold())))


# A running conversation brings its turns again with every call.
_kept_pairs = lru_cache(REACH // 2)(_pairs)


class EarlierReplies:
    def __init__(self, bot_turns: Iterable[str]) -> None:
        self._turns = [_kept_pairs(clipped(text, _CHARACTERS)) for text in set(bot_turns)]

    def weighed(self, verdict: "RawRisk", reply: str) -> "RawRisk":
        """A model that names no problems keeps its own risks."""
        if not self._turns or verdict.problems is None or len(pairs := _pairs(reply)) < _FEWEST_PAIRS:
            return verdict
        shared = max(len(pairs & turn) for turn in self._turns) / len(pairs)
        repeat = _SUREST * min(1.0, (shared - _NEW) / (_SAME - _NEW))
        if repeat <= 0:
            return verdict
        problems = verdict.problems | {"repetitive": max(repeat, verdict.problems["repetitive"])}
        return verdict._replace(risk=verdict.risk + (1 - verdict.risk) * _RISK * repeat, problems=problems)
