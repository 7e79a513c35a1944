"""Labelled conversations as the monitor's inputs and targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import nan

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dissat import DissatLabeller
from dissat.monitoring.events import Event
from dissat.monitoring.features import Tally
from dissat.monitoring.inputs import TurnEncoder, label_vector
from dissat_training.monitor.labelled import Labelled
from dissat_training.monitor.model import Monitor
from dissat_training.monitor.weak_labels import imputed

_CONVERSATIONS_AT_ONCE = 200
_TURNS_AT_ONCE = 24
# A rated reply stands in for votes, at a lower weight. From fine to bad: fine, possible breakdown, breakdown.
_VOTES_BY_RISK = np.array(
    [[0.85, 0.1, 0.05], [0.62, 0.26, 0.12], [0.36, 0.38, 0.26], [0.15, 0.32, 0.53], [0.05, 0.17, 0.78]]
)
_RATED_WEIGHT = 0.15
_WEAK_WEIGHT = 0.25
# How dissatisfied users are before anything has happened, and how fast a bad reply is forgotten.
_AT_FIRST = 0.1
_FADING = 0.6


@dataclass(frozen=True)
class Example:
    described: Tensor
    is_user: Tensor
    # [turns, 5] like the model's probabilities, and [turns, 3] for its three tasks.
    targets: Tensor
    weights: Tensor


@torch.no_grad()
def describe(
    conversations: Sequence[Sequence[Event]],
    model: Monitor,
    encoder: TurnEncoder,
    labeller: DissatLabeller,
    topics: Sequence[str],
) -> list[Tensor]:
    """Through the SDK's int8 graphs, so that training sees what the monitor will."""
    described = []
    model.eval()
    for start in tqdm(range(0, len(conversations), _CONVERSATIONS_AT_ONCE), "reading", mininterval=5, leave=False):
        group = conversations[start : start + _CONVERSATIONS_AT_ONCE]
        said = [turn for events in group for turn in events]
        labels = iter(labeller.label_many(turn.text for turn in said if turn.role == "user"))
        vectors = torch.from_numpy(encoder([turn.text for turn in said])).split([len(events) for events in group])
        for events, own in zip(group, vectors, strict=True):
            padded = torch.cat([own.new_zeros(encoder.depth, own.shape[1]), own])
            contexts = torch.arange(len(own))[:, None] + torch.arange(encoder.depth).flip(0)
            heard = torch.tensor(np.array([label_vector(next(labels) if t.role == "user" else None) for t in events]))
            _, *tallies = accumulate(events, Tally.after, initial=Tally())
            features = torch.tensor(np.array([tally.scaled(topics) for tally in tallies]))
            parts = torch.arange(len(own)).split(_TURNS_AT_ONCE)
            described.append(
                torch.cat([model.describe(own[p], padded[contexts[p]], heard[p], features[p]) for p in parts])
            )
    return described


def example(labelled: Labelled, described: Tensor, model: Monitor) -> Example:
    count = len(labelled.events)
    targets, weights = np.zeros((count, 5), np.float32), np.zeros((count, 3), np.float32)
    complaints = described[:, model.signals.index("complaint")].tolist()
    if labelled.dissatisfied:
        # How the user feels on speaking is how the reply before left them.
        for i, chance in labelled.dissatisfied.items():
            targets[max(0, i - 1) : i + 1, 0], weights[max(0, i - 1) : i + 1, 0] = chance, 1
    else:
        targets[:, 0], weights[:, 0] = _weak_targets(labelled, complaints), _WEAK_WEIGHT
    if (low := _low_rating(labelled)) is not None:
        # Half on the last turn, and half over all: a conversation may end at any.
        targets[:, 1], weights[:, 1] = low, np.arange(1, count + 1) * 2 / count / (count + 1)
        weights[-1, 1] += 1
    votes = {i: (_votes(risk), _RATED_WEIGHT) for i, risk in labelled.risks.items()}
    for i, (shares, weight) in (votes | {i: (np.array(shares), 1.0) for i, shares in labelled.votes.items()}).items():
        # The user's answer tells more of the same reply.
        targets[i : i + 2, 2:], weights[i : i + 2, 2] = shares, weight
    is_user = torch.tensor([turn.role == "user" for turn in labelled.events]).float()
    return Example(described, is_user, torch.from_numpy(targets), torch.from_numpy(weights))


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
