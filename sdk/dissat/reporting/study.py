"""Logs with the models' verdicts on every turn, as columns for the statistics to read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.batches import batched
from dissat.conversation import Conversation, Turn
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.reporting.annotations import ALREADY_DISSATISFIED, ANNOTATED, annotated
from dissat.scoring.problems import BOT_ERRORS, PAPER_PROBLEMS
from dissat.scoring.repeats import REACH
from dissat.scoring.scorer import DissatScorer

Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

DISSATISFIED = "dissatisfied"

_TURNS_AT_ONCE = 2000


class _Judged(NamedTuple):
    types: list[bool]
    risk: float
    problems: list[float]


@dataclass(frozen=True)
class Study:
    """A row is a turn. Rows run through each conversation in order."""

    conversations: Sequence[LoggedConversation]
    conversation: Rows
    turn: Rows
    is_user: Flags
    # For `DISSATISFIED` and each type: whether a user's turn shows it.
    types: dict[str, Flags]
    # Of a bot's turn. NaN for the user's.
    risk: Floats
    problems: dict[str, Flags]
    # The bot's turns whose problems are known, and from what: "annotations", "scorer" or None.
    examined: Flags
    problem_source: str | None

    @property
    def dissatisfied(self) -> Flags:
        return self.types[DISSATISFIED]

    @property
    def faulty(self) -> Flags:
        return np.asarray(np.any([self.problems[name] for name in BOT_ERRORS], axis=0))

    @property
    def followed(self) -> Flags:
        """Whether the conversation goes on after a turn."""
        return np.append(self.turn[1:] > 0, False)[: len(self.turn)]

    @property
    def answered(self) -> Rows:
        """The bot's turns that the user answered, in the next row."""
        return np.flatnonzero(~self.is_user & self.followed)

    def text(self, row: int) -> str:
        return self.conversations[int(self.conversation[row])].turns[int(self.turn[row])].text

    def detail(self, name: str) -> list[Any]:
        """For each row, the log's latest word on `name`, or else the whole conversation's."""
        values = []
        for conversation in self.conversations:
            value = getattr(conversation.overall, name)
            for details in conversation.details:
                values.append(value := value if getattr(details, name) is None else getattr(details, name))
        return values


def study(logs: Iterable[LoggedConversation], labeller: DissatLabeller, scorer: DissatScorer | None) -> Study:
    """Without a scorer, the bot's turns are not judged."""
    conversations: list[LoggedConversation] = []
    marks: list[frozenset[str] | None] = []

    def turns() -> Iterator[tuple[Turn, ...]]:
        """Each turn, last after those before it."""
        for conversation in logs:
            conversations.append(conversation)
            marks.extend(map(annotated(conversation).get, range(len(conversation.turns))))
            yield from (conversation.turns[max(0, i - REACH) : i + 1] for i in range(len(conversation.turns)))

    judged = [row for batch in batched(turns(), _TURNS_AT_ONCE) for row in _judge(batch, labeller, scorer)]
    places = np.array([(n, i) for n, c in enumerate(conversations) for i in range(len(c.turns))], np.intp).reshape(
        -1, 2
    )
    is_user = np.array([turn.role == "user" for c in conversations for turn in c.turns], bool)
    names = (DISSATISFIED, *labeller.types)
    types = dict(zip(names, np.array([row.types for row in judged], bool).reshape(-1, len(names)).T, strict=True))
    estimates = np.array([row.problems for row in judged]).reshape(-1, len(PAPER_PROBLEMS))
    problems, examined, source = _problems(marks, estimates, is_user)
    if not problems[ALREADY_DISSATISFIED].any():
        problems[ALREADY_DISSATISFIED] = np.roll(types[DISSATISFIED], 1) & (places[:, 1] > 0)
    risk = np.array([row.risk for row in judged])
    return Study(conversations, places[:, 0], places[:, 1], is_user, types, risk, problems, examined, source)


def _judge(
    batch: Sequence[tuple[Turn, ...]], labeller: DissatLabeller, scorer: DissatScorer | None
) -> Iterator[_Judged]:
    replies, types = [turns for turns in batch if turns[-1].role == "bot"], labeller.types
    labels = iter(labeller.label_many(turns[-1].text for turns in batch if turns[-1].role == "user"))
    requests = [Conversation(t[:-1]) for t in replies], [[t[-1].text] for t in replies]
    ranked = iter(scorer.rank_many(*requests) if scorer else ())
    unknown = [math.nan] * len(PAPER_PROBLEMS)
    for turns in batch:
        if turns[-1].role == "user":
            label = next(labels)
            shown = [p >= THRESHOLD for p in (label.p_dissatisfied, *map(label.types.__getitem__, types))]
            yield _Judged(shown, math.nan, unknown)
        elif not scorer:
            yield _Judged([False] * (1 + len(types)), math.nan, unknown)
        else:
            [reply] = next(ranked)
            problems = [*reply.problems.values()] if reply.problems else unknown
            yield _Judged([False] * (1 + len(types)), reply.p_dissatisfied or 0.0, problems)


def _problems(
    marks: Sequence[frozenset[str] | None], estimates: Floats, is_user: Flags
) -> tuple[dict[str, Flags], Flags, str | None]:
    if any(mark is not None for mark in marks):
        problems = {name: np.array([name in (mark or ()) for mark in marks]) for name in ANNOTATED}
        # Logs that never say "none" mark only the turns with a problem.
        examined = np.array([mark is not None for mark in marks]) if frozenset() in marks else ~is_user
        return problems, examined, "annotations"
    problems = dict(zip(PAPER_PROBLEMS, estimates.T >= THRESHOLD, strict=True))
    examined = ~np.isnan(estimates[:, 0])
    return problems | {ALREADY_DISSATISFIED: np.zeros_like(is_user)}, examined, "scorer" if examined.any() else None
