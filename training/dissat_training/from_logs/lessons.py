"""Learns a change to a scorer's last layers from a team's data, and keeps what it knew of comparing replies."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from dissat_training.corpora.records import Case
from dissat_training.predictor.last_layers import Readings

FOLDS = 5

_ITERATIONS = 60
_ORDER_SHARPNESS = 2.0
# A pair that the starting model ordered rightly should keep this share of its margin, which counts up to 1.
_KEPT_MARGIN = 0.8
_NO_FOLD = -1


class Verdict(NamedTuple):
    row: int
    # From 0 (fine) to 1 (bad).
    risk: float
    weight: float
    # Thumbs are down far more often than users complain, so each scale but "" has an offset of its own.
    scale: str


class Pair(NamedTuple):
    better: int
    worse: int
    weight: float


@dataclass
class Lessons:
    """Cases, and what is known of their replies. A reply is named by its row among the replies of all the cases."""

    cases: list[Case] = field(default_factory=list)
    # Of each row. Replies of one key are held out together, and those with an empty key never are.
    keys: list[str] = field(default_factory=list)
    folds: list[int] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    # To be put in order.
    taught: list[Pair] = field(default_factory=list)
    # To stay in order if they are, by the name of their weight in `Rules.keeping`.
    kept: dict[str, list[Pair]] = field(default_factory=dict)

    def add(self, case: Case, key: str = "") -> range:
        """The rows of its replies."""
        self.cases.append(case)
        self.keys += [key] * len(case.replies)
        self.folds += [zlib.crc32(key.encode()) % FOLDS if key else _NO_FOLD] * len(case.replies)
        return range(len(self.folds) - len(case.replies), len(self.folds))

    def rehearse(self, cases: Iterable[Case]) -> None:
        self.kept["general"] = [pair for case in cases for pair in pairs_of(case, self.add(case))]


def pairs_of(case: Case, rows: range) -> list[Pair]:
    """Their weights add up to 1."""
    replies = list(zip(rows, (reply.quality for reply in case.replies), strict=True))
    found = [(i, j) for i, first in replies for j, second in replies if first > second]
    return [Pair(i, j, 1 / len(found)) for i, j in found]


@dataclass(frozen=True)
class Rules:
    # On the squares of the change to the weights.
    penalty: float
    # The weight of each kind of kept pair, beside that of all the team's own data.
    keeping: Mapping[str, float]
    # The same for the rehearsed replies' risks staying where they were.
    steadiness: float = 0.0
    # Of the log-odds that verdicts are predicted by. Under 1, it allows for verdicts that are mostly noise.
    slope: float = 1.0


class Change(NamedTuple):
    weights: Tensor
    shift: float

    def applied(self, readings: Readings) -> Tensor:
        return readings.log_odds + readings.inputs @ self.weights + self.shift


def learn(lessons: Lessons, readings: Readings, rules: Rules, without: int | None = None) -> Change:
    """From all folds, or all but one. The loss is convex, so the result depends on no seed."""
    folds, (inputs, before) = torch.tensor(lessons.folds), readings

    def columns(rows: Iterable[tuple[float, ...]], width: int) -> Tensor:
        table = torch.tensor([*rows], dtype=torch.float64).reshape(-1, width)
        return (table if without is None else table[folds[table[:, 0].long()] != without]).T

    def pairs(given: Iterable[Pair]) -> tuple[Tensor, Tensor, Tensor]:
        better, worse, weight = columns(given, 3)
        return better.long(), worse.long(), weight

    scales = sorted({"", *(verdict.scale for verdict in lessons.verdicts)})
    row, risk, weight, scale = columns(((*v[:3], scales.index(v.scale)) for v in lessons.verdicts), 4)
    row, scale, taught = row.long(), scale.long(), pairs(lessons.taught)
    kept = [(rules.keeping[name], *pairs(given)) for name, given in lessons.kept.items()]
    total, centre = (weight.sum() + taught[2].sum()).clamp(min=1), inputs.mean(0)
    weights = torch.zeros(inputs.shape[1], requires_grad=True)
    offsets = torch.zeros(len(scales) - 1, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights, offsets], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        moved = (inputs @ weights - centre @ weights).double()
        after = before + moved
        predicted = rules.slope * after[row] + functional.pad(offsets, (1, 0))[scale]
        found: Tensor = functional.binary_cross_entropy_with_logits(predicted, risk, weight, reduction="sum")
        found = found + taught[2] @ functional.softplus(_ORDER_SHARPNESS * (after[taught[0]] - after[taught[1]]))
        found = found + rules.penalty / 2 * weights.square().sum()
        found = found + total * rules.steadiness * moved[folds == _NO_FOLD].square().mean()
        for keeping, better, worse, share in kept:
            margin = before[worse] - before[better]
            short = functional.relu(_KEPT_MARGIN * margin.clamp(max=1) - after[worse] + after[better]) * (margin > 0)
            found = found + total * keeping * (share @ short.square()) / share.sum().clamp(min=1)
        found.backward()
        return found

    optimizer.step(loss)
    with torch.no_grad():
        return Change(weights.detach(), -float(centre @ weights))


def cross_fitted(lessons: Lessons, readings: Readings, rules: Rules) -> NDArray[np.float64]:
    """The log-odds of each row in a fold, from a model that learned from the other folds."""
    folds, found = torch.tensor(lessons.folds), readings.log_odds.clone()
    for fold in range(FOLDS):
        found[folds == fold] = learn(lessons, readings, rules, fold).applied(readings)[folds == fold]
    return found.double().numpy()
