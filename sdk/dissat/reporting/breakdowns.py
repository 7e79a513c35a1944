"""Dissatisfaction by topic, by file, by turn number and over time (See & Manning, Figure 4)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter

import numpy as np

from dissat.reporting.rates import FEWEST_CONVERSATIONS, Rate, rate, type_rates
from dissat.reporting.study import DISSATISFIED, Study

_MOST_GROUPS = 30
_OTHERS, _NO_TOPIC = "(all others)", "(no topic)"
_LAST_SINGLE_TURN = 10
_TURN_BANDS = ((15, "11-15"), (20, "16-20"), (30, "21-30"))
_PERIODS = (("%Y-%m-%d %H:00", 0), ("%Y-%m-%d", 0), ("week of %Y-%m-%d", 1), ("%Y-%m", 0), ("%Y", 0))
_MOST_PERIODS = 32
# The years 1971 to 2200. Other numbers count from the start of a call, say, and are no dates.
_DATES = (3.2e7, 7.3e9)


@dataclass(frozen=True)
class Group:
    """`bad_replies` is the share of replies that went badly: 1 where the user complained, else the scorer's risk."""

    name: str
    types: dict[str, Rate]
    bad_replies: Rate


def group(study: Study, name: str, rows: Sequence[int]) -> Group:
    among = np.array(rows, np.intp)
    replies = among[~study.is_user[among]]
    complained = study.followed[replies] & study.dissatisfied[(replies + 1) % len(study.turn)]
    bad = rate(study, replies, np.maximum(study.risk[replies], complained))
    return Group(name, type_rates(study, among[study.is_user[among]]), bad)


def _groups(study: Study, names: Sequence[str | None]) -> list[Group]:
    """In order of first appearance."""
    rows = defaultdict(list)
    for row, name in enumerate(names):
        if name is not None:
            rows[name].append(row)
    return [group(study, name, found) for name, found in rows.items()]


def _worst_first(study: Study, names: Sequence[str]) -> list[Group]:
    kept = dict(Counter(names).most_common(_MOST_GROUPS))
    groups = _groups(study, [name if name in kept else _OTHERS for name in names])
    return sorted(groups, key=lambda g: -(g.bad_replies.rate or g.types[DISSATISFIED].rate or 0))


def by_topic(study: Study) -> list[Group]:
    topics = study.detail("topic")
    return _worst_first(study, [topic or _NO_TOPIC for topic in topics]) if any(topics) else []


def by_file(study: Study) -> list[Group]:
    """Nothing for one file, or for a file to each conversation."""
    files = [conversation.file for conversation in study.conversations]
    return _worst_first(study, [files[n] for n in study.conversation]) if 1 < len({*files}) <= len(files) / 2 else []


def by_turn(study: Study) -> list[Group]:
    """A reply counts with the user's turn before it."""

    def band(number: int) -> str:
        later = next((name for last, name in _TURN_BANDS if number <= last), "31+")
        return str(number) if number <= _LAST_SINGLE_TURN else later

    numbers = ((study.turn + 1 + study.is_user) // 2).tolist()
    return _groups(study, [band(n) if n else None for n in numbers])


def by_time(study: Study) -> list[Group]:
    """By the shortest period, in UTC, that gives few enough points, and if it can enough conversations in most."""
    dated = [t if t is not None and _DATES[0] < t < _DATES[1] else None for t in study.detail("time")]
    hours = {t // 3600: datetime.fromtimestamp(t, UTC) for t in dated if t is not None}
    seen = {(t // 3600, n) for t, n in zip(dated, study.conversation.tolist(), strict=True) if t is not None}
    choices = []
    for pattern, weekly in _PERIODS:
        names = {hour: (at - timedelta(weekly * at.weekday())).strftime(pattern) for hour, at in hours.items()}
        within_days = "%H" not in pattern or max(hours, default=0) - min(hours, default=0) < _MOST_PERIODS
        sizes = Counter(name for name, _ in {(names[hour], n) for hour, n in seen})
        if within_days and (len(sizes) <= _MOST_PERIODS or pattern == "%Y"):
            charted = sum(size >= FEWEST_CONVERSATIONS for size in sizes.values())
            choices.append((charted > max(1, len(sizes) / 2), names))
    _, names = max(choices, key=itemgetter(0))
    return sorted(_groups(study, [None if t is None else names[t // 3600] for t in dated]), key=lambda g: g.name)
