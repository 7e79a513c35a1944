"""Runs a graph whose replies attend to their context, and keeps the encoded passages for later calls.

A passage is encoded alone, so what is kept of it is what a new run would give.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.engine.cache import Cache
from dissat.engine.packing import Ids, chunks, pack
from dissat.engine.runtime import Session

CACHE_BYTES = 24_000_000
# More turns than this at once are a log, whose turns will not be asked for again.
_MOST_KEPT_AT_ONCE = 16
# The runtime keeps the working memory of its largest run.
_ALONE_SLOTS = 384
_STATES = "new_states"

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
    """`control_id` is the token that opens a passage. A graph without inputs for cached keys encodes all anew."""

    def __init__(self, session: Session, control_id: int) -> None:
        self._session, self._key, self._empty = session, session.identity, (control_id,)
        count = sum(name.startswith("cached_") for name in session.inputs) - 1
        self._cached, self._new = attention_names(count, "cached"), attention_names(count, "new")
        heads, _, width = session.inputs[self._cached[0]] if count else (0, 0, 0)
        states = np.zeros((0, session.inputs["cached_states"][1]), np.float32)
        self._nothing = Encoded(np.zeros((count, heads, 0, width), np.float32), states)
        self._no_marks = np.zeros((1, session.inputs["marks"][1]), np.float32)

    def judge(
        self, passages: Sequence[tuple[int, Ids]], turns: int, replies: Sequence[Ids], marks: Floats
    ) -> tuple[list[float], list[list[float]]]:
        """Each reply's risk and problems, for passages given as their kind and tokens.

        The first `turns` passages are turns, whose kind is their age.
        """
        found = [encoded.get((self._key, ids)) for _, ids in passages]
        new = [ids for (_, ids), entry in zip(passages, found, strict=True) if entry is None] if self._cached else []
        wanted = ["p_dissatisfied", "problems", *([_STATES, *self._new] if new else [])]
        risks, problems, *rest = self._session.run(self._inputs(passages, found, turns, replies, marks), False, wanted)
        if new:
            self._keep(new, *rest)
        return risks.tolist(), problems.tolist()

    def turn_vectors(self, turns: Sequence[Ids]) -> Floats:
        """[turns, 2 * hidden]: the sums of each turn's states, when it is read alone."""
        found = {ids: encoded.get((self._key, ids)) for ids in turns}
        vectors = {ids: entry.states.sum(0) for ids, entry in found.items() if entry}
        new = [ids for ids, entry in found.items() if not entry]
        attention = self._new if len(new) <= _MOST_KEPT_AT_ONCE else []
        for rows in chunks(new, _ALONE_SLOTS):
            states, *rest = self._session.run(self._alone(rows), False, [_STATES, *attention])
            vectors.update((ids, states[part].sum(0)) for ids, part in _parts(rows))
            if rest:
                self._keep(rows, states, *rest)
        return np.array([vectors[ids] for ids in turns])

    def shrink(self) -> None:
        """Hand back the working memory of larger runs."""
        self._session.run(self._alone([self._empty]), True)

    def _alone(self, rows: Sequence[Ids]) -> dict[str, NDArray[Any]]:
        """The graph cannot run without a context and a reply, so it gets the least of each: one token."""
        inputs = self._inputs([(0, ids) for ids in rows], [None] * len(rows), 1, [self._empty], self._no_marks)
        # A graph that caches nothing runs one attention over the whole row, whose mask needs every token's kind.
        cut = ("context_ages", "context_slots", "context_kinds") if self._cached else ("context_ages",)
        return inputs | {name: inputs[name][:1] for name in cut}

    def _inputs(
        self,
        passages: Sequence[tuple[int, Ids]],
        found: Sequence[Encoded | None],
        turns: int,
        replies: Sequence[Ids],
        marks: Floats,
    ) -> dict[str, NDArray[Any]]:
        kept = [*filter(None, found)] or [self._nothing]
        rows: list[Ids] = []
        slots: list[int] = []
        kinds: list[int] = []
        # The graph lays the new tokens after the cached ones. The slots restore the context's own order, so that sums
        # are rounded alike wherever a passage comes from.
        old_end, new_end = 0, sum(len(entry.states) for entry in kept)
        for (kind, ids), entry in zip(passages, found, strict=True):
            kinds += [kind] * len(ids)
            if entry:
                slots += range(old_end, old_end := old_end + len(ids))
            else:
                slots += range(new_end, new_end := new_end + len(ids))
                rows.append(ids)
        context_kinds = np.array(kinds, np.int64)
        # The graph's blocks cannot be empty.
        return pack(rows[::-1] or [self._empty], replies, causal=False) | {
            "marks": marks,
            "context_slots": np.array(slots, np.int64),
            "context_kinds": context_kinds,
            "context_ages": context_kinds[: sum(len(ids) for _, ids in passages[:turns])],
            "cached_states": np.concatenate([entry.states for entry in kept]),
            **dict(zip(self._cached, np.concatenate([entry.attention for entry in kept], 2), strict=True)),
        }

    def _keep(self, rows: Sequence[Ids], states: Floats, *attention: Floats) -> None:
        for ids, part in _parts(rows):
            entry = Encoded(np.array([layer[:, part] for layer in attention]), states[part].copy())
            encoded.put((self._key, ids), entry, entry.attention.nbytes + entry.states.nbytes)


def _parts(rows: Sequence[Ids]) -> Iterator[tuple[Ids, slice]]:
    """Where each lies, when they are laid end to end."""
    end = 0
    for ids in rows:
        yield ids, slice(end, end := end + len(ids))
