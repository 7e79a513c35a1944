"""What the monitor's network reads of a turn, shared by training and inference."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.batches import batched
from dissat.conversation import Conversation, Turn
from dissat.engine.bundle import MANIFEST, Bundle
from dissat.engine.encoded import AttendingGraph
from dissat.engine.packing import pack_together, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError
from dissat.labelling.context import TURNS_READ
from dissat.labelling.labeller import DissatLabeller, Label, label_readable
from dissat.monitoring.details import ALL_FEATURES, Interface
from dissat.monitoring.events import Event, topic_name
from dissat.monitoring.features import Tally
from dissat.monitoring.setbacks import WINDOW, scaled_setbacks
from dissat.readability import readable

TURN_VECTORS = "turn_vectors"
TURNS_AT_ONCE = 2048

Floats = NDArray[np.float32]
# A turn, after those that came just before it.
Window = Sequence[Event]


class TurnEncoder:
    """The scorer's encoder. It reads each turn alone, so a turn is encoded once."""

    def __init__(self, bundle: Bundle, session: Session) -> None:
        self._session, self._packer = session, packer_for(bundle)
        layout = self._packer.layout
        self._graph = AttendingGraph(session, layout.control_id) if layout.attends else None
        if not self._graph and TURN_VECTORS not in session.outputs:
            raise BundleError(f"{bundle.folder / MANIFEST}: the monitor needs a scorer with an encoder, such as MiniLM")
        self.depth = layout.turns
        self._silence = [(self._packer.turn("").ids,)]

    def __call__(self, texts: Sequence[str]) -> Floats:
        rows = [self._packer.turn(text).ids for text in texts]
        if self._graph:
            return self._graph.turn_vectors(rows)
        # This graph sums the states itself, and would round them otherwise in a batch.
        packed = ((ids, pack_together(self._silence, [ids], self._packer.layout)) for ids in set(rows))
        found = {ids: self._session.run(inputs)[1][-1] for ids, inputs in packed}
        return np.array([found[ids] for ids in rows])


class TurnInputs(NamedTuple):
    """What the scorer's encoder and the labeller make of a turn."""

    vector: Floats
    # The types, and then `p_dissatisfied`. Zeros for the bot's turn, and for one that cannot be read.
    label: Floats
    readable: bool


class TurnReader:
    def __init__(
        self, encoder: TurnEncoder, labeller: DissatLabeller, interface: Interface, topics: Sequence[str]
    ) -> None:
        if missing := [name for name in interface.types if name not in labeller.types]:
            raise BundleError(f'the monitor reads the type "{missing[0]}", which its labeller lacks; upgrade dissat')
        self.encoder, self._labeller, self._types = encoder, labeller, interface.types
        self._topics = list(map(topic_name, topics))
        self._columns = np.array([list(ALL_FEATURES).index(name) for name in interface.features], np.intp)

    def read(self, windows: Iterable[Window]) -> Iterator[TurnInputs]:
        """For the last turn of each window. It is the same alone as in a batch."""
        for batch in batched(windows, TURNS_AT_ONCE):
            vectors = self.encoder([window[-1].text for window in batch])
            of_users = [window for window in batch if window[-1].role == "user"]
            texts, contexts = [window[-1].text for window in of_users], list(map(_context, of_users))
            labels = iter(label_readable(self._labeller, texts, contexts))
            for (*_, turn), vector in zip(batch, vectors, strict=True):
                label = next(labels) if turn.role == "user" else None
                # A state keeps the vector, and should not keep the whole batch with it.
                yield TurnInputs(vector.copy(), self._values(label), label.readable if label else readable(turn.text))

    def _values(self, label: Label | None) -> Floats:
        if label is None or not label.readable:
            return np.zeros(len(self._types) + 1, np.float32)
        # The network learned from a labeller that was not calibrated.
        dissatisfied = self._labeller.level.undone(label.p_dissatisfied)
        return np.array([*(label.types[name] for name in self._types), dissatisfied], np.float32)

    def features(self, window: Window, tally: Tally) -> Floats:
        """`tally` includes the window's last turn."""
        return np.concatenate([tally.scaled(self._topics), scaled_setbacks(window)])[self._columns]


def windows(events: Sequence[Event]) -> Iterator[Window]:
    """One for each turn of a conversation."""
    return (events[max(0, end - WINDOW) : end] for end in range(1, len(events) + 1))


def _context(window: Window) -> Conversation:
    return Conversation(tuple(Turn(turn.role, turn.text) for turn in window[-1 - TURNS_READ : -1]))
