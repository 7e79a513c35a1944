"""Utterances to unit vectors."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import MANIFEST, WEIGHTS, Bundle
from dissat.engine.cache import ENTRY_BYTES, Cache
from dissat.engine.manifests import Count
from dissat.engine.packing import Ids, equal_lengths, pack_alone, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError

Vectors = NDArray[np.float32]

INPUTS = ("token_ids", "positions", "reply_slots", "token_slots")
_RECENT_BYTES = 2_000_000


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
        # A turn comes back as the next one's context, and a bot's stock replies come back all the time.
        self._recent: Cache[bytes] = Cache(_RECENT_BYTES)

    def __call__(self, texts: Sequence[str]) -> Vectors:
        # Vectors are stored in fp16. Rounding now makes a loaded label set answer as a new one does.
        found = {text: vector for text in texts if (vector := self._recent.get(text))}
        rows = {text: self._packer.reply(text).ids for text in dict.fromkeys(texts) if text not in found}
        new: dict[Ids, bytes] = {}
        for batch in equal_lengths([*rows.values()]):
            vectors = self._session.run(pack_alone(batch))[0].astype(np.float16)
            new.update(zip(batch, map(bytes, vectors), strict=True))
        for text, ids in rows.items():
            found[text] = new[ids]
            self._recent.put(text, new[ids], len(new[ids]) + sys.getsizeof(text) + ENTRY_BYTES)
        joined = np.frombuffer(b"".join(found[text] for text in texts), np.float16)
        return joined.reshape(-1, self.dimensions).astype(np.float32)
