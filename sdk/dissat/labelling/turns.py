"""Labels the user turns of many conversations, in batches and with flat memory."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from dissat.batches import batched
from dissat.conversation import Conversation
from dissat.labelling.labeller import BATCH, DissatLabeller, Label

_Kind = TypeVar("_Kind", bound=Conversation)


def label_turns(labeller: DissatLabeller, conversations: Iterable[_Kind]) -> Iterator[tuple[_Kind, int, Label]]:
    """Each user turn's conversation, index and label."""
    turns = ((c, i) for c in conversations for i, turn in enumerate(c.turns) if turn.role == "user")
    for batch in batched(turns, BATCH):
        labels = labeller.label_many(conversation.turns[i].text for conversation, i in batch)
        yield from ((conversation, i, label) for (conversation, i), label in zip(batch, labels, strict=True))
