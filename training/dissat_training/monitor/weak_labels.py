"""ConvSAT's rules for turning a final rating into a label for each turn (section 5)."""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from dissat.monitoring.cues import with_cues
from dissat.monitoring.events import Event
from dissat.monitoring.features import ENGAGED_DEPTH

_RUN = 4
_SATISFIED, _DISSATISFIED, _BOUNDARY = 5, 1, 3.5


def ruled(events: Sequence[Event]) -> list[bool | None]:
    """Whether the user is dissatisfied, where a rule says. A run of noes outweighs an engagement."""
    labels: list[bool | None] = [None] * len(events)
    latest = None
    topics = [latest := turn.topic or latest for turn in events]
    for topic, group in groupby(range(len(events)), topics.__getitem__):
        run = list(group)
        if topic and sum(events[i].role == "bot" for i in run) >= ENGAGED_DEPTH:
            labels[run[0] : run[-1] + 1] = [False] * len(run)
    cues = {i: with_cues(turn) for i, turn in enumerate(events) if turn.role == "user"}
    for (yes, no), group in groupby(cues, lambda i: (cues[i].yes, cues[i].no)):
        run = list(group)
        if yes != no and len(run) >= _RUN:
            end = min(len(events), run[-1] + 2)  # The reply belongs to the turn.
            labels[run[0] : end] = [bool(no)] * (end - run[0])
    return labels


def imputed(events: Sequence[Event]) -> list[bool | None]:
    """Between the rules' labels, the mean of those so far, taken as ratings. `None` until a rule has spoken."""
    labels, ratings = ruled(events), []
    for i, label in enumerate(labels):
        if label is not None:
            ratings.append(_DISSATISFIED if label else _SATISFIED)
        elif ratings:
            labels[i] = fmean(ratings) <= _BOUNDARY
    return labels


def weak_labels(events: Sequence[Event], low_rating: bool) -> list[bool]:
    """The last turn follows the rating. So do those before any rule, on which the paper is silent."""
    return [*(low_rating if label is None else label for label in imputed(events)[:-1]), low_rating]
