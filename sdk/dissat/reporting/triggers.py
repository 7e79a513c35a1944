"""The bot's questions and replies that come before dissatisfaction (See & Manning, Figure 5)."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dissat.reporting.near_duplicates import grouped
from dissat.reporting.rates import Rate, rate
from dissat.reporting.study import DISSATISFIED, Study

_SHOWN = 12
_FEWEST_CONVERSATIONS = 3
_FEWEST_COMPLAINTS = 2
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


@dataclass(frozen=True)
class Trigger:
    """`text` is the commonest of the group's `wordings`, and `commonest_type` that of the complaints."""

    text: str
    wordings: int
    dissatisfied: Rate
    commonest_type: str | None


def questions(study: Study) -> list[Trigger]:
    """A reply counts under its last question."""
    sentences = {row: _SENTENCE_END.split(study.text(row)) for row in study.answered.tolist()}
    asked = {row: [s.strip() for s in said if s.rstrip().endswith("?")] for row, said in sentences.items()}
    return _ranked(study, {row: found[-1] for row, found in asked.items() if found})


def replies(study: Study) -> list[Trigger]:
    return _ranked(study, {row: study.text(row) for row in study.answered.tolist()})


def _ranked(study: Study, lines: Mapping[int, str]) -> list[Trigger]:
    """By the interval's lower end, so that a line needs both a high rate and many cases."""
    leader, groups = grouped(Counter(lines.values())), defaultdict(list)
    for row, line in lines.items():
        groups[leader[line]].append(row)
    found = []
    for text, rows in groups.items():
        answers = np.array(rows) + 1
        complaints = answers[study.dissatisfied[answers]]
        if len(complaints) >= _FEWEST_COMPLAINTS and len({*study.conversation[answers]}) >= _FEWEST_CONVERSATIONS:
            counts = {name: shown[complaints].sum() for name, shown in study.types.items() if name != DISSATISFIED}
            commonest = max(counts, key=counts.__getitem__) if any(counts.values()) else None
            wordings = len({lines[row] for row in rows})
            found.append(Trigger(text, wordings, rate(study, answers, study.dissatisfied[answers]), commonest))
    return sorted(found, key=lambda trigger: -(trigger.dissatisfied.low or 0))[:_SHOWN]
