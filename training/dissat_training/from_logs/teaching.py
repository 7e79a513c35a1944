"""Teaches a scorer a team's logs or cases, and measures it on each part of them with that part left out."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from dissat.engine.bundle import Bundle
from dissat.engine.level import FLATTEST, Level
from dissat.feedback.levels import Floats, probability
from dissat.labelling.labeller import THRESHOLD
from dissat_training.corpora.records import Case, RatedReply
from dissat_training.from_logs.comparison import OldAndNew
from dissat_training.from_logs.fine_tuning import replayed_cases
from dissat_training.from_logs.lessons import Lessons, Rules, Verdict, cross_fitted, learn, pairs_of
from dissat_training.from_logs.silver import Judged
from dissat_training.from_logs.trial import FromLogs, Trial, ordered
from dissat_training.predictor import last_layers
from dissat_training.predictor.checkpoint import Checkpoint
from dissat_training.predictor.last_layers import Readings

_log = logging.getLogger(__name__)

_OF_LOGS = Rules(penalty=90, keeping={"general": 0.075, "own": 1.0}, slope=0.3)
# Ever bolder: each penalty, with the shares of its best-fitting change that are tried.
_STEPS = ((_OF_LOGS.penalty, (0.5, 1.0)), (15, (1.0,)))
# A step that raises the held-out correlation by less than this follows the labeller better, but people's ratings worse.
_WORTHWHILE = 0.04
_OF_CASES = Rules(penalty=4, keeping={"general": 20}, steadiness=0.3)
_REHEARSED_CASES = 1400
# A reply takes 10 kB of memory, and more of them than this teach little more.
_MOST_REPLIES = 40_000
_COMPARED_CONTEXTS, _FOREIGN_REPLIES = 1500, 2
# How many verdicts on single replies a rating of their whole conversation is worth, at most.
_WHOLE_RATING_WEIGHT = 5
_EXPORT_SAMPLE = 120


class _Fit(NamedTuple):
    rules: Rules
    share: float
    # The log-odds of each row, from a fit that did not see it.
    after: Floats


def lessons_of_logs(conversations: Sequence[Judged], seed: int) -> Lessons:
    rng, lessons = random.Random(seed), Lessons()
    replies = [(c, i) for c in rng.sample(conversations, len(conversations)) for i in c.telling][:_MOST_REPLIES]
    accepted = [n for n, (c, i) in enumerate(replies) if c.risks.get(i, 1) < THRESHOLD]
    compared = set(rng.sample(accepted, min(len(accepted), _COMPARED_CONTEXTS)))
    lessons.kept["own"] = []
    for n, (conversation, i) in enumerate(replies):
        case = conversation.case(i)
        if n in compared:
            # Logs have one reply to a context. Alone, they teach a scorer to overlook whether it fits there.
            foreign = (RatedReply(c.turns[j].text, -1) for c, j in rng.choices(replies, k=_FOREIGN_REPLIES))
            case = replace(case, replies=(*case.replies, *foreign))
        rows = lessons.add(case, conversation.key)
        lessons.kept["own"] += pairs_of(case, rows)
        if i in conversation.risks:
            scale = "given" if i in conversation.given else "silver"
            lessons.verdicts.append(Verdict(rows[0], conversation.risks[i], 1, scale))
        if conversation.rating is not None:
            weight = min(1, _WHOLE_RATING_WEIGHT / len(conversation.telling))
            lessons.verdicts.append(Verdict(rows[0], 1 - conversation.rating, weight, "whole"))
    return lessons


def teach_logs(checkpoint: Checkpoint, lessons: Lessons, old: Bundle, start: Checkpoint | None = None) -> FromLogs:
    """Changes `checkpoint`, which is `old` without its level. `start` is a copy from before any training."""
    readings = _read(checkpoint, lessons)
    before = (last_layers.read(start, lessons.cases) if start else readings).log_odds.double().numpy()
    old_risks = probability(before)
    lessons.verdicts = [_doubting_silence(verdict, old_risks[verdict.row]) for verdict in lessons.verdicts]
    trial = Trial(lessons, old, before)
    # The boldest that has no fault.
    for fit in reversed(_worthwhile_fits(lessons, readings, trial)):
        level = _alike(before[trial.rows], fit.after[trial.rows])
        if not (found := trial.of(level.slope * fit.after + level.shift)).fault:
            weights, shift = learn(lessons, readings, fit.rules)
            last_layers.move(checkpoint.model, fit.share * weights, fit.share * shift)
            checkpoint.model.relevel(level)
            break
    return found


def _doubting_silence(verdict: Verdict, old_risk: float) -> Verdict:
    """Users who get nonsense mostly talk past it, so silence counts for less the surer the old scorer is of a fault."""
    if verdict.scale != "silver":
        return verdict
    return verdict._replace(weight=verdict.risk + (1 - verdict.risk) * min(1, 2 * (1 - old_risk)))


def _worthwhile_fits(lessons: Lessons, readings: Readings, trial: Trial) -> list[_Fit]:
    unchanged, fits = readings.log_odds.double().numpy(), list[_Fit]()
    for penalty, shares in _STEPS:
        rules = replace(_OF_LOGS, penalty=penalty)
        change = cross_fitted(lessons, readings, rules) - unchanged
        for share in shares:
            after = unchanged + share * change
            if fits and trial.correlation(after) < trial.correlation(fits[-1].after) + _WORTHWHILE:
                return fits
            fits.append(_Fit(rules, share, after))
    return fits


def _alike(before: Floats, after: Floats) -> Level:
    """Gives new log-odds the mean of the old, and no wider a spread.

    The SDK adds the risk of a repeat to the graph's own. In a graph that was lowered to the logs' level, a repeat
    would outweigh every other fault. So that level belongs in the manifest, from which the SDK applies it last.
    """
    slope = max(FLATTEST, before.std() / after.std()) if after.std() > before.std() else 1
    return Level(float(slope), float(before.mean() - slope * after.mean()))


def teach_cases(checkpoint: Checkpoint, cases: Sequence[Case]) -> OldAndNew:
    """Changes `checkpoint`."""
    lessons = Lessons()
    for case in cases:
        rows = lessons.add(case, case.group or case.key)
        lessons.taught += pairs_of(case, rows)
        risks = (0.95 - 0.9 * reply.quality for reply in case.replies)
        lessons.verdicts += [Verdict(row, risk, 1 / len(rows), "") for row, risk in zip(rows, risks, strict=True)]
    readings = _read(checkpoint, lessons)
    after = cross_fitted(lessons, readings, _OF_CASES)
    last_layers.move(checkpoint.model, *learn(lessons, readings, _OF_CASES))
    return ordered(
        "your cases: good reply over bad", lessons, lessons.taught, readings.log_odds.double().numpy(), after
    )


def _read(checkpoint: Checkpoint, lessons: Lessons) -> Readings:
    """Readies both for learning, and runs the model over the lessons."""
    lessons.rehearse(replayed_cases()[:_REHEARSED_CASES])
    several = [case for case in lessons.cases if len(case.replies) > 1]
    checkpoint.sample = random.Random(0).sample(several, min(len(several), _EXPORT_SAMPLE))
    checkpoint.model.adapt()
    readings = last_layers.read(checkpoint, lessons.cases)
    _log.info("learning")
    return readings
