"""All the figures of a report."""

from dataclasses import dataclass

import numpy as np

from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.reporting import breakdowns, regressions, triggers
from dissat.reporting.breakdowns import Group
from dissat.reporting.escalation import Escalation, escalation
from dissat.reporting.rates import Difference, Rate, difference, type_rates
from dissat.reporting.regressions import Effect
from dissat.reporting.study import DISSATISFIED, Study
from dissat.reporting.triggers import Trigger
from dissat.reporting.worst import Worst, worst


@dataclass(frozen=True)
class Findings:
    conversations: int
    user_turns: int
    bot_turns: int
    types: dict[str, Rate]
    bad_replies: Rate
    by_topic: list[Group]
    by_file: list[Group]
    by_turn: list[Group]
    by_time: list[Group]
    questions: list[Trigger]
    replies: list[Trigger]
    escalation: Escalation
    worst: list[Worst]
    problem_source: str | None
    problems_to_types: list[Effect]
    user_problems_to_errors: list[Effect]


@dataclass(frozen=True)
class Comparison:
    """`types` are the other logs' rates, and `differences` ours less theirs. `worse` is `None` for too little data."""

    conversations: int
    types: dict[str, Rate]
    differences: dict[str, Difference | None]
    worse: bool | None


def findings(study: Study, monitor: SatisfactionMonitor) -> Findings:
    whole, users = breakdowns.group(study, "", range(len(study.turn))), int(study.is_user.sum())
    return Findings(
        len(study.conversations),
        users,
        len(study.turn) - users,
        whole.types,
        whole.bad_replies,
        breakdowns.by_topic(study),
        breakdowns.by_file(study),
        breakdowns.by_turn(study),
        breakdowns.by_time(study),
        triggers.questions(study),
        triggers.replies(study),
        escalation(study),
        worst(study, monitor),
        study.problem_source,
        regressions.on_types(study),
        regressions.on_errors(study),
    )


def comparison(ours: Findings, other: Study) -> Comparison:
    theirs = type_rates(other, np.flatnonzero(other.is_user))
    differences = {name: difference(ours.types[name], theirs[name]) for name in theirs}
    overall = differences[DISSATISFIED]
    return Comparison(len(other.conversations), theirs, differences, None if overall is None else overall.low > 0)
