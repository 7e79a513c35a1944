"""What the monitor should say at each turn of a labelled conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
import torch
from torch import Tensor

from dissat.monitoring.inputs import Window, windows
from dissat.monitoring.setbacks import setbacks
from dissat_training.monitor.describing import Described
from dissat_training.monitor.labelled import CONTENTED, Labelled
from dissat_training.monitor.model import Monitor
from dissat_training.monitor.weak_labels import imputed

# A rated reply stands in for votes, at a lower weight. From fine to bad: fine, possible breakdown, breakdown.
_VOTES_BY_RISK = np.array(
    [[0.85, 0.1, 0.05], [0.62, 0.26, 0.12], [0.36, 0.38, 0.26], [0.15, 0.32, 0.53], [0.05, 0.17, 0.78]]
)
_RATED_WEIGHT = 0.15
_WEAK_WEIGHT = 0.25
# Where nobody rated the whole, the user's last mood stands in.
_GUESSED_RATING_WEIGHT = 0.2
# How dissatisfied users are before anything has happened, and how fast a bad reply is forgotten.
_AT_FIRST = 0.1
_FADING = 0.6
# No corpus has verdicts on tool calls, so these are our own. By the number of calls that have failed in a row, the
# least chance that the user is dissatisfied: where it is one call made again, and where each is another.
_SAME_FAILURES = (0, 0.1, 0.45, 0.85, 0.95)
_ANY_FAILURES = (0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.75)
# The same by the number of recent replies that said they could not help, if the latest is one.
_REFUSALS = (0, 0.25, 0.4, 0.5)


@dataclass(frozen=True)
class TaughtConversation:
    described: Tensor
    is_user: Tensor
    # [turns, 5] like the model's probabilities, and [turns, 3] for its three tasks.
    targets: Tensor
    weights: Tensor
    # As for `Labelled`.
    memorised: bool = False


def example(labelled: Labelled, described: Described, model: Monitor) -> TaughtConversation:
    count = len(labelled.events)
    targets, weights = np.zeros((count, 5), np.float32), np.zeros((count, 3), np.float32)
    complaints = described.inputs[:, model.signals.index("complaint")].tolist()
    if labelled.dissatisfied:
        for i, chance in labelled.dissatisfied.items():
            targets[i, 0], weights[max(0, i - 1) : i + 1, 0] = chance, labelled.weight
            if i:
                # The reply takes the user half of the way, so that our guess about one reply raises no alarm alone.
                targets[i - 1, 0] = (labelled.dissatisfied.get(i - 2, CONTENTED) + chance) / 2
    else:
        targets[:, 0], weights[:, 0] = _weak_targets(labelled, complaints), _WEAK_WEIGHT
    for i, window in enumerate(windows(labelled.events)):
        by_tools, by_refusals = _least_chances(window)
        if by_tools > _AT_FIRST:
            targets[i, 0], weights[i, 0] = max(targets[i, 0], by_tools), max(weights[i, 0], 1)
        if targets[i, 0] > CONTENTED:
            targets[i, 0] = max(targets[i, 0], by_refusals)
    if (low := _low_rating(labelled)) is not None:
        # Half on the last turn, and half over all: a conversation may end at any.
        targets[:, 1], weights[:, 1] = low, np.arange(1, count + 1) * 2 / count / (count + 1)
        weights[-1, 1] += 1
        weights[:, 1] *= _GUESSED_RATING_WEIGHT if labelled.rating is None else 1
    votes = {i: (_votes(risk), _RATED_WEIGHT) for i, risk in labelled.risks.items()}
    for i, (shares, weight) in (votes | {i: (np.array(shares), 1.0) for i, shares in labelled.votes.items()}).items():
        # The user's answer tells more of the same reply.
        targets[i : i + 2, 2:], weights[i : i + 2, 2] = shares, weight
    weights *= np.array(described.readable)[:, None]
    is_user = torch.tensor([turn.role == "user" for turn in labelled.events]).float()
    return TaughtConversation(
        described.inputs, is_user, torch.from_numpy(targets), torch.from_numpy(weights), labelled.memorised
    )


def _least_chances(window: Window) -> tuple[float, float]:
    found = setbacks(window)

    def by(chances: Sequence[float], count: float) -> float:
        return chances[min(int(count), len(chances) - 1)]

    tools = max(by(_SAME_FAILURES, found["same_failures_in_a_row"]), by(_ANY_FAILURES, found["failures_in_a_row"]))
    return tools, by(_REFUSALS, found["refusal"] * found["refusals"])


def _votes(risk: float) -> np.ndarray:
    return np.array([np.interp(risk, np.linspace(0, 1, 5), column) for column in _VOTES_BY_RISK.T])


def _low_rating(labelled: Labelled) -> float | None:
    if labelled.rating is not None:  # Ratings are noisy, so one near the boundary is half believed.
        return 0.5 * bool(labelled.low_rating) + 0.5 * float(np.interp(labelled.rating, (0.25, 1), (1, 0)))
    return max(_AT_FIRST, labelled.dissatisfied[max(labelled.dissatisfied)]) if labelled.dissatisfied else None


def _weak_targets(labelled: Labelled, complaints: Sequence[float]) -> list[float]:
    """The paper's weak labels, with what we know besides: verdicts on recent replies, and the user's complaints.

    A final rating counts for more as the end nears. The first "hello" of a bad conversation is no sign of it.
    """
    targets, recent, complaint = [], _AT_FIRST, 0.0
    for i, rule in enumerate(imputed(labelled.events)):
        nearness = (i + 1) / len(labelled.events)
        weak = nan if labelled.low_rating is None else _AT_FIRST + nearness * (labelled.low_rating - _AT_FIRST)
        weak = weak if rule is None or nearness == 1 else float(rule)
        if i in labelled.risks:
            recent += (1 - _FADING) * (labelled.risks[i] - recent)
        known = [value for value in (weak, recent if labelled.risks else nan) if value == value] or [_AT_FIRST]
        complaint = max(complaints[i], complaint * _FADING**0.5)
        targets.append(max(sum(known) / len(known), 0.9 * complaint))
    return targets
