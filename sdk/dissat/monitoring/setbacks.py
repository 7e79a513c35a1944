"""Signs in the latest turns that a conversation is stuck: going round in circles, refusals, and failing tools."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.monitoring.attempts import Attempt
from dissat.monitoring.events import Event

# A turn, and the eight before it.
WINDOW = 9
# Each feature, with the signal that it is reported under.
SETBACKS = {
    **dict.fromkeys(("user_repeat", "user_repeats", "bot_repeat", "bot_repeats", "question_repeats"), "circles"),
    "repeats_after_refusal": "circles",
    **dict.fromkeys(("refusal", "refusals", "apology", "apologies"), "bot_could_not"),
    **dict.fromkeys(("failed_calls", "failures_in_a_row", "same_failures_in_a_row"), "tools"),
}

_WORD = re.compile(r"[^\W_]+")
_STEM = 5
_OPENING = 200
# From this share of words in common, two turns say the same.
_SAME = 0.6
_REFUSAL = re.compile(
    r"\b(?:(?:i|we)(?: \w+)? (?:can'?t|cannot|can not|couldn'?t|could not|(?:don'?t|do not|didn'?t|did not) (?:\w+ )?"
    r"(?:know|have|understand|catch|get|see|find))|unable|(?:not|n't) (?:able|available|possible|sure|responding|found)"
    r"|unavailable|unsuccessful|failed|went wrong|unfortunately|i'?m afraid|there (?:is|are|were|was) no(?:t|ne|thing)?"
    r"|there (?:is|are)n'?t|no (?:\w+ ){0,2}(?:results?|match\w*|available|found)|having trouble)\b"
)
_APOLOGY = re.compile(
    r"\b(?:sorry(?! to hear| for your)|apolog\w+|my mistake|you(?:'re| are) (?:\w+ )?(?:right|correct))\b"
)


class _Wording(NamedTuple):
    stems: frozenset[str]
    refuses: bool
    apologises: bool
    asks: bool


@lru_cache(4 * WINDOW)
def _wording(text: str) -> _Wording:
    lowered = text.lower().replace("\u2019", "'")
    words, opening = _WORD.findall(lowered), lowered[:_OPENING]
    stems = frozenset(word[:_STEM] for word in words if len(word) > 3 or word.isdigit()) or frozenset(words)
    return _Wording(stems, bool(_REFUSAL.search(opening)), bool(_APOLOGY.search(opening)), "?" in lowered[-_OPENING:])


def _likeness(first: _Wording, second: _Wording) -> float:
    return 2 * len(first.stems & second.stems) / max(1, len(first.stems) + len(second.stems))


def setbacks(window: Sequence[Event]) -> dict[str, float]:
    """`SETBACKS` at the last of these turns. A singular name is of a side's latest turn, and a plural one a count."""
    window = window[-WINDOW:]
    said, replies = ([_wording(turn.text) for turn in window if turn.role == role] for role in ("user", "bot"))
    of_user, of_bot = ([_likeness(side[-1], earlier) for earlier in side[:-1]] for side in (said, replies))
    reply = replies[-1] if replies else _wording("")
    user_repeats, bot_repeats = (sum(share >= _SAME for share in side) for side in (of_user, of_bot))
    return {
        "user_repeat": max(of_user, default=0),
        "user_repeats": user_repeats,
        "bot_repeat": max(of_bot, default=0),
        "bot_repeats": bot_repeats,
        "question_repeats": bot_repeats if reply.asks else 0,
        "repeats_after_refusal": user_repeats if reply.refuses else 0,
        "refusal": reply.refuses,
        "refusals": sum(each.refuses for each in replies),
        "apology": reply.apologises,
        "apologies": sum(each.apologises for each in replies),
        **_failures(window),
    }


def _failures(window: Sequence[Event]) -> dict[str, float]:
    """A run of failures may span turns. It is over once a call works, or a whole exchange has passed without one."""

    def answered(turns: Sequence[Event]) -> list[Attempt]:
        return [attempt for turn in turns for attempt in turn.attempts if attempt.failed is not None]

    lately = answered(window[-2:])
    run = list(takewhile(lambda attempt: attempt.failed, reversed(answered(window)))) if lately else []
    return {
        "failed_calls": sum(bool(attempt.failed) for attempt in lately),
        "failures_in_a_row": len(run),
        "same_failures_in_a_row": max(map(run.count, run), default=0),
    }


def scaled_setbacks(window: Sequence[Event]) -> NDArray[np.float32]:
    found = setbacks(window)
    return np.log1p(np.array([found[name] for name in SETBACKS], np.float32))
