"""The bot's questions and replies that come before dissatisfaction (See & Manning, Figure 5)."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dissat.reporting.near_duplicates import NearDuplicates
from dissat.reporting.rates import Rate, commonest_type, complaints
from dissat.reporting.study import Rows, Study, rows_by

FEWEST_COMPLAINTS = 2

_SHOWN = 12
_FEWEST_CONVERSATIONS = 3
# Groups are made from so many lines that drew a complaint, and as many that did not. All are then counted.
_SAMPLE = 2000
_REACH = 200
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


@dataclass(frozen=True)
class Trigger:
    """`text` is the commonest of the group's `wordings`. `of_that_type` counts the complaints of `commonest_type`."""

    text: str
    wordings: int
    dissatisfied: Rate
    commonest_type: str | None
    of_that_type: Rate | None


def questions(study: Study) -> list[Trigger]:
    """A reply counts under its last question."""
    return _triggers(study, last_question)


def replies(study: Study) -> list[Trigger]:
    return _triggers(study, lambda text: text)


def last_question(reply: str) -> str:
    sentences = _SENTENCE_END.split(reply[-10 * _REACH :]) if "?" in reply else []
    return next((s.strip() for s in reversed(sentences) if s.rstrip().endswith("?")), "")


def leading(found: list[Trigger]) -> list[Trigger]:
    """Chosen by the interval's lower end, so that a line needs both a high rate and many cases; ordered by rate."""
    chosen = sorted(found, key=lambda trigger: -(trigger.dissatisfied.low or 0))[:_SHOWN]
    return sorted(chosen, key=lambda trigger: -(trigger.dissatisfied.rate or 0))


def spread(rows: Rows, most: int) -> Rows:
    """No more than `most` of them, from all over the logs."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _triggers(study: Study, part: Callable[[str], str]) -> list[Trigger]:
    def line(row: int) -> str:
        text = part(study.text(row))
        return text if len(text) <= 2 * _REACH else f"{text[:_REACH]} \u2026 {text[-_REACH:]}"

    rows = study.answered
    if not (drew := study.dissatisfied[rows + 1]).any():
        return []
    sample = np.union1d(spread(rows[drew], _SAMPLE), spread(rows[~drew], _SAMPLE))
    groups = NearDuplicates(Counter(filter(None, map(line, sample.tolist()))))
    leaders, wordings = [], np.zeros(len(study.turn), np.int64)
    for row in rows.tolist():
        wordings[row] = hash(text := line(row))
        leaders.append(groups.leader(text) if text else None)
    found = []
    for text, own in rows_by(leaders, rows.tolist()).items():
        bad = own[study.dissatisfied[own + 1]] + 1
        if len(bad) >= FEWEST_COMPLAINTS and len({*study.conversation[own]}) >= _FEWEST_CONVERSATIONS:
            commonest = commonest_type(study, bad) or (None, None)
            found.append(Trigger(text, len({*wordings[own]}), complaints(study, own + 1), *commonest))
    return found
