"""`DissatLabeller`: the ways in which an utterance shows dissatisfaction (See & Manning, section 3)."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from dissat.batches import batched
from dissat.engine.bundle import LABELS, open_bundle
from dissat.engine.hub import locate
from dissat.engine.runtime import Device, open_session
from dissat.errors import InputError, InputTypeError
from dissat.labelling.embedder import Embedder
from dissat.labelling.label_set import ANY, TYPES, Entry, key_of, type_names
from dissat.labelling.memory import IndexKind, Memory
from dissat.labelling.patterns import matching_types
from dissat.threads import Lock, in_thread

# From here up, a probability is a yes.
THRESHOLD = 0.5
BATCH = 2048

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Neighbour:
    text: str
    types: tuple[str, ...]
    similarity: float


@dataclass(frozen=True, slots=True)
class Label:
    """`types` has a probability for each type, and for `"any"`.

    `source` says what decided: a `"stored"` label; a `"regex"` for the types in `matched` and the neighbours
    for the rest; or the neighbours (`"knn"`) alone. `neighbours` are the nearest labelled utterances.
    """

    p_dissatisfied: float
    types: dict[str, float]
    source: Literal["stored", "regex", "knn"]
    matched: tuple[str, ...]
    neighbours: tuple[Neighbour, ...]

    def to_dict(self, include_text: bool = False) -> dict[str, Any]:
        """The neighbours' text is left out unless asked for: it may be another user's."""
        neighbours = [
            ({"text": n.text} if include_text else {}) | {"types": list(n.types), "similarity": n.similarity}
            for n in self.neighbours
        ]
        return asdict(self) | {"matched": list(self.matched), "neighbours": neighbours}


class DissatLabeller:
    """Labels what a user said.

    >>> label = DissatLabeller().label("no, you got me wrong, that is not what I asked")
    >>> label.types["misheard"], label.source
    (1.0, 'regex')

    Args:
        model: An embedder bundle's folder or hub id; by default the one in the wheel.
        device: As for `DissatScorer`; so are `threads` and `revision`.
        labels: A label set's file, as `save()` writes it; by default the bundle's own.
        counted: The types that count towards `p_dissatisfied`; by default all but a friendly goodbye.
        index: `"exact"`, `"hnsw"` (from the `knn` extra), or `"auto"` for hnswlib on a large set.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        *,
        labels: str | os.PathLike[str] | None = None,
        counted: Iterable[str] | None = None,
        index: IndexKind = "auto",
        revision: str | None = None,
    ) -> None:
        if isinstance(model, str | os.PathLike) and Path(model).is_file():
            raise InputError(f"{model} is a file, and model is a bundle; pass a label set as labels=")
        bundle = open_bundle(locate(model, revision, "embedder"), "embedder")
        self._session = open_session(bundle, device, threads)
        self._embedder = Embedder(bundle, self._session)
        self._k = {ANY: bundle.count("k", ANY)} | {name: bundle.count("k", name) for name in bundle.manifest["k"]}
        path = None if labels is None else Path(labels).expanduser().absolute()
        self._memory = Memory(path or bundle.file(LABELS), bundle.file(LABELS), self._embedder, index)
        if counted is not None:
            counted = type_names(counted)
            if unknown := [name for name in counted if name not in (*self.types, ANY)]:
                raise InputError(f'counted has the unknown type "{unknown[0]}"; choose from {", ".join(self.types)}')
            self._memory.labels.header["counted"] = list(counted)
        self._lock = Lock()
        self._warned = False
        self._changes: dict[str, Entry | None] = {}
        self._settings: dict[str, Any] = {"model": None if model is None else bundle.folder, "device": device}
        self._settings |= {"threads": threads, "labels": path, "index": index}

    @property
    def device(self) -> str:
        """Where the model really runs: `"cpu"` or `"cuda"`."""
        return self._session.device

    @property
    def types(self) -> tuple[str, ...]:
        """The built-in types, then the label set's own."""
        return (*TYPES, *sorted({*self._memory.type_counts}.difference(TYPES)))

    def label(self, text: str) -> Label:
        """
        >>> DissatLabeller().label("stop the timer").p_dissatisfied < 0.5
        True
        """
        return self._label([key_of(text)])[0]

    def label_many(self, texts: Iterable[str]) -> list[Label]:
        """The labels that `label()` gives, in order and faster.

        >>> [label.types["wants_human"] for label in DissatLabeller().label_many(["get me a human", ""])]
        [1.0, 0.0]
        """
        if isinstance(texts, str | bytes | Mapping) or not isinstance(texts, Iterable):
            raise InputTypeError(f"texts is a list of utterances, not {type(texts).__name__}; for one, use label()")
        keys = (_key_at(place, text) for place, text in enumerate(texts))
        return [label for batch in batched(keys, BATCH) for label in self._label(batch)]

    async def label_async(self, text: str) -> Label:
        return await in_thread(self.label, text)

    async def label_many_async(self, texts: Iterable[str]) -> list[Label]:
        return await in_thread(self.label_many, texts)

    def add(self, text: str, types: Iterable[str]) -> None:
        """Store an utterance's types, in place of any that it had. `[]` is none, and a type may be your own.

        >>> labeller = DissatLabeller()
        >>> labeller.add("this costs far too much", ["price"])
        >>> labeller.label("This costs far too much.").types["price"]
        1.0
        """
        if not (key := key_of(text)):
            raise InputError("a labelled utterance needs some text")
        self._put(key, Entry(text, type_names(types)))

    def remove(self, text: str) -> bool:
        """Forget an utterance's label. False if it had none."""
        return self._put(key_of(text), None)

    def save(self, path: str | os.PathLike[str] | None = None) -> None:
        """Write the whole label set, for `DissatLabeller(labels=path)`; by default to the file that it came from."""
        if (path := path or self._settings["labels"]) is None:
            raise InputError('name a file for the labels, as in save("labels.jsonl")')
        with self._lock:
            self._memory.save(Path(path).expanduser())

    def _put(self, key: str, entry: Entry | None) -> bool:
        with self._lock:
            had = key in self._memory.labels.entries
            self._memory.put(key, entry)
            self._changes[key] = entry
        return had

    def _label(self, keys: Sequence[str]) -> list[Label]:
        distinct = [key for key in dict.fromkeys(keys) if key]
        vectors = self._embedder(distinct, self._warn)
        with self._lock:
            # A type with three examples could never win a vote among ten.
            counts, usual = self._memory.type_counts, self._k[ANY]
            k = {name: min(self._k.get(name, usual), counts[name]) for name in self.types}
            k[ANY] = min(usual, counts.total())
            found = dict(zip(distinct, self._memory.nearest(vectors, max(1, *k.values())), strict=True))
            stored = {key: self._memory.labels.entries.get(key) for key in distinct}
        counted = self._memory.labels.header.get("counted")
        return [_decide(key, stored.get(key), found.get(key, []), k, counted) for key in keys]

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            _log.warning(
                "the model cannot read some of this text, so its labels mean little (the shipped model reads "
                "English only); this is logged once"
            )

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Entry | None], dict[str, Any]]:
        with self._lock:
            return self._settings, dict(self._changes), self._memory.labels.header

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Entry | None], dict[str, Any]]) -> None:
        settings, changes, header = state
        DissatLabeller.__init__(self, **settings)
        self._memory.labels.header = dict(header)
        for key, entry in changes.items():
            self._put(key, entry)


