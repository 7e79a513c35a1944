"""The conversations that went worst, as the monitor follows them."""

import logging
from dataclasses import dataclass

import numpy as np

from dissat.conversation import Conversation
from dissat.errors import InputError
from dissat.labelling.labeller import THRESHOLD
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.monitoring.readings import Reading
from dissat.reporting.study import Rows, Study

_log = logging.getLogger(__name__)
_SHOWN = 12
# The monitor reads a turn at a time, so it reads only those that the labeller and the scorer put first.
_READ = 36


@dataclass(frozen=True)
class Worst:
    """`satisfaction` is 1 - `p_dissatisfied` after each turn. `examples` holds the turn where it broke down."""

    complaints: int
    satisfaction: list[float]
    broke_down_at: int
    examples: Rows


def worst(study: Study, monitor: SatisfactionMonitor) -> list[Worst]:
    sizes = np.bincount(study.conversation)
    complaints = np.bincount(study.conversation, study.dissatisfied)
    # By the square root, neither a long conversation nor a very short one leads for its length alone.
    trouble = (complaints + np.bincount(study.conversation, study.risk >= THRESHOLD) / 4) / np.sqrt(sizes)
    starts, found = np.flatnonzero(study.turn == 0), []
    for n in (n for n in np.argsort(-trouble, kind="stable")[:_READ] if trouble[n]):
        readings = _readings(monitor, study.conversations[n])
        rows = np.arange(starts[n], starts[n] + sizes[n])
        complained, alarms = study.dissatisfied[rows], np.array([reading.needs_attention for reading in readings])
        # The first reply that drew a complaint; failing that, the first alarm or an opening complaint.
        if found_at := [*np.flatnonzero(complained[1:]), *np.flatnonzero(alarms | complained)]:
            at = int(found_at[0])
            curve = [round(1 - reading.p_dissatisfied, 3) for reading in readings]
            found.append(Worst(int(complaints[n]), curve, at, rows[at : at + 1]))
    return sorted(found, key=lambda w: -sum(1 - level for level in w.satisfaction) / len(w.satisfaction) ** 0.5)[
        :_SHOWN
    ]


def _readings(monitor: SatisfactionMonitor, conversation: Conversation) -> tuple[Reading, ...]:
    """One odd latency or confidence is no reason to lose a whole report."""
    try:
        return monitor.assess(conversation).turns
    except InputError as error:
        _log.warning("%s; this conversation's curve is from its words alone", error)
        return monitor.assess(Conversation(conversation.turns)).turns
