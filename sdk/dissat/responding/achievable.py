"""See & Manning's achievable contexts (section 7): the user is neither dissatisfied nor unclear."""

import heapq
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from statistics import fmean

from dissat.conversation import Conversation
from dissat.labelling.label_set import ANY, key_of
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.labelling.turns import label_turns
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation

_CONTEXT_TURNS = 8
_LEAST_CONFIDENCE = 0.5
_UNCLEAR = re.compile(
    r"^[\W\d_]*(?:\b(?:u+[hm]+|e+r+m*|h+m+|m+|a+h+|[b-jl-z])\b\W*)?$"  # No word, or only a sound.
    r"|(?:\b(?:a|an|the|and|but|or|because|my|your|i|i'm|um|uh|if)|\w-)$"  # Cut off.
    r"|[b-df-hj-np-tv-xz]{7}|asdf|qwert"  # Keys struck at random.
)


def _is_unclear(text: str, details: Details) -> bool:
    """Only the plain cases. The judge is asked to leave out the rest."""
    return bool(_UNCLEAR.search(key_of(text))) or fmean(details.asr_confidence or [1]) < _LEAST_CONFIDENCE


def _ending_at(conversation: Conversation, i: int) -> Conversation:
    """With the tools that were used for the reply to turn `i`, whose results a reply needs."""
    start, known = max(0, i + 1 - _CONTEXT_TURNS), conversation.before(i + 1)
    tools = tuple(replace(use, after=use.after - start) for use in known.tools if use.after > start)
    return Conversation(known.turns[start:], known.system, tools=tools)


def draw_contexts(
    logs: Iterable[LoggedConversation], labeller: DissatLabeller, count: int, seed: int
) -> list[Conversation]:
    """Up to `count`, at random. A conversation gives a second one only when all have given one."""
    rng = random.Random(seed)

    def keyed() -> Iterator[tuple[tuple[int, float], Conversation]]:
        for _, group in groupby(label_turns(labeller, logs), key=lambda found: id(found[0])):
            contexts = [
                _ending_at(c, i)
                for c, i, label in group
                if label.readable and label.types[ANY] < THRESHOLD and not _is_unclear(c.turns[i].text, c.details[i])
            ]
            rng.shuffle(contexts)
            yield from (((round_, rng.random()), context) for round_, context in enumerate(contexts))

    # Many conversations open with the same greeting, so it takes spares.
    drawn = [context for _, context in heapq.nsmallest(4 * count, keyed(), key=lambda pair: pair[0])]
    distinct = {tuple(key_of(turn.text) for turn in context.turns): context for context in drawn}
    return list(distinct.values())[:count]
