"""What the monitor's network reads of a turn, shared by training and inference."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import MANIFEST, Bundle
from dissat.engine.encoded import AttendingGraph
from dissat.engine.packing import Ids, equal_lengths, pack_together, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError
from dissat.labelling.label_set import PAPER_TYPES
from dissat.labelling.labeller import Label
from dissat.monitoring.features import FEATURES

STEP_GRAPH = "step.onnx"
TURN_VECTORS = "turn_vectors"
# Those of the labeller's types that a monitor's graph reads.
TYPES = (*PAPER_TYPES, "unhelpful", "wants_human")
LABEL_WIDTH = len(TYPES) + 1
# What a reading can be put down to: the turn's words, how it fits, each of the labeller's types, the features by
# group, and the memory of the turns before.
SIGNALS = tuple(dict.fromkeys(("wording", "fit", *TYPES, "complaint", *FEATURES.values(), "earlier_turns")))


class TurnEncoder:
    """The scorer's encoder. It reads each turn alone, so a turn is encoded once."""

    def __init__(self, bundle: Bundle, session: Session) -> None:
        self._session, self._packer = session, packer_for(bundle)
        layout = self._packer.layout
        self._graph = AttendingGraph(session, layout.control_id) if layout.attends else None
        if not self._graph and TURN_VECTORS not in session.outputs:
            raise BundleError(f"{bundle.folder / MANIFEST}: the monitor needs a scorer with an encoder, such as MiniLM")
        self.depth = self._packer.layout.turns

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        rows = [self._packer.turn(text).ids for text in texts]
        silence, found = [(self._packer.turn("").ids,)], dict[Ids, NDArray[np.float32]]()
        for batch in equal_lengths(rows):
            if self._graph:
                vectors = self._graph.turn_vectors(batch)
            else:
                vectors = self._session.run(pack_together(silence, batch, self._packer.layout))[1]
            found.update(zip(batch, vectors[-len(batch) :], strict=True))
        return np.array([found[ids] for ids in rows])


def label_vector(label: Label | None) -> NDArray[np.float32]:
    """`None` for the bot's turn."""
    values = [*(label.types[name] for name in TYPES), label.p_dissatisfied] if label else [0] * LABEL_WIDTH
    return np.array(values, np.float32)
