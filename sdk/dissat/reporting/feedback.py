"""The users' own thumbs and ratings beside the complaints that we find, a conversation at a time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dissat.reporting.agreement import Agreement, scotts_pi
from dissat.reporting.rates import Rate, complaints, rate
from dissat.reporting.study import Flags, Study

# The bottom and top of the usual scales. The first that holds every rating is taken.
_SCALES = ((0, 1), (-1, 1), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100))
_MOST_LEVELS = 11


@dataclass(frozen=True)
class Level:
    """The share with a complaint, of the conversations that got one rating."""

    name: str
    dissatisfied: Rate


@dataclass(frozen=True)
class Feedback:
    """Every rate is of conversations that have this `signal`. `low_means` says what counts as a low one."""

    signal: Literal["thumbs", "rating"]
    low_means: str
    low: Rate
    # The share with a complaint: of all, and of those at each level.
    dissatisfied: Rate
    levels: list[Level]
    # The share where both say bad or both say good; of the low ones, that with no complaint; of the rest, that with.
    agreed: Rate
    missed: Rate
    false_alarms: Rate
    agreement: Agreement


def feedback(study: Study) -> list[Feedback]:
    return [found for found in (_of_thumbs(study), _of_ratings(study)) if found]


def thumbs_down(study: Study) -> Flags:
    """Logs write 0 both for down and for no vote. It is down where a log has ups and no other way to say so."""
    zero_is_down = (study.thumbs == 1).any() and not (study.thumbs == -1).any()
    return np.asarray(study.thumbs == (0 if zero_is_down else -1))


def _anywhere(study: Study, flags: Flags) -> Flags:
    """For each row, whether any row of its conversation has the flag."""
    return np.asarray(np.bincount(study.conversation, flags) > 0)[study.conversation]


def _of_thumbs(study: Study) -> Feedback | None:
    down, up = _anywhere(study, thumbs_down(study)), _anywhere(study, study.thumbs == 1)
    means = "a thumb down" + (" (written as 0)" if down.any() and not (study.thumbs == -1).any() else "")
    return _feedback(study, "thumbs", means, {"a thumb down": down, "only thumbs up": up & ~down}, down)


def _of_ratings(study: Study) -> Feedback | None:
    if not len(given := np.unique(study.rating[~np.isnan(study.rating)])):
        return None
    bottom, top = next(((a, b) for a, b in _SCALES if a <= given[0] and given[-1] <= b), (given[0], given[-1]))
    middle = (bottom + top) / 2
    low, high = study.rating <= middle, study.rating > middle
    levels = {f"{middle:g} or less": low, f"over {middle:g}": high}
    if len(given) <= _MOST_LEVELS:
        levels = {f"rated {value:.3g}": study.rating == value for value in given}
    return _feedback(study, "rating", f"a rating of {middle:g} or less", levels, low)


def _feedback(
    study: Study, signal: Literal["thumbs", "rating"], means: str, levels: dict[str, Flags], low: Flags
) -> Feedback | None:
    rated = np.any(list(levels.values()), axis=0) & study.judged
    if not len(rows := np.flatnonzero(rated)):
        return None
    ours, lows = _anywhere(study, study.dissatisfied), rows[low[rows]]
    one_each = rows[np.unique(study.conversation[rows], return_index=True)[1]]
    votes = low[one_each].astype(int) + ours[one_each]
    return Feedback(
        signal,
        means,
        rate(study, rows, low[rows], "conversation"),
        complaints(study, rows, "conversation"),
        [Level(name, complaints(study, np.flatnonzero(own), "conversation")) for name, own in levels.items()],
        rate(study, rows, low[rows] == ours[rows], "conversation"),
        rate(study, lows, ~ours[lows], "conversation"),
        complaints(study, rows[~low[rows]], "conversation"),
        scotts_pi("low", votes, np.arange(len(votes))),
    )
