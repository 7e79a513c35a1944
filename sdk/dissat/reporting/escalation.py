"""What users say next when a complaint goes unaddressed (See & Manning, section 5.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dissat.labelling.label_set import key_of
from dissat.labelling.labeller import THRESHOLD
from dissat.reporting.causes import QUOTED_LETTERS
from dissat.reporting.rates import Cases, Rate, rate, type_rates
from dissat.reporting.study import Flags, Rows, Study, rows_by
from dissat.reporting.transcripts import shortened
from dissat.reporting.triggers import Trigger
from dissat.reporting.verdicts import DISSATISFIED

_SAYINGS = 8


@dataclass(frozen=True)
class Saying:
    text: str
    count: int
    examples: Cases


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
    # The share of the replies to a complaint that left it unaddressed.
    ignored: Rate
    # The commonest further complaints after an unaddressed one.
    said_next: list[Saying]


def escalation(study: Study, stock_replies: Sequence[Trigger]) -> Escalation:
    replies = ~study.is_user & (study.turn > 0) & np.roll(study.judged, 1)
    complained, failed = np.roll(study.dissatisfied, 1), _failed(study, stock_replies)
    chosen = (~complained, complained & ~failed, complained & failed)
    calm, addressed, unaddressed = (_sequel(study, np.flatnonzero(replies & kind)) for kind in chosen)
    after = unaddressed.types[DISSATISFIED].examples
    said = rows_by((hash(key_of(study.text(row))) for row in after.counted), after.counted.tolist())
    sayings = [
        Saying(shortened(study.text(rows[0]), QUOTED_LETTERS), len(rows), Cases(rows, after.among))
        for rows in sorted(said.values(), key=len, reverse=True)[:_SAYINGS]
    ]
    to_complaints = np.flatnonzero(replies & complained)
    return Escalation(calm, addressed, unaddressed, rate(study, to_complaints, failed[to_complaints]), sayings)


def _failed(study: Study, stock_replies: Sequence[Trigger]) -> Flags:
    """Whether each reply would leave a complaint unaddressed. Where people have annotated it, they decide."""
    stock = np.zeros_like(study.is_user)
    for trigger in stock_replies:
        rows = trigger.dissatisfied.examples.among - 1
        # A line that contented users get too was not written for the complaint.
        stock[rows] = (~study.dissatisfied[rows - 1] | (study.turn[rows] == 0)).mean() >= 0.5
    annotated = study.examined & (study.problem_source == "annotations")
    by_model = (study.faulty | (study.level >= THRESHOLD) | (stock & ~study.acknowledges)) & ~study.says_hand_over
    return np.where(annotated, study.faulty, study.stuck | by_model)


def _sequel(study: Study, replies: Rows) -> Sequel:
    followed = study.followed[replies]
    return Sequel(type_rates(study, replies[followed] + 1), rate(study, replies, ~followed))
