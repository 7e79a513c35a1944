"""`DissatLabeller`: the ways in which an utterance shows dissatisfaction (See & Manning, section 3)."""

import logging
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import repeat, zip_longest
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dissat.batches import batched
from dissat.engine.bundle import LABELS, MANIFEST, open_bundle
from dissat.engine.devices import Device, onnxruntime
from dissat.engine.hub import locate
from dissat.engine.level import Level, level_of
from dissat.engine.packing import packer_for
from dissat.engine.runtime import open_session
from dissat.errors import BundleError, InputError, InputTypeError, located
from dissat.escaping import well_formed
from dissat.labelling.context import read_context
from dissat.labelling.embedder import Embedder, EmbedderDetails, Vectors
from dissat.labelling.label_set import ABOUT_A_REPLY, ANY, BEFORE, TYPES, Entry, checked_counted, key_of, type_names
from dissat.labelling.memory import IndexKind, Memory, Nearest
from dissat.labelling.own_words import FILE, REACH, own_words
from dissat.labelling.patterns import matching_types
from dissat.labelling.saving import Changes, merge_into
from dissat.labelling.space import SaidInContext, Space
from dissat.masking import masked
from dissat.normalising import clipped, normalise
from dissat.readability import readable
from dissat.reading.objects import refuse_frame
from dissat.threads import Lock, in_thread, meanwhile

# From here up, a probability is a yes.
THRESHOLD = 0.5
BATCH = 1024
# A larger k suits only a large label set.
_PAPER_K = 30
# A label set with this share of other languages was made for them.
_MULTILINGUAL = 0.1
_NONE_NEAR = Nearest([], np.zeros(0, np.float32))

Source = Literal["stored", "regex", "knn"]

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
    `readable` is False for a language that the model does not know, and the probabilities then mean little.
    """

    p_dissatisfied: float
    types: dict[str, float]
    source: Source
    matched: tuple[str, ...]
    neighbours: tuple[Neighbour, ...]
    readable: bool = True

    def to_dict(self, include_text: bool = False) -> dict[str, Any]:
        """The neighbours' text is left out unless asked for: it may be another user's."""
        neighbours = [
            ({"text": well_formed(n.text)} if include_text else {})
            | {"types": list(n.types), "similarity": n.similarity}
            for n in self.neighbours
        ]
        return asdict(self) | {"matched": list(self.matched), "neighbours": neighbours}


def _neighbours(label: Label) -> tuple[Neighbour, ...]:
    """They are made when they are first read, since they take most of a label's memory and few callers read them."""
    found: tuple[Neighbour, ...] | Nearest = _NEIGHBOURS_SLOT.__get__(label)
    if isinstance(found, Nearest):
        pairs = zip(found.entries, found.cosines.tolist(), strict=True)
        found = tuple(Neighbour(entry.text, entry.types, cosine) for entry, cosine in pairs)
        _NEIGHBOURS_SLOT.__set__(label, found)
    return found


