"""A label set with its index, kept in step. The caller holds a lock."""

import logging
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np

from dissat.errors import InputError
from dissat.labelling.embedder import Embedder, Vectors
from dissat.labelling.index_file import read_index, write_index
from dissat.labelling.label_set import Entry, read_label_set, write_label_set
from dissat.labelling.neighbours import Exact, Hnsw

IndexKind = Literal["auto", "exact", "hnsw"]

_log = logging.getLogger(__name__)
# Below this, exact search takes less time than embedding the query, and needs no graph built.
_HNSW_FROM = 10_000
_EMBEDDED_AT_ONCE = 4096


class Memory:
    def __init__(self, path: Path, bundled: Path, embedder: Embedder, kind: IndexKind) -> None:
        """`bundled` is the embedder's own label set, whose vectors serve any set that grew from it."""
        if kind not in ("auto", "exact", "hnsw"):
            raise InputError(f'index is "auto", "exact" or "hnsw", not {kind!r}')
        self._embedder = embedder
        self.labels = read_label_set(path)
        keys = list(self.labels.entries)
        self._rows = {key: row for row, key in enumerate(keys)}
        self._entries = list(self.labels.entries.values())
        self.type_counts = Counter(name for entry in self._entries for name in entry.types)

        known, graph = read_index(path, embedder.identity, keys)
        stale = len(known) < len(keys)
        if stale:
            known |= read_index(bundled, embedder.identity, keys)[0]
        missing = [key for key in keys if key not in known]
        for start in range(0, len(missing), _EMBEDDED_AT_ONCE):
            part = missing[start : start + _EMBEDDED_AT_ONCE]
            known.update(zip(part, embedder(part), strict=True))
        vectors = np.array([known[key] for key in keys], np.float32).reshape(-1, embedder.dimensions)
        approximate = kind == "hnsw" or (kind == "auto" and len(keys) >= _HNSW_FROM and bool(find_spec("hnswlib")))
        self._search = Hnsw(vectors, graph) if approximate else Exact(vectors)
        if path != bundled and (stale or (approximate and not graph)):
            self._save_index(path)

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
            self._rows[key] = self._search.add(self._embedder([key])[0])
            self._entries.append(entry)
        self.labels.entries[key] = entry
        self.type_counts.update(entry.types)

    def nearest(self, queries: Vectors, k: int) -> list[list[tuple[Entry, float]]]:
        rows, cosines = self._search.search(queries, k)
        return [
            [(self._entries[row], cosine) for row, cosine in zip(*found, strict=True)]
            for found in zip(rows.tolist(), cosines.clip(-1, 1).tolist(), strict=True)
        ]

    def save(self, path: Path) -> None:
        write_label_set(self.labels, path)
        self._save_index(path)

    def _save_index(self, path: Path) -> None:
        vectors = self._search.vectors[list(self._rows.values())]
        try:
            write_index(path, self._embedder.identity, list(self._rows), vectors, self._search)
        except OSError as error:  # A read-only folder, say.
            _log.warning("the index of %s was not saved, so loading it will be slower: %s", path, error)
