"""Scott's pi between two annotators (See & Manning, appendix B)."""

import json
import logging
import os
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import LABELS, SHIPPED
from dissat.errors import InputError
from dissat.labelling.label_set import ANY, key_of, read_label_set
from dissat.logs.files import Logs
from dissat.reading.text_files import opened
from dissat.reporting.annotations import annotated

_log = logging.getLogger(__name__)
_RESAMPLES = 1000
# By item: what it is resampled with, and its labels.
_Marks = Mapping[Hashable, tuple[Hashable, frozenset[str]]]


@dataclass(frozen=True)
class Agreement:
    """On one label. `frequency` is among both annotators' judgements; `pi` is `None` where those never vary."""

    label: str
    items: int
    frequency: float
    observed: float
    pi: float | None
    low: float | None
    high: float | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def agreement(first: str | os.PathLike[str] | Logs, second: str | os.PathLike[str] | Logs) -> list[Agreement]:
    """For two label sets, or two logs with a `problems` field, on the items that both have."""
    ours, theirs = _marks(first), _marks(second)
    if not (shared := [item for item in ours if item in theirs]):
        raise InputError("the two files have no annotated item in common; give two label sets, or two copies of a log")
    if len(shared) < max(len(ours), len(theirs)):
        _log.warning("compared the %d items that both have, of %d and %d", len(shared), len(ours), len(theirs))
    numbers: dict[Hashable, int] = {}
    cluster = np.array([numbers.setdefault(ours[item][0], len(numbers)) for item in shared])
    given = [(ours[item][1], theirs[item][1]) for item in shared]
    labels = sorted({label for pair in given for marks in pair for label in marks})
    votes = {label: np.array([(label in a) + (label in b) for a, b in given]) for label in labels}
    votes[ANY] = np.array([bool(a) + bool(b) for a, b in given])
    return [scotts_pi(label, found, cluster) for label, found in votes.items()]


def scotts_pi(label: str, votes: NDArray[Any], cluster: NDArray[Any]) -> Agreement:
    """`votes` is how many of the two gave each item the label, and `cluster` what each is resampled with."""
    sums = np.column_stack([np.bincount(cluster, column) for column in (np.ones(len(votes)), votes / 2, votes != 1)])
    rng = np.random.default_rng(0)
    draws = (_pi(*sums[rng.integers(len(sums), size=len(sums))].sum(0)) for _ in range(_RESAMPLES))
    defined = [pi for pi in draws if pi is not None]
    low, high = np.percentile(defined, [2.5, 97.5]).tolist() if defined and len(sums) > 1 else (None, None)
    return Agreement(
        label, len(votes), float(votes.mean() / 2), float((votes != 1).mean()), _pi(*sums.sum(0)), low, high
    )


def _pi(items: float, given: float, agreed: float) -> float | None:
    chance = (given / items) ** 2 + (1 - given / items) ** 2
    return float((agreed / items - chance) / (1 - chance)) if chance < 1 else None


def _marks(source: str | os.PathLike[str] | Logs) -> _Marks:
    logs = source if isinstance(source, Logs) else Logs(source)
    return _of_label_set(logs.files[0]) if len(logs.files) == 1 and _is_label_set(logs.files[0]) else _of_logs(logs)


def _is_label_set(path: Path) -> bool:
    if not path.is_file():
        return False
    with opened(path, None) as file:
        try:
            row = json.loads(file.readline(1 << 20))
        except (ValueError, RecursionError):
            return False
    return isinstance(row, dict) and ("format_version" in row or {"text", "types"} <= row.keys())


def _of_label_set(path: Path) -> _Marks:
    """`dissat annotate` starts each set from the shipped labels, on which any two would agree."""
    shipped, own = (read_label_set(file).entries for file in (SHIPPED / "embedder" / LABELS, path))
    return {key: (key, frozenset(entry.types)) for key, entry in own.items() if shipped.get(key) != entry}


def _of_logs(logs: Logs) -> _Marks:
    found: dict[Hashable, tuple[Hashable, frozenset[str] | None]] = {}
    copies: Counter[int] = Counter()
    for conversation in logs:
        # A conversation is known by its words, as ids and order may differ between the files.
        copies[words := hash(tuple(key_of(turn.text) for turn in conversation.turns))] += 1
        marks, key = annotated(conversation), (words, copies[words])
        replies = (i for i, turn in enumerate(conversation.turns) if turn.role == "bot")
        found |= {(key, i): (key, marks.get(i)) for i in replies}
    given = [marks for _, marks in found.values()]
    if all(marks is None for marks in given):
        raise InputError(f'{", ".join(map(str, logs.files))}: neither a label set nor logs with a "problems" field')
    blank_is_clean = frozenset() not in given
    return {
        item: (key, marks or frozenset()) for item, (key, marks) in found.items() if marks is not None or blank_is_clean
    }