_NEIGHBOURS_SLOT = vars(Label)["neighbours"]
Label.neighbours = property(_neighbours, _NEIGHBOURS_SLOT.__set__)  # type: ignore[assignment,misc]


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

    Raises:
        InputError: The label set is damaged or empty, or an option has no such value.
        MissingExtraError: `index` is `"hnsw"`, and hnswlib is not installed.
        DissatError: The model cannot be loaded, for the reasons that `DissatScorer` lists.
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
        with meanwhile(onnxruntime):
            bundle = open_bundle(locate(model, revision, "embedder"), "embedder")
        with meanwhile(partial(packer_for, bundle)):
            self._session = open_session(bundle, device, threads)
            self._space = Space(bundle, Embedder(bundle, self._session))
        # Of a calibrated bundle: it moves `p_dissatisfied`, so that the threshold chosen for it falls on `THRESHOLD`.
        self.level = level_of(bundle)
        self._k = bundle.details(EmbedderDetails).k
        if ANY not in self._k:
            raise BundleError(f'{bundle.folder / MANIFEST} has no "k.{ANY}"')
        path = None if labels is None else Path(labels).expanduser().absolute()
        self._memory = Memory(path or bundle.file(LABELS), bundle.file(LABELS), self._space, index)
        header = self._memory.labels.header
        if counted is not None:
            header["counted"] = checked_counted(counted, self.types)
        elif header.get("counted") is not None:
            with located(str(path or bundle.file(LABELS))):
                checked_counted(header["counted"], self.types)
        self._chose_counted = counted is not None
        entries = list(self._memory.labels.entries.values())
        sample = entries[:: 1 + len(entries) // 200]
        self._multilingual = sum(not readable(entry.text) for entry in sample) > _MULTILINGUAL * len(sample)
        self._lock = Lock()
        self._warned = False
        self._changes: Changes = {}
        # For each file that it has saved to, the changes since.
        self._unsaved: dict[Path, Changes] = {}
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

    def label(self, text: str, context: Any = None) -> Label:
        """The ways in which one turn of the user's shows dissatisfaction.

        >>> DissatLabeller().label("stop the timer").p_dissatisfied < 0.5
        True

        Args:
            text: What the user said.
            context: Everything before it, in any form that `rank()` takes; of plain strings, the last is the bot's.
                `[]` says that the bot has not spoken. With `None`, the text is judged alone.

        Raises:
            InputError: The text is no string, or the context is no conversation.
        """
        return self._label([_utterance(text, context)])[0]

    def label_many(
        self, texts: Iterable[str], contexts: Iterable[Any] | None = None, *, neighbours: bool = True
    ) -> list[Label]:
        """The labels that `label()` gives, in order and faster.

        >>> [label.types["wants_human"] for label in DissatLabeller().label_many(["get me a human", ""])]
        [1.0, 0.0]

        Args:
            texts: The utterances.
            contexts: A context, or `None`, for each of them.
            neighbours: With `False`, the labels' `neighbours` are left empty, which saves half their memory.

        Raises:
            InputError: As for `label()`, with the index; or the two differ in length.
        """
        batches = batched(_utterances(texts, contexts), BATCH)
        return [label for batch in batches for label in self._label(batch, neighbours)]

    async def label_async(self, text: str, context: Any = None) -> Label:
        """`label()`, in a thread."""
        return await in_thread(self.label, text, context)

    async def label_many_async(
        self, texts: Iterable[str], contexts: Iterable[Any] | None = None, *, neighbours: bool = True
    ) -> list[Label]:
        """`label_many()`, in a thread."""
        return await in_thread(self.label_many, texts, contexts, neighbours=neighbours)

    def add(self, text: str, types: Iterable[str], context: Any = None, *, annoyed: bool = False) -> None:
        """Store an utterance's types, in place of any that it had. It takes effect at once.

        >>> labeller = DissatLabeller()
        >>> labeller.add("this costs far too much", ["price"])
        >>> labeller.label("This costs far too much.").types["price"]
        1.0

        Args:
            text: What the user said.
            types: Built-in types or your own; `[]` is none.
            context: As for `label()`. The label then holds after that request and reply, and not after others.
            annoyed: Marks a `stop` as no friendly goodbye, so that it counts as dissatisfaction.

        Raises:
            InputError: The text is blank, or a type's name cannot be used.
        """
        if not key_of(text):
            raise InputError("a labelled utterance needs some text")
        notes: dict[str, Any] = {"annoyed": True} if annoyed else {}
        if (before := read_context(context)) is not None:
            notes[BEFORE] = list(before)
        entry = Entry(text, type_names(types), notes)
        self._put(entry.key, entry)

    def remove(self, text: str, context: Any = None) -> bool:
        """Forget the label that was added with this text and context.

        Args:
            text: What the user said. Case, spacing and a final full stop do not matter.
            context: The context that it was added with, if any.

        Returns:
            Whether there was such a label.

        Raises:
            InputError: The text is no string, or the context is no conversation.
        """
        return self._put(key_of(text, read_context(context)), None)

    def save(self, path: str | os.PathLike[str] | None = None) -> None:
        """Save the labels, for `DissatLabeller(labels=path)`.

        A new file gets the whole set. Into an existing one your own labels are merged, and other people's stay.

        Args:
            path: By default, the file that the labels came from.

        Raises:
            InputError: There is no path, or it is a file that is no label set.
            WriteError: It could not be written, and is as it was.
        """
        if (path := path or self._settings["labels"]) is None:
            raise InputError('name a file for the labels, as in save("labels.jsonl")')
        target, source = Path(path).expanduser().resolve(), self._settings["labels"]
        with self._lock:
            labels, changes = self._memory.labels, self._unsaved.get(target, self._changes)
            if target not in self._unsaved and not (source and source.resolve() == target):
                changes = changes | {key: e for key, e in labels.entries.items() if not self._memory.is_shipped(e)}
            merge_into(target, labels, changes, self._chose_counted)
            self._unsaved[target] = {}
            self._memory.save_index(target)

    def subjects(self, texts: Sequence[str]) -> Vectors:
        """A unit vector of what each text is about, for grouping requests. It is not part of the stable interface."""
        return self._space.subjects(texts)

    def _put(self, key: str, entry: Entry | None) -> bool:
        with self._lock:
            had = key in self._memory.labels.entries
            self._memory.put(key, entry)
            if had or entry:
                for changes in (self._changes, *self._unsaved.values()):
                    changes[key] = entry
        return had

    def _label(
        self, utterances: Sequence[SaidInContext], neighbours: bool = True, only_readable: bool = False
    ) -> list[Label]:
        keys = {utterance: key_of(utterance.text) for utterance in dict.fromkeys(utterances)}
        distinct = [utterance for utterance, key in keys.items() if key]
        foreign = set() if self._multilingual else {u for u in keys if not readable(u.text)}
        # A pattern makes a label readable in any language, and leaves its other types to the neighbours.
        skipped = {u for u in foreign if not _matched(u)} if only_readable else set()
        vectors = self._space(embedded := [utterance for utterance in distinct if utterance not in skipped])
        with self._lock:
            if not self._memory.labels.entries:
                raise InputError("every label has been removed, so every user would seem content; add some")
            # A type with three examples could never win a vote among ten.
            counts, usual = self._memory.type_counts, self._k[ANY]
            most = max(_PAPER_K, math.isqrt(len(self._memory.labels.entries)))
            k = {name: min(self._k.get(name, usual), counts[name], most) for name in self.types}
            k[ANY] = min(usual, counts.total(), most)
            found = dict(zip(embedded, self._memory.nearest(vectors, max(1, *k.values())), strict=True))
            stored = {u: self._stored(u, keys[u]) or self._stored_masked(u) for u in distinct}
        counted = self._memory.labels.header.get("counted")
        labels, is_calibrated = [], self.level != Level()
        for utterance in utterances:
            # An attachment alone says as little as silence.
            nearest = _NONE_NEAR if own_words(utterance.text) == FILE else found.get(utterance, _NONE_NEAR)
            dissatisfied, types, matched = _decide(utterance, entry := stored.get(utterance), nearest, k, counted)
            source: Source = "stored" if entry else "regex" if matched else "knn"
            if not (is_read := source != "knn" or utterance not in foreign):
                self._warn()
            dissatisfied = self.level(dissatisfied) if is_calibrated else dissatisfied
            near: Any = nearest if neighbours else ()  # See `_neighbours`.
            labels.append(Label(dissatisfied, types, source, matched, near, is_read))
        return labels

    def _stored(self, utterance: SaidInContext, key: str) -> Entry | None:
        """A label of the user's always holds. One of ours gives way where the context may tell otherwise."""
        entries, is_shipped = self._memory.labels.entries, self._memory.is_shipped
        alone = entries.get(key)
        if utterance.before is None:
            return alone
        in_context = entries.get(key_of(*utterance)) if key in self._memory.said_in_context else None
        for entry in (in_context, alone):
            if entry and not is_shipped(entry):
                return entry
        if in_context or not alone:
            return in_context
        if utterance.before:
            return alone if alone.types or not self._space.reads_context else None
        return alone if ABOUT_A_REPLY.isdisjoint(alone.types) else None

    def _stored_masked(self, utterance: SaidInContext) -> Entry | None:
        """`dissat annotate` stores a turn without its secrets."""
        if not self._memory.has_masks:
            return None
        before = None if utterance.before is None else tuple(map(masked, utterance.before))
        text = masked(utterance.text)
        return self._stored(SaidInContext(text, before), key_of(text))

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
        self._chose_counted = header.get("counted") != self._memory.labels.header.get("counted")
        self._memory.labels.header = dict(header)
        for key, entry in changes.items():
            self._put(key, entry)


def label_readable(labeller: DissatLabeller, texts: Sequence[str], contexts: Sequence[Any]) -> list[Label]:
    """`label_many()` without neighbours, but a label that is not `readable` takes no time, and has 0 for each type."""
    batches = batched(_utterances(texts, contexts), BATCH)
    return [label for batch in batches for label in labeller._label(batch, neighbours=False, only_readable=True)]


def _utterance(text: str, context: Any) -> SaidInContext:
    if not isinstance(text, str):
        raise InputTypeError(f"an utterance is a string, not {type(text).__name__}")
    return SaidInContext(clipped(text.strip(), REACH), read_context(context))


def _utterances(texts: Iterable[str], contexts: Iterable[Any] | None) -> Iterator[SaidInContext]:
    for name, given in (("texts", texts), ("contexts", () if contexts is None else contexts)):
        refuse_frame(given, name)
        if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
            raise InputTypeError(f"{name} is a list, not {type(given).__name__}; for one utterance, use label()")
    missing: Any = object()
    pairs = zip(texts, repeat(None)) if contexts is None else zip_longest(texts, contexts, fillvalue=missing)
    for place, (text, context) in enumerate(pairs):
        if text is missing or context is missing:
            raise InputError(f"texts and contexts differ in length: one ends after {place}; give each text its context")
        try:
            yield _utterance(text, context)
        except InputError as error:
            raise type(error)(f"{'contexts' if isinstance(text, str) else 'texts'}[{place}]: {error}") from None


def _decide(
    utterance: SaidInContext,
    stored: Entry | None,
    nearest: Nearest,
    k: Mapping[str, int],
    counted: list[str] | None,
) -> tuple[float, dict[str, float], tuple[str, ...]]:
    """The paper's rule: a stored label, else 1 on a match, else the mean label of the k nearest.

    It gives a label's `p_dissatisfied`, `types` and `matched`.
    """
    voters = [stored] if stored else nearest.entries
    # Most voters have no type, and only add to the count that the rest are divided by.
    typed = [(place, entry) for place, entry in enumerate(voters) if entry.types]
    matched = () if stored else _matched(utterance)
    if utterance.before == () and not stored:
        typed = [(place, replace(entry, types=_without_a_reply(entry.types))) for place, entry in typed]
    votes = Counter(name for place, e in typed if e.types for name in (*e.types, ANY) if place < (k[name] or 1))
    types = dict.fromkeys(k, 0.0) | {name: count / (min(k[name], len(voters)) or 1) for name, count in votes.items()}
    size = min(k[ANY], len(voters)) or 1
    dissatisfied = sum(entry.counts(counted) for place, entry in typed if place < size) / size
    if matched:
        types |= dict.fromkeys((*matched, ANY), 1.0)
        dissatisfied = 1.0 if Entry(utterance.text, matched).counts(counted) else dissatisfied
    return dissatisfied, types, matched


def _matched(utterance: SaidInContext) -> tuple[str, ...]:
    types = matching_types(normalise(own_words(utterance.text)))
    return _without_a_reply(types) if utterance.before == () else types


def _without_a_reply(types: tuple[str, ...]) -> tuple[str, ...]:
    """Before the bot has spoken, nothing is a complaint about it."""
    return tuple(name for name in types if name not in ABOUT_A_REPLY)
