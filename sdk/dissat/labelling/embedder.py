"""Utterances to unit vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import MANIFEST, WEIGHTS, Bundle
from dissat.engine.manifests import Count
from dissat.engine.packing import Ids, equal_lengths, pack, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError

Vectors = NDArray[np.float32]

INPUTS = ("token_ids", "positions", "reply_slots", "token_slots")
_RECENT = 256


@dataclass(frozen=True)
class EmbedderDetails:
    """What an embedder's manifest must say."""

    dimensions: Count
    # The neighbours that vote, for each type and for "any".
    k: Mapping[str, Count]


class Embedder:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        self._session, self._packer = session, packer_for(bundle)
        self.dimensions = bundle.details(EmbedderDetails).dimensions
        if session.outputs.get("vectors", [])[1:] != [self.dimensions]:
            raise BundleError(f'{bundle.folder / MANIFEST}: "dimensions" does not match the graph')
        # Vectors from other weights are stale.
        self.identity: str = bundle.checksums[WEIGHTS]
        # A turn comes back as the next one's context. This is replaced whole, so threads need no lock.
        self._recent: dict[Ids, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        rows, recent = [self._packer.reply(text).ids for text in texts], self._recent
        found = {ids: recent[ids] for ids in rows if ids in recent}
        for batch in equal_lengths([ids for ids in rows if ids not in found]):
            packed = pack([], batch, self._packer.layout.causal)
            found.update(zip(batch, self._session.run(packed)[0], strict=True))
        if len(found) <= _RECENT:
            self._recent = found | recent if len(recent) < _RECENT else found
        # Vectors are stored in fp16. Rounding now makes a loaded label set answer as a new one does.
        return np.array([found[ids] for ids in rows], np.float16).reshape(-1, self.dimensions).astype(np.float32)
