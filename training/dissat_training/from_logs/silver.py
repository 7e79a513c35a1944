"""Logs to (context, reply, next user turn) examples with silver labels, split by conversation."""

import logging
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from dissat import DissatLabeller
from dissat.conversation import Conversation, ToolUse, Turn, merged
from dissat.errors import InputError
from dissat.labelling.label_set import ANY
from dissat.labelling.labeller import THRESHOLD
from dissat.labelling.turns import label_turns
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case, Dialogue, RatedReply, fingerprint

PAPER_CORPORA = ("dstc9", "ji2022", "convai2017")

_log = logging.getLogger(__name__)
# For each held-out part: fewer cannot show that one model is better than another.
_FEWEST_CONVERSATIONS = 8
_FEWEST_OF_EACH_KIND = 5


@dataclass
class Judged:
    """A conversation with verdicts on its bot turns, by index, from 0 (fine) to 1 (bad)."""

    turns: tuple[Turn, ...]
    # What the labeller made of the next user turn, and the types that it found there.
    silver: dict[int, float] = field(default_factory=dict)
    types: dict[int, list[str]] = field(default_factory=dict)
    # The user's own thumb or rating.
    given: dict[int, float] = field(default_factory=dict)
    # The whole conversation, from 0 (worst) to 1 (best).
    rating: float | None = None
    system: str | None = None
    tools: tuple[ToolUse, ...] = ()

    def case(self, i: int) -> Case:
        """The reply at turn `i`, in what was known before it."""
        before = Conversation(self.turns, self.system, tools=self.tools).before(i)
        return Case(before.turns, (RatedReply(self.turns[i].text, 0),), None, before.system, before.tools)

    @property
    def risks(self) -> dict[int, float]:
        """What a model is measured on: the user's own verdict where there is one."""
        return dict(sorted((self.silver | self.given).items()))

    @property
    def key(self) -> str:
        return fingerprint(turn.text for turn in self.turns)


class Split(NamedTuple):
    train: list[Judged]
    validation: list[Judged]
    test: list[Judged]


def from_corpora(data: Path) -> Iterator[LoggedConversation]:
    for dialogue in (record for name in PAPER_CORPORA for record in load(name, data) if isinstance(record, Dialogue)):
        turns = tuple(merged(dialogue.turns))
        yield LoggedConversation(turns, details=(Details(),) * len(turns))


def judge(
    logs: Iterable[LoggedConversation], labeller: DissatLabeller, rating_scale: Sequence[float], paper: bool
) -> list[Judged]:
    """The paper learns from "any" alone, goodbyes included."""
    conversations = list(logs)
    rated = [Judged(c.turns) for c in conversations] if paper else with_verdicts(conversations, rating_scale)
    judged = dict(zip(map(id, conversations), rated, strict=True))
    total = sum(turn.role == "user" for conversation in conversations for turn in conversation.turns)
    for conversation, i, label in tqdm(label_turns(labeller, conversations), "labelling", total, mininterval=5):
        if i and label.readable:
            found = judged[id(conversation)]
            found.silver[i - 1] = label.types[ANY] if paper else label.p_dissatisfied
            found.types[i - 1] = [name for name, p in label.types.items() if p >= THRESHOLD]
    return [found for found in judged.values() if found.risks or found.rating is not None]


def with_verdicts(conversations: Sequence[LoggedConversation], scale: Sequence[float]) -> list[Judged]:
    """The users' own ratings and thumbs."""
    if scale[0] == scale[1]:
        raise InputError("--rating-scale takes the worst rating and then the best, such as 1 5")
    thumbs = {details.thumbs for c in conversations for details in (c.overall, *c.details)}
    thumb_risks = {1: 0.0, -1: 1.0} if -1 in thumbs else {1: 0.0, 0: 1.0}
    return [_verdicts(conversation, scale, thumb_risks) for conversation in conversations]


def _verdicts(conversation: LoggedConversation, scale: Sequence[float], thumb_risks: Mapping[Any, float]) -> Judged:
    def quality(rating: float) -> float:
        if not min(scale) <= rating <= max(scale):
            raise InputError(
                f'{conversation.file}, conversation "{conversation.id}": the rating {rating:g} is not from '
                f"{scale[0]:g} to {scale[1]:g}; give --rating-scale WORST BEST, or --column rating= to leave it unread"
            )
        return (rating - scale[0]) / (scale[1] - scale[0])

    judged, overall = (
        Judged(conversation.turns, system=conversation.system, tools=conversation.tools),
        conversation.overall,
    )
    if overall.rating is not None:
        judged.rating = quality(overall.rating)
    elif overall.thumbs in thumb_risks:
        judged.rating = 1 - thumb_risks[overall.thumbs]
    # A rating repeated on each row is of the whole conversation.
    per_turn = len({details.rating for details in conversation.details} - {None}) > 1
    for i, (turn, details) in enumerate(zip(conversation.turns, conversation.details, strict=True)):
        # A verdict on the user's row is about the reply before it.
        if (reply := i - (turn.role == "user")) < 0:
            continue
        if details.thumbs in thumb_risks:
            judged.given[reply] = thumb_risks[details.thumbs]
        elif per_turn and details.rating is not None:
            judged.given.setdefault(reply, 1 - quality(details.rating))
    return judged


def split(conversations: Sequence[Judged]) -> Split:
    """80/10/10 by each conversation's text, so that none changes sides as the logs grow."""
    parts = Split([], [], [])
    for conversation in conversations:
        parts[max(0, zlib.crc32(conversation.key.encode()) % 10 - 7)].append(conversation)
    for name, part in parts._asdict().items():
        risks = [risk for conversation in part for risk in conversation.risks.values()]
        bad, distinct = sum(risk >= THRESHOLD for risk in risks), len({conversation.key for conversation in part})
        found = f"{distinct:,} distinct conversations, with {len(risks):,} judged replies of which {bad:,} went badly"
        if distinct < _FEWEST_CONVERSATIONS or min(bad, len(risks) - bad) < _FEWEST_OF_EACH_KIND:
            raise InputError(
                f"too few data: the {name} part has {found}. Each part needs {_FEWEST_CONVERSATIONS} conversations, "
                f"{_FEWEST_OF_EACH_KIND} replies that went badly and as many that did not; that usually takes "
                "a few hundred conversations in all"
            )
        _log.info("%s: %s", name, found)
    return parts
