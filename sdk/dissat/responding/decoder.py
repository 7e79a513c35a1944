"""Steps a generator's graph. All samples read one copy of the prompt's keys and values, and each keeps its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dissat.engine.runtime import Session

_UNSEEN = -1e9


def cache_names(layers: int, part: str) -> list[str]:
    return [f"{part}_{kind}_{layer}" for layer in range(layers) for kind in ("keys", "values")]


class Decoder:
    """One call's state. Caches are [heads, rows, tokens, width]."""

    def __init__(self, session: Session, layers: int, heads: int, width: int) -> None:
        self._session = session
        self._shared_names, self._own_names = cache_names(layers, "shared"), cache_names(layers, "own")
        # Until there is a prompt to share, one token that nothing sees stands in for it.
        self._shared = [np.zeros((heads, 1, 1, width), np.float32)] * 2 * layers
        self._shared_tokens = 0
        self._own = [np.zeros((heads, 1, 0, width), np.float32)] * 2 * layers

    def step(
        self, token_ids: ArrayLike, temperature: float = 1, wanted: int = 1, shrink: bool = False
    ) -> NDArray[np.float32]:
        """Read [rows, tokens]. Gives the next token's probabilities as [rows, the last `wanted` tokens, vocabulary]."""
        ids = np.asarray(token_ids, np.int64)
        shared, own, new = self._shared[0].shape[2], self._own[0].shape[2], ids.shape[1]
        bias = np.triu(np.full((new, shared + own + new), _UNSEEN, np.float32), shared + own + 1)
        bias[:, self._shared_tokens : shared] = _UNSEEN
        inputs: dict[str, NDArray[Any]] = {
            "token_ids": ids,
            "positions": np.tile(np.arange(new, dtype=np.int64) + self._shared_tokens + own, (len(ids), 1)),
            "bias": bias,
            "wanted": np.arange(new - wanted, new, dtype=np.int64),
            "temperature": np.array(temperature, np.float32),
        }
        inputs.update(zip(self._shared_names + self._own_names, self._shared + self._own, strict=True))
        probabilities, *self._own = self._session.run(inputs, shrink)
        return probabilities

    def release(self) -> None:
        """On a new decoder: one small step, after which the runtime hands back its spare memory."""
        self.step([[0]], shrink=True)

    def share(self) -> None:
        """What the one row has read so far is the prompt."""
        self._shared, self._shared_tokens = self._own, self._own[0].shape[2]
        self._own = [cache[:, :, :0] for cache in self._own]

    def keep(self, rows: Sequence[int]) -> None:
        """Go on with these rows. A row that is named twice forks."""
        if list(rows) != list(range(self._own[0].shape[1])):
            index = np.array(rows)
            self._own = [cache.take(index, 1) for cache in self._own]
