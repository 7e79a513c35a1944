"""Runs a graph whose replies attend to their context, and keeps the encoded passages for later calls.

A passage is encoded alone, so what is kept of it is what a new run would give.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.engine.cache import Cache
from dissat.engine.packing import Ids, pack
from dissat.engine.runtime import Session

CACHE_BYTES = 24_000_000

Floats = NDArray[np.float32]


class Encoded(NamedTuple):
    # [2 * layers, heads, tokens, width]: each layer's keys, and then its values.
    attention: Floats
    # [tokens, 2 * hidden]: the top layer's states beside the middle one's.
    states: Floats


# One for the process, so that a scorer and a monitor with the same weights encode a turn once between them.
encoded: Cache[Encoded] = Cache(CACHE_BYTES)


def attention_names(count: int, part: str) -> list[str]:
    return [f"{part}_{'values' if i % 2 else 'keys'}_{i // 2}" for i in range(count)]


class AttendingGraph:
    """`control_id` is the token that opens a passage."""

    def __init__(self, session: Session, control_id: int) -> None:
        self._session, self._key, self._empty = session, session.identity, (control_id,)
        count = sum(name.startswith("cached_") for name in session.inputs) - 1
        self._cached, self._new = attention_names(count, "cached"), attention_names(count, "new")
        heads, _, width = session.inputs[self._cached[0]]
        states = np.zeros((0, session.inputs["cached_states"][1]), np.float32)
        self._nothing = Encoded(np.zeros((count, heads, 0, width), np.float32), states)

    def run(
        self,
        passages: Sequence[tuple[int, Ids]],
        turns: int,
        replies: Sequence[Ids],
        marks: Floats,
        shrink: bool = False,
    ) -> tuple[dict[str, NDArray[Any]], list[Encoded]]:
        """The graph's outputs for passages given as their kind and tokens, and each passage as encoded.

        The first `turns` passages are turns, whose kind is their age.
        """
        found = [encoded.get((self._key, ids)) for _, ids in passages]
        old = [i for i, entry in enumerate(found) if entry is not None]
        new = [i for i, entry in enumerate(found) if entry is None]
        # The graph's blocks cannot be empty.
        rows = [passages[i][1] for i in new] or [self._empty]
        lengths = [len(ids) for _, ids in passages]
        # The context keeps its order wherever a passage comes from, so that sums are rounded alike.
        starts = dict(zip(old + new, np.cumsum([0, *(lengths[i] for i in old + new)]).tolist(), strict=False))
        kept = [self._nothing, *filter(None, found)]
        kinds = np.repeat(np.array([kind for kind, _ in passages], np.int64), lengths)
        inputs = pack(rows[::-1], replies, causal=False) | {
            "marks": marks,
            "context_slots": np.concatenate([np.arange(starts[i], starts[i] + n) for i, n in enumerate(lengths)]),
            "context_kinds": kinds,
            "context_ages": kinds[: sum(lengths[:turns])],
            "cached_states": np.concatenate([entry.states for entry in kept]),
            **dict(zip(self._cached, np.concatenate([entry.attention for entry in kept], 2), strict=True)),
        }
        outputs = dict(zip(self._session.outputs, self._session.run(inputs, shrink), strict=True))
        start = 0
        for i in new:
            part = slice(start, start := start + lengths[i])
            attention = np.stack([outputs[name][:, part] for name in self._new])
            entry = found[i] = Encoded(attention, outputs["new_states"][part].copy())
            encoded.put((self._key, passages[i][1]), entry, entry.attention.nbytes + entry.states.nbytes)
        return outputs, [*filter(None, found)]

    def turn_vectors(self, turns: Sequence[Ids]) -> Floats:
        """[turns, 2 * hidden]: the sums of each turn's states, when it is read alone."""
        found = [encoded.get((self._key, ids)) for ids in turns]
        if None in found:
            found = [*self._alone(turns)]
        return np.array([entry.states.sum(0) for entry in found if entry is not None])

    def shrink(self) -> None:
        """Hand back the working memory of larger runs."""
        self._alone([], shrink=True)

    def _alone(self, turns: Sequence[Ids], shrink: bool = False) -> list[Encoded]:
        marks = np.zeros((1, self._session.inputs["marks"][1]), np.float32)
        return self.run([(0, ids) for ids in (self._empty, *turns)], 1, [self._empty], marks, shrink)[1][1:]