def _key_at(place: int, text: str) -> str:
    try:
        return key_of(text)
    except InputError as error:
        raise type(error)(f"texts[{place}]: {error}") from None


def _decide(
    key: str, stored: Entry | None, nearest: list[tuple[Entry, float]], k: Mapping[str, int], counted: list[str] | None
) -> Label:
    """The paper's rule: a stored label, else 1 on a match, else the mean label of the k nearest."""
    voters = [stored] if stored else [entry for entry, _ in nearest]
    size = {name: max(1, min(most, len(voters))) for name, most in k.items()}
    votes = dict.fromkeys(k, 0)
    for place, entry in enumerate(voters):
        for name in (*entry.types, ANY) if entry.types else ():
            votes[name] += place < size[name]
    types = {name: votes[name] / size[name] for name in k}
    dissatisfied = sum(entry.counts(counted) for entry in voters[: size[ANY]]) / size[ANY]
    if matched := () if stored else matching_types(key):
        types |= dict.fromkeys((*matched, ANY), 1.0)
        dissatisfied = 1.0 if Entry(key, matched).counts(counted) else dissatisfied
    neighbours = tuple(Neighbour(entry.text, entry.types, cosine) for entry, cosine in nearest)
    return Label(dissatisfied, types, "stored" if stored else "regex" if matched else "knn", matched, neighbours)
