"""Rates of turns, with intervals that count a conversation's turns as dependent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from statsmodels.stats.proportion import proportion_confint

from dissat.reporting.study import Flags, Floats, Rows, Study

# With fewer, the page says so in place of a chart, and a comparison decides nothing.
FEWEST_CONVERSATIONS = 5


@dataclass(frozen=True)
class Rate:
    """`rate` and its 95% interval are `None` where there are no turns. `examples` are the rows that count."""

    count: int
    turns: int
    conversations: int
    rate: float | None
    low: float | None
    high: float | None
    examples: Rows
    # What one turn is worth, as a share of an independent one. `None` where nothing varies.
    turn_worth: float | None = None


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float
    high: float


def rate(study: Study, among: Rows, values: Flags | Floats) -> Rate:
    """`values` has a flag, or a share from 0 to 1, for each row of `among`.

    The interval is Wilson's, on the number of independent turns that would give the variance seen between
    conversations (Korn & Graubard 1998).
    """
    if not len(among):
        return Rate(0, 0, 0, None, None, None, among)
    cluster = np.unique(study.conversation[among], return_inverse=True)[1]
    mean, clusters = float(values.mean()), int(cluster.max()) + 1
    low, high, turn_worth = 0.0, 1.0, None
    if clusters > 1:
        variance = (np.bincount(cluster, values - mean) ** 2).sum() / len(among) ** 2 * clusters / (clusters - 1)
        # Without any variation, nothing shows that a conversation tells more than one turn does.
        worth = mean * (1 - mean) / max(variance, 1e-18) if 0 < mean < 1 else clusters
        worth = min(worth, len(among)) if values.dtype == bool else min(worth, 25 * len(among))
        low, high = _wilson(mean, worth, clusters)
        turn_worth = float(worth / len(among)) if 0 < mean < 1 else None
    counted = among[values >= 0.5]
    return Rate(len(counted), len(among), clusters, mean, low, high, counted, turn_worth)


def _wilson(mean: float, worth: float, clusters: int) -> tuple[float, float]:
    worth *= (special.ndtri(0.975) / special.stdtrit(clusters - 1, 0.975)) ** 2
    low, high = map(float, proportion_confint(mean * worth, worth, method="wilson"))
    return max(0.0, min(low, mean)), min(1.0, max(high, mean))


def type_rates(study: Study, among: Rows) -> dict[str, Rate]:
    return {name: rate(study, among, shown[among]) for name, shown in study.types.items()}


def difference(new: Rate, old: Rate) -> Difference | None:
    """Newcombe's interval. Few or no complaints cannot show how they cluster, so both sides take the lower worth."""
    if min(new.conversations, old.conversations) < FEWEST_CONVERSATIONS:
        return None
    worth = min((r.turn_worth for r in (new, old) if r.turn_worth), default=0)
    a, b = new.rate or 0, old.rate or 0
    (a_low, a_high), (b_low, b_high) = (
        _wilson(r.rate or 0, max(worth * r.turns, min(r.conversations, (r.turn_worth or 1) * r.turns)), r.conversations)
        for r in (new, old)
    )
    return Difference(a - b, a - b - math.hypot(a - a_low, b_high - b), a - b + math.hypot(a_high - a, b - b_low))
