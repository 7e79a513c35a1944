"""A label set with its index, kept in step. The caller holds a lock."""

import logging
import re
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from dissat.errors import InputError
from dissat.labelling.embedder import Vectors
from dissat.labelling.index_file import read_index, write_index
from dissat.labelling.label_set import Entry, read_label_set
from dissat.labelling.neighbours import Exact, Hnsw
from dissat.labelling.space import SaidInContext, Space

IndexKind = Literal["auto", "exact", "hnsw"]

_log = logging.getLogger(__name__)
# Below this, exact search takes less time than embedding the query, and needs no graph built.
_HNSW_FROM = 10_000
_EMBEDDED_AT_ONCE = 4096
_OUR_ORIGIN = "model-labelled"
_MASK = re.compile(r"\[(?:card|email|key|password|phone)\]")


class Nearest(NamedTuple):
    """The nearest comes first."""

    entries: list[Entry]
    cosines: Vectors


class Memory:
    def __init__(self, path: Path, bundled: Path, space: Space, kind: IndexKind) -> None:
        """`bundled` is the embedder's own label set, whose vectors serve any set that grew from it."""
        if kind not in ("auto", "exact", "hnsw"):
            raise InputError(f'index is "auto", "exact" or "hnsw", not {kind!r}')
        self._space = space
        self.labels = read_label_set(path)
        if not self.labels.entries:
            raise InputError(f"{path} holds no labels, so every user would seem content; leave it out, or add some")
        ours = {key: entry for key, entry in self.labels.entries.items() if entry.notes.get("origin") == _OUR_ORIGIN}
        self._shipped = read_label_set(bundled).entries if ours and path != bundled else ours
        keys = list(self.labels.entries)
        # Whether a label of the user's was stored with a secret masked.
        self.has_masks = any(_MASK.search(key) for key in keys if key not in ours)
        # The keys of the texts that have, or had, a label in some context. No other text's context needs a key.
        self.said_in_context = {key.partition("\n")[0] for key in keys if "\n" in key}
        self._rows = {key: row for row, key in enumerate(keys)}
        self._entries = list(self.labels.entries.values())
        self.type_counts = Counter(name for entry in self._entries for name in entry.types)

        known, graph = read_index(path, space.identity, keys)
        stale = len(known) < len(keys)
        if stale:
            known |= read_index(bundled, space.identity, keys)[0]
        missing = [key for key in keys if key not in known]
        for start in range(0, len(missing), _EMBEDDED_AT_ONCE):
            part = missing[start : start + _EMBEDDED_AT_ONCE]
            entries = [self.labels.entries[key] for key in part]
            known.update(zip(part, space([SaidInContext(e.text, e.before) for e in entries]), strict=True))
        vectors = np.array([known[key] for key in keys], np.float32).reshape(-1, space.dimensions)
        approximate = kind == "hnsw" or (kind == "auto" and len(keys) >= _HNSW_FROM and bool(find_spec("hnswlib")))
        self._search = Hnsw(vectors, graph) if approximate else Exact(vectors)
        if path != bundled and (stale or (isinstance(self._search, Hnsw) and not self._search.was_loaded)):
            self.save_index(path)

    def is_shipped(self, entry: Entry) -> bool:
        """Whether it is one of our labels, as the bundle has it. All others are the user's."""
        return entry.notes.get("origin") == _OUR_ORIGIN and self._shipped.get(entry.key) == entry

    def put(self, key: str, entry: Entry | None) -> None:
        """`None` removes it."""
        if old := self.labels.entries.get(key):
            self.type_counts -= Counter(old.types)
        if entry is None:
            if old:
                del self.labels.entries[key]
                self._search.remove(self._rows.pop(key))
            return
        if old:
            self._entries[self._rows[key]] = entry
        else:
            self._rows[key] = self._search.add(self._space([SaidInContext(entry.text, entry.before)])[0])
            self._entries.append(entry)
        self.labels.entries[key] = entry
        self.has_masks |= bool(_MASK.search(key))
        if "\n" in key:
            self.said_in_context.add(key.partition("\n")[0])
        self.type_counts.update(entry.types)

    def nearest(self, queries: Vectors, k: int) -> list[Nearest]:
        rows, cosines = self._search.search(queries, k)
        entries = self._entries
        # A label keeps its cosines, and should not keep the whole batch with them.
        return [
            Nearest([entries[row] for row in own.tolist()], near.copy())
            for own, near in zip(rows, cosines.clip(-1, 1), strict=True)
        ]

    def save_index(self, path: Path) -> None:
        vectors = self._search.vectors[list(self._rows.values())]
        try:
            write_index(path, self._space.identity, list(self._rows), vectors, self._search)
        except OSError as error:  # A read-only folder, say.
            _log.warning("the index of %s was not saved, so loading it will be slower: %s", path, error)
