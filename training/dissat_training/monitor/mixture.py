"""What the shipped monitor learns from."""

from collections import Counter
from pathlib import Path

from dissat_training.corpora import follow_ups
from dissat_training.corpora.catalogue import credit
from dissat_training.monitor.assistants import real_chats, written_chats
from dissat_training.monitor.composed import composed
from dissat_training.monitor.labelled import RATED_CORPORA, Labelled, from_corpora, written_tasks

# Both labellings of dbdc3, as two crowds are less noisy than one.
_JUDGED = ("dbdc3:dev", "dbdc3:revised-dev", *RATED_CORPORA, "sgd")
# Those that can be downloaded. The other chats are read if they are there.
CORPORA = (*_JUDGED, *follow_ups.PUBLISHED)

_MOST_TURNS = 32_000


def mixture(data: Path) -> list[Labelled]:
    """A sample of the larger corpora without their test parts, the labelled chats, and what is written or composed."""
    found, turns = [], Counter[str]()
    for conversation in sorted(from_corpora(_JUDGED, data), key=lambda conversation: conversation.key):
        if conversation.part != "test" and turns[conversation.source] < _MOST_TURNS:
            turns[conversation.source] += len(conversation.events)
            found.append(conversation)
    found += [*written_tasks(), *real_chats(data), *written_chats()]
    return [*found, *composed(found)]


def credits_of(data: Path) -> list[dict[str, str]]:
    """For the manifest."""
    written = ("conversations.jsonl", "follow_ups/*.jsonl", "commands.toml")
    corpora = map(credit, (*_JUDGED, *follow_ups.present(data)))
    return [*corpora, *({"name": name, "licence": "Apache-2.0; model-written"} for name in written)]
