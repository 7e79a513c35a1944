"""Users' real turns after a language model's reply, with their model-labelled types."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dissat.conversation import Conversation
from dissat_training.corpora.catalogue import look_up
from dissat_training.corpora.records import Dialogue, fingerprint, is_held_out

CORPORA = ("wildchat", "realhumaneval", "llm-rubric", "hh-rlhf", "oasst", "tau-bench")
PUBLISHED = tuple(name for name in CORPORA if look_up(name)[2].origin)

_HELD_OUT = 0.25
# Kept by fingerprint, without the text.
_TYPES = Path(__file__).parent.parent / "recipes" / "follow_up_types.json"


class FollowUp(NamedTuple):
    text: str
    context: Conversation
    # Any of them means dissatisfied.
    types: tuple[str, ...]
    group: str


def present(data: Path) -> list[str]:
    """The corpora to read: all that can be downloaded, and the others if they are there."""
    return [name for name in CORPORA if name in PUBLISHED or (data / name).is_dir()]


def is_for_measuring(chat: Dialogue) -> bool:
    return is_held_out(chat, _HELD_OUT)


def labelled(chats: Iterable[Dialogue]) -> Iterator[FollowUp]:
    """Each labelled turn once, though several chats may share it."""
    types = json.loads(_TYPES.read_bytes())
    for chat in chats:
        for i, turn in enumerate(chat.turns[2:], 2):
            given = types.pop(fingerprint([chat.turns[i - 1].text, turn.text]), None) if turn.role == "user" else None
            if given is not None and turn.text.strip():
                yield FollowUp(turn.text, Conversation(chat.turns[:i]), tuple(given.split()), chat.group or chat.key)
