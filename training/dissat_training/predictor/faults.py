"""Targets for the problems: from the name of a bad reply's fault, or from a turn's labels."""

import math
from collections.abc import Iterable

from dissat.scoring.problems import BOT_ERRORS, PROBLEMS

# For each of PROBLEMS: 1, 0, or NaN for unknown.
Targets = tuple[float, ...]

_KINDS = {name: name for name in BOT_ERRORS} | {"repeats_suggestion": "repetitive", "rude": "insulting"}
_KINDS |= dict.fromkeys(("word_match", "other_question", "ignores_correction", "ignores_constraint"), "ignore")
# These shade into one another, so a reply that was written to have one may well have the rest.
_VAGUE = ("unclear", "hallucination", "ignore", "logical_error")
_LETTERS = dict(zip(PROBLEMS, "rqchilnu", strict=True))

CLEAN: Targets = (0.0,) * len(PROBLEMS)


def of_kind(kind: str) -> Targets:
    if kind not in _KINDS:
        return (math.nan,) * len(PROBLEMS)
    return tuple(1.0 if name == _KINDS[kind] else math.nan if name in _VAGUE else 0.0 for name in PROBLEMS)


def of_turns(bot_turns: Iterable[int], codes: str) -> dict[int, Targets]:
    """`codes` has a word per bot turn: the letters of its problems, or a dash."""
    pairs = zip(bot_turns, codes.split(), strict=False)
    return {i: tuple(float(letter in code) for letter in _LETTERS.values()) for i, code in pairs}
