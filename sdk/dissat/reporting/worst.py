"""The conversations that went worst, as the monitor follows them."""

import logging
from dataclasses import dataclass

import numpy as np

from dissat.conversation import Conversation
from dissat.errors import InputError
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.monitoring.readings import Reading
from dissat.reporting.causes import FailedExchange, exchange
from dissat.reporting.rates import Cases, Rate, complaints
from dissat.reporting.study import Rows, Study

_log = logging.getLogger(__name__)
_SHOWN = 12
# The monitor reads a turn at a time, so it reads only those with the most complaints.
_READ = 36
# A label on the border is too little to blame a reply on, where a clear complaint follows.
_CLEAR = 0.6


@dataclass(frozen=True)
class Worst:
    """`satisfaction` is 1 - `p_dissatisfied` after each turn, and `broke_down_at` an index in it.

    `examples` holds the turn where it broke down, and `example` the first clear complaint.
    """

    complaints: int
    satisfaction: list[float]
    broke_down_at: int
    examples: Cases
    dissatisfied: Rate
    example: FailedExchange


def worst(study: Study, monitor: SatisfactionMonitor) -> list[Worst]:
    """Only a conversation with a complaint can be among them."""
    # By the square root, neither a long conversation nor a very short one leads for its length alone.
    trouble = np.bincount(study.conversation, study.dissatisfied) / np.sqrt(np.diff(study.starts))
    found = []
    for n in (n for n in np.argsort(-trouble, kind="stable")[:_READ] if trouble[n]):
        rows = np.arange(study.starts[n], study.starts[n + 1])
        curve = [round(1 - reading.p_dissatisfied, 3) for reading in _readings(monitor, study.transcript(rows[0]))]
        own = complaints(study, rows)
        first = int(own.examples.counted[np.argmax(study.level[own.examples.counted] >= _CLEAR)])
        at = _first_failure(study, rows[rows < first])
        found.append(Worst(own.count, curve, at, Cases(rows[at : at + 1], rows), own, exchange(study, first)))
    return sorted(found, key=_gloom, reverse=True)[:_SHOWN]


def _first_failure(study: Study, before: Rows) -> int:
    """The reply that drew the complaint, unless an earlier one plainly failed. 0 if the user began with it."""
    failed = study.stuck[before] | (study.faulty[before] & (study.problem_source == "annotations"))
    return int(failed.argmax()) if failed.any() else max(0, len(before) - 1)


def _gloom(found: Worst) -> float:
    return float(sum(1 - level for level in found.satisfaction) / len(found.satisfaction) ** 0.5)


def _readings(monitor: SatisfactionMonitor, conversation: Conversation) -> tuple[Reading, ...]:
    """One odd latency or confidence is no reason to lose a whole report."""
    try:
        return monitor.assess(conversation).turns
    except InputError as error:
        _log.warning("%s; this conversation's curve is from its words alone", error)
        return monitor.assess(conversation.before(len(conversation.turns))).turns
