"""Keep out of training whatever a measured set also holds."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from dissat_training.corpora.records import Case, Dialogue, letters

# Shorter exchanges ("hi", "hello, how are you?") recur without being the same conversation.
_TELLING_LETTERS = 40


def _exchanges(record: Dialogue | Case) -> Iterator[tuple[str, str]]:
    if isinstance(record, Dialogue):
        said = [text for turn in record.turns if (text := letters(turn.text))]
        pairs = list(pairwise(said))
    else:
        said = [letters(turn.text) for turn in record.context]
        pairs = [*pairwise(said), *((last, letters(reply.text)) for last in said[-1:] for reply in record.replies)]
    yield from (pair for pair in pairs if len(pair[0]) + len(pair[1]) >= _TELLING_LETTERS)


class Overlap:
    """`record in overlap` when it is a measured conversation, or shares a telling exchange with one."""

    def __init__(self, measured: Iterable[Dialogue | Case]) -> None:
        self._seen: set[object] = set()
        for record in measured:
            self._seen.add(record.key)
            self._seen.update(_exchanges(record))

    def __contains__(self, record: Dialogue | Case) -> bool:
        return record.key in self._seen or not self._seen.isdisjoint(_exchanges(record))
