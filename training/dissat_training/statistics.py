"""Rank correlation, measures of classifiers, pair accuracy and bootstrap intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 1000
# Mean ratings that differ by less than this are not a pair. The margin allows for rounding.
_PAIR_GAP = 0.5 - 1e-9


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        spec = spec or ".3f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def _ranks(values: ArrayLike) -> NDArray[np.float64]:
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[place])


def spearman(first: ArrayLike, second: ArrayLike) -> float:
    """0 where either side is constant, and so orders nothing."""
    a, b = _ranks(first), _ranks(second)
    return float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else 0.0


def average_precision(truths: ArrayLike, scores: ArrayLike) -> float:
    """The area under the precision-recall curve, as steps. Equal scores make one step."""
    _, level = np.unique(-np.asarray(scores, dtype=np.float64), return_inverse=True)
    hits, counts = np.bincount(level, np.asarray(truths, dtype=np.float64)), np.bincount(level)
    return float((hits * hits.cumsum() / counts.cumsum()).sum() / max(1, hits.sum()))


def auc(truths: ArrayLike, scores: ArrayLike) -> float:
    """The area under the ROC curve. 0.5 where there is only one class."""
    yes = np.asarray(truths, dtype=bool)
    pairs = int(yes.sum()) * int((~yes).sum())
    return float((_ranks(scores)[yes].sum() - yes.sum() * (yes.sum() + 1) / 2) / pairs) if pairs else 0.5


def f1(truths: ArrayLike, guesses: ArrayLike) -> float:
    yes, chosen = np.asarray(truths, dtype=bool), np.asarray(guesses, dtype=bool)
    return float(2 * (yes & chosen).sum() / max(1, yes.sum() + chosen.sum()))


def macro_f1(truths: ArrayLike, guesses: ArrayLike) -> float:
    return (f1(truths, guesses) + f1(np.logical_not(truths), np.logical_not(guesses))) / 2


def best_threshold(truths: ArrayLike, scores: ArrayLike) -> float:
    """For macro-F1, where a score at or above it is a yes."""
    return float(max(np.unique(scores), key=lambda level: macro_f1(truths, np.asarray(scores) >= level)))


def pair_outcomes(qualities: Sequence[float], risks: Sequence[float]) -> NDArray[np.float64]:
    """For each pair that people told apart: 1 if the better reply has the lower risk, 0.5 for a tie."""
    better, worse = np.nonzero(np.subtract.outer(qualities, qualities) >= _PAIR_GAP)
    risk = np.asarray(risks, dtype=np.float64)
    return np.asarray((1 + np.sign(risk[worse] - risk[better])) / 2)


def bootstrap(groups: Sequence[NDArray[Any]] | NDArray[Any], statistic: Callable[[NDArray[Any]], float]) -> Estimate:
    """Resamples whole groups, as the rows of one conversation are not independent."""
    rng = np.random.default_rng(0)
    rows, sizes = np.concatenate(groups), [len(group) for group in groups]
    draws = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(len(groups), size=len(groups)), minlength=len(groups))
        draws.append(statistic(np.repeat(rows, np.repeat(times, sizes), axis=0)))
    low, high = np.percentile(draws, [2.5, 97.5])
    return Estimate(float(statistic(rows)), float(low), float(high))
