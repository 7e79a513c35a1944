"""Targets for the problems: from the name of a bad reply's fault, or from a turn's labels."""

import math
from collections.abc import Iterable

from dissat.scoring.problems import BOT_ERRORS, CONTRADICTS_CONTEXT, PAPER_PROBLEMS, PROBLEMS
from dissat_training.corpora import tool_cases

# For each of PROBLEMS: 1, 0, or NaN for unknown.
Targets = tuple[float, ...]

_KINDS = {name: name for name in BOT_ERRORS} | {"repeats_suggestion": "repetitive", "rude": "insulting"}
_KINDS |= dict.fromkeys(("word_match", "other_question", "ignores_correction", "ignores_constraint"), "ignore")
_KINDS |= dict.fromkeys(("wrong_task", "blocks_handover", tool_cases.OTHER_TASK), "ignore") | {"cut_off": "unclear"}
_KINDS |= {f"contradicts_{what}": CONTRADICTS_CONTEXT for what in ("context", "tool", "system", "conversation")}
_KINDS |= dict.fromkeys((tool_cases.CHANGED, tool_cases.MISPLACED, tool_cases.OUTCOME), CONTRADICTS_CONTEXT)
# These shade into one another, so a reply that was written to have one may well have the rest.
_VAGUE = ("unclear", "hallucination", "ignore", "logical_error", CONTRADICTS_CONTEXT)
_LETTERS = dict(zip(PAPER_PROBLEMS, "rqchilnu", strict=True))

CLEAN: Targets = (0.0,) * len(PROBLEMS)


def of_kind(kind: str) -> Targets:
    if kind not in _KINDS:
        return (math.nan,) * len(PROBLEMS)
    return tuple(1.0 if name == _KINDS[kind] else math.nan if name in _VAGUE else 0.0 for name in PROBLEMS)


def of_turns(bot_turns: Iterable[int], codes: str) -> dict[int, Targets]:
    """`codes` has a word per bot turn: the letters of its problems, or a dash."""
    pairs = zip(bot_turns, codes.split(), strict=False)
    # Nobody looked for contradictions, but a turn with no problem has none.
    return {
        i: (*(float(letter in code) for letter in _LETTERS.values()), 0.0 if code == "-" else math.nan)
        for i, code in pairs
    }
