"""What users say next when a complaint goes unaddressed (See & Manning, section 5.4)."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dissat.labelling.label_set import key_of
from dissat.labelling.labeller import THRESHOLD
from dissat.reporting.rates import Rate, rate, type_rates
from dissat.reporting.study import DISSATISFIED, Rows, Study

_SAYINGS = 8


@dataclass(frozen=True)
class Saying:
    text: str
    count: int
    examples: Rows


@dataclass(frozen=True)
class Sequel:
    """The user's next turn after some replies. `left` is the share of those replies that got none."""

    types: dict[str, Rate]
    left: Rate


@dataclass(frozen=True)
class Escalation:
    no_complaint: Sequel
    addressed: Sequel
    unaddressed: Sequel
    # The commonest further complaints after an unaddressed one.
    said_next: list[Saying]


def escalation(study: Study) -> Escalation:
    """A complaint is unaddressed if the reply has a bot error or, without an annotation, a high risk."""
    replies = ~study.is_user & (study.turn > 0)
    complained = np.roll(study.dissatisfied, 1)
    annotated = study.examined & (study.problem_source == "annotations")
    failed = study.faulty | (~annotated & (study.risk >= THRESHOLD))
    chosen = (~complained, complained & ~failed, complained & failed)
    calm, addressed, unaddressed = (_sequel(study, np.flatnonzero(replies & kind)) for kind in chosen)
    said = defaultdict(list)
    for row in unaddressed.types[DISSATISFIED].examples.tolist():
        said[key_of(study.text(row))].append(row)
    commonest = sorted(said.values(), key=len, reverse=True)[:_SAYINGS]
    sayings = [Saying(study.text(rows[0]), len(rows), np.array(rows)) for rows in commonest]
    return Escalation(calm, addressed, unaddressed, sayings)


def _sequel(study: Study, replies: Rows) -> Sequel:
    followed = study.followed[replies]
    return Sequel(type_rates(study, replies[followed] + 1), rate(study, replies, ~followed))
