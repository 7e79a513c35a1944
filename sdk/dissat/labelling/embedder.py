"""Utterances to unit vectors."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import MANIFEST, WEIGHTS, Bundle
from dissat.engine.packing import Ids, equal_lengths, pack, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError

Vectors = NDArray[np.float32]

INPUTS = ("token_ids", "positions", "reply_slots", "token_slots")


class Embedder:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        self._session, self._packer = session, packer_for(bundle)
        self.dimensions = bundle.count("dimensions")
        if session.outputs.get("vectors", [])[1:] != [self.dimensions]:
            raise BundleError(f'{bundle.folder / MANIFEST}: "dimensions" does not match the graph')
        # Vectors from other weights are stale.
        self.identity: str = bundle.manifest["files"][WEIGHTS]

    def __call__(self, texts: Sequence[str], on_unreadable: Callable[[], None] | None = None) -> Vectors:
        tokens = [self._packer.reply(text) for text in texts]
        if on_unreadable and not all(t.readable for t in tokens):
            on_unreadable()
        found: dict[Ids, Vectors] = {}
        for batch in equal_lengths([t.ids for t in tokens]):
            packed = pack([], batch, self._packer.layout.causal)
            found.update(zip(batch, self._session.run(packed)[0], strict=True))
        # Vectors are stored in fp16. Rounding now makes a loaded label set answer as a new one does.
        return np.array([found[t.ids] for t in tokens], np.float16).reshape(-1, self.dimensions).astype(np.float32)
