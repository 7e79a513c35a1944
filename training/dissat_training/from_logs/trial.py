"""Sets a taught scorer beside the old one on held-out replies, as the SDK would score them, and judges it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dissat.engine.bundle import Bundle
from dissat.engine.level import Level, level_of
from dissat.engine.runtime import Session
from dissat.feedback.levels import Floats, fit_level, probability
from dissat.scoring.model import ScorerModel
from dissat.scoring.repeats import REACH, EarlierReplies
from dissat.scoring.runs import RawRisk
from dissat_training.corpora.records import Case
from dissat_training.from_logs import comparison
from dissat_training.from_logs.comparison import OldAndNew
from dissat_training.from_logs.lessons import FOLDS, Lessons, Pair
from dissat_training.statistics import spearman

# Votes or ratings from fewer conversations than this decide nothing.
_FEWEST_CONVERSATIONS = 30
# Small logs cannot show such a loss to be beyond chance.
_COMPARING_LOSS_ALLOWED = 0.03


class FromLogs(NamedTuple):
    """The taught scorer beside the old one, and the old one with only its level changed beside itself."""

    order: OldAndNew
    # The same by users' own votes alone, and by their ratings of conversations, where the logs have enough.
    by_users: list[OldAndNew]
    error: OldAndNew
    comparing: OldAndNew
    levelled_error: OldAndNew
    # The levels that suit the logs.
    old_level: Level
    new_level: Level

    @property
    def fault(self) -> str | None:
        """Why the taught scorer should not replace the old one."""
        orders = [self.order, *self.by_users]
        if not any(row.gain.low > 0 for row in orders):
            return "the new model is no better at ordering your held-out replies, beyond chance"
        if any(row.gain.high < 0 for row in orders):
            return "the new model is no better: what users said next and how they voted or rated disagree about it"
        if self.comparing.gain.high < 0 or self.comparing.gain.value < -_COMPARING_LOSS_ALLOWED:
            return "the new model is no better: it knows your logs, but has become worse at comparing replies in them"
        return None


class Trial:
    """`before` and `after` are the log-odds that the old and a new graph give to each row of the lessons."""

    def __init__(self, lessons: Lessons, old: Bundle, before: Floats) -> None:
        self._lessons, self._level = lessons, level_of(old)
        self._repeats = np.fromiter(_repeat_risks(old, lessons.cases), float)
        self._old = self._risks(before)
        judged = [verdict for verdict in lessons.verdicts if verdict.scale != "whole"]
        self.rows, self._truths = [verdict.row for verdict in judged], np.array([verdict.risk for verdict in judged])

    def correlation(self, after: Floats) -> float:
        return spearman(self._truths, self._risks(after)[self.rows])

    def of(self, after: Floats) -> FromLogs:
        lessons, rows, truths, new = self._lessons, self.rows, self._truths, self._risks(after)
        groups, new_level = np.take(lessons.keys, rows), fit_level(new[rows], truths)
        old_shown, new_shown = np.vectorize(self._level)(self._old), np.vectorize(new_level)(new)
        old_error = (old_shown[rows] - truths) ** 2
        comparing = "your logs: an accepted reply over one from elsewhere"
        return FromLogs(
            comparison.correlation(
                "your logs: Spearman with dissatisfaction", groups, truths, self._old[rows], new[rows]
            ),
            list(self._by_users(old_shown, new_shown)),
            comparison.mean("your logs: squared error", groups, old_error, self._errors(new)),
            ordered(comparing, lessons, lessons.kept["own"], self._old, new),
            comparison.mean(
                "your logs: squared error, by calibrating alone", groups, old_error, self._errors(self._old)
            ),
            fit_level(self._old[rows], truths),
            new_level,
        )

    def _risks(self, log_odds: Floats) -> Floats:
        """Before any level."""
        return np.asarray(self._repeats + (1 - self._repeats) * probability(log_odds))

    def _errors(self, risks: Floats) -> Floats:
        """Squared, with each fold's level fitted to the other folds."""
        risks, folds = risks[self.rows], np.take(self._lessons.folds, self.rows)
        levels = [fit_level(risks[folds != fold], self._truths[folds != fold]) for fold in range(FOLDS)]
        return np.asarray(
            np.square([levels[fold](risk) for risk, fold in zip(risks, folds, strict=True)] - self._truths)
        )

    def _by_users(self, old: Floats, new: Floats) -> Iterator[OldAndNew]:
        for scale, name in (("given", "votes on replies"), ("whole", "ratings of conversations")):
            verdicts = [verdict for verdict in self._lessons.verdicts if verdict.scale == scale]
            keys, groups = np.unique([self._lessons.keys[verdict.row] for verdict in verdicts], return_inverse=True)
            if len(keys) < _FEWEST_CONVERSATIONS:
                continue
            columns = list(np.array([(v.risk, old[v.row], new[v.row]) for v in verdicts]).T)
            if scale == "whole":
                columns = [np.bincount(groups, column) / np.bincount(groups) for column in columns]
                groups = np.arange(len(keys))
            yield comparison.correlation(f"your logs: Spearman with {name}", groups, *columns)


def ordered(name: str, lessons: Lessons, pairs: Sequence[Pair], old: Floats, new: Floats) -> OldAndNew:
    """How often the better reply of a pair has the lower risk."""
    better, worse = [pair.better for pair in pairs], [pair.worse for pair in pairs]
    outcomes = ((1 + np.sign(risks[worse] - risks[better])) / 2 for risks in (old, new))
    return comparison.mean(name, np.take(lessons.keys, better), *outcomes)


def _repeat_risks(bundle: Bundle, cases: Sequence[Case]) -> Iterator[float]:
    """The risk that the SDK gives each reply for repeating a turn that the graph no longer sees."""
    model = ScorerModel(bundle, Session(bundle, "cpu", "cpu", 1))
    harmless = RawRisk(0, dict.fromkeys(model.problems, 0.0) or None)
    for case in cases:
        unread = case.context[max(0, len(case.context) - REACH) : model.prepare(case.conversation).unread]
        earlier = EarlierReplies(turn.text for turn in unread if turn.role == "bot")
        yield from (earlier.weighed(harmless, reply.text).risk for reply in case.replies)
