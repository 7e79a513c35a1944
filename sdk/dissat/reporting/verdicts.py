"""Runs the labeller and the scorer over logs, a bounded batch at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dissat.batches import batched
from dissat.labelling.labeller import THRESHOLD, DissatLabeller, Label
from dissat.labelling.turns import label_turns
from dissat.logs.entries import LoggedConversation
from dissat.scoring.scorer import DissatScorer, RankedReply

DISSATISFIED = "dissatisfied"
# Against people's labels the scorer's estimates of these have an AUC under 0.70, so they are not used.
UNRELIABLE = frozenset({"hallucination", "logical_error"})

_TURNS_AT_ONCE = 2000
_CHARACTERS_AT_ONCE = 1_000_000
_REPLIES_AT_ONCE = 256


class Verdict(NamedTuple):
    """Of a user's turn, `names` are its types and `level` its `p_dissatisfied`; of a reply, its problems and risk."""

    # None where no model could say.
    names: frozenset[str] | None = None
    level: float = math.nan


def verdicts(
    logs: Iterable[LoggedConversation], labeller: DissatLabeller, scorer: DissatScorer, every_reply: bool
) -> Iterator[tuple[LoggedConversation, list[Verdict]]]:
    """A verdict for each turn. Without `every_reply`, only the replies that drew a complaint are scored."""
    for batch in _batches(logs):
        found = [[Verdict()] * len(conversation.turns) for conversation in batch]
        said = ((n, i) for n, c in enumerate(batch) for i, turn in enumerate(c.turns) if turn.role == "user")
        for (n, i), (*_, label) in zip(said, label_turns(labeller, batch), strict=True):
            found[n][i] = _of_label(label, labeller.types)
        replies = (
            (n, i)
            for n, conversation in enumerate(batch)
            for i, turn in enumerate(conversation.turns)
            if turn.role == "bot" and turn.text and (every_reply or _has_complaint(found[n][i + 1 : i + 2]))
        )
        for some in batched(replies, _REPLIES_AT_ONCE):
            requests = [batch[n].before(i) for n, i in some], [[batch[n].turns[i].text] for n, i in some]
            for (n, i), [reply] in zip(some, scorer.rank_many(*requests), strict=True):
                found[n][i] = _of_reply(reply)
        yield from zip(batch, found, strict=True)


def _batches(logs: Iterable[LoggedConversation]) -> Iterator[list[LoggedConversation]]:
    batch, turns, characters = [], 0, 0
    for conversation in logs:
        batch.append(conversation)
        turns += len(conversation.turns)
        characters += len(conversation.system or "") + sum(len(turn.text) for turn in conversation.turns)
        characters += sum(len(use.arguments) + len(use.result or "") for use in conversation.tools)
        if turns >= _TURNS_AT_ONCE or characters >= _CHARACTERS_AT_ONCE:
            yield batch
            batch, turns, characters = [], 0, 0
    if batch:
        yield batch


def _has_complaint(found: Sequence[Verdict]) -> bool:
    return any(DISSATISFIED in (verdict.names or ()) for verdict in found)


def _of_label(label: Label, types: Sequence[str]) -> Verdict:
    if not label.readable:
        return Verdict()
    levels = {DISSATISFIED: label.p_dissatisfied} | {name: label.types[name] for name in types}
    return Verdict(frozenset(name for name, p in levels.items() if p >= THRESHOLD), label.p_dissatisfied)


def _of_reply(reply: RankedReply) -> Verdict:
    if not reply.readable:
        return Verdict()
    problems = frozenset(name for name, p in (reply.problems or {}).items() if p >= THRESHOLD) - UNRELIABLE
    return Verdict(problems if reply.problems else None, reply.p_dissatisfied or 0.0)
