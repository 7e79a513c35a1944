"""The index kept beside a label set. It only saves time: what is missing, damaged or stale is built again."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dissat.labelling.embedder import Vectors
from dissat.labelling.neighbours import Exact, Hnsw
from dissat.storage import checksum, staged_file

_log = logging.getLogger(__name__)


def _digests(keys: Sequence[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.blake2b(key.encode(), digest_size=8).digest() for key in keys), "<u8")


def vectors_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.name}.npz")


def _graph_path(labels: Path) -> Path:
    return labels.with_name(f"{labels.name}.hnsw")


def read_index(labels: Path, embedder: str, keys: Sequence[str]) -> tuple[dict[str, Vectors], Path | None]:
    """The vectors that it has for `keys`, and the graph if that is of exactly these."""
    try:
        with vectors_path(labels).open("rb") as file, np.load(file) as saved:
            if saved["embedder"] != embedder:
                return {}, None
            known = dict(zip(saved["digests"].tolist(), saved["vectors"].astype(np.float32), strict=True))
            graph_checksum = str(saved["graph"])
    except Exception as error:  # The archive and numpy each fail in their own way.
        _log.debug("not using %s: %s", vectors_path(labels), error)
        return {}, None
    vectors = {key: known[digest] for key, digest in zip(keys, _digests(keys).tolist(), strict=True) if digest in known}
    graph = _graph_path(labels)
    fresh = len(vectors) == len(keys) == len(known) and graph.is_file() and checksum(graph) == graph_checksum
    return vectors, graph if fresh else None


def write_index(labels: Path, embedder: str, keys: Sequence[str], vectors: Vectors, search: Exact | None) -> None:
    graph_checksum = ""
    if isinstance(search, Hnsw):
        with staged_file(_graph_path(labels)) as staging:
            search.save(staging)
            graph_checksum = checksum(staging)
    with staged_file(vectors_path(labels)) as staging, staging.open("wb") as file:
        np.savez(file, embedder=embedder, digests=_digests(keys), vectors=vectors.astype("<f2"), graph=graph_checksum)
