"""A label set: utterances with their types, as JSON Lines that people can read and edit."""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dissat.errors import InputError, InputTypeError, located
from dissat.labelling.context import TURNS_READ, Before
from dissat.normalising import clipped, normalise
from dissat.reading.records import read_records
from dissat.storage import staged_file

# Format 2 gave a label its context. A set with no such label is still written as format 1.
FORMAT_VERSION = 2
# See & Manning, Table 1.
PAPER_TYPES = (
    "clarification", "misheard", "repetition", "criticism", "privacy", "offensive", "negative_navigation", "stop",
)  # fmt: skip
TYPES = (*PAPER_TYPES, "unhelpful", "wants_human", "asks_again")
# These need a reply to be about.
ABOUT_A_REPLY = frozenset(TYPES) - {"offensive", "stop", "wants_human"}
ANY = "any"
BEFORE = "turns_before"

_log = logging.getLogger(__name__)
_TYPE_NAME = re.compile(r"\w[\w -]{0,63}")
# Of a longer text, the opening and the end are read.
_REACH = 1000


def key_of(text: str, before: Before | None = None) -> str:
    """Utterances with one key are the same utterance. Of a context, the last exchange counts."""
    if not isinstance(text, str):
        raise InputTypeError(f"an utterance is a string, not {type(text).__name__}")
    key = normalise(clipped(text.strip(), _REACH))
    return key if before is None else "\n".join((key, *map(key_of, ("", "", *before)[-2:])))


def type_names(types: Any) -> tuple[str, ...]:
    if isinstance(types, str | bytes | Mapping) or not isinstance(types, Iterable):
        raise InputTypeError(f'types is a list of names, such as ["misheard"], or [] for none; got {types!r}')
    names = list(types)
    for name in names:
        if not isinstance(name, str) or not _TYPE_NAME.fullmatch(name):
            raise InputError(f"a type's name is up to 64 letters, digits, spaces, _ and -; got {name!r}")
    return tuple(dict.fromkeys(name.lower() if name.lower() in TYPES else name for name in names))


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    types: tuple[str, ...]
    # Whatever else its line holds, such as "origin". `"annoyed": true` marks a `stop` that is not friendly.
    notes: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError(f"a labelled utterance needs some text, not {self.text!r}")
        if ANY in self.types:
            raise InputError(f'"{ANY}" follows from the other types, and cannot be given')
        before = self.notes.get(BEFORE)
        if before is not None and not (isinstance(before, list) and all(isinstance(text, str) for text in before)):
            raise InputError(f'"{BEFORE}" is a list of texts that take turns and end with the bot\'s')

    @property
    def before(self) -> Before | None:
        """The context in which the label holds, or None for any."""
        before = self.notes.get(BEFORE)
        return None if before is None else tuple(before[-TURNS_READ:])

    @property
    def key(self) -> str:
        return key_of(self.text, self.before)

    def counts(self, counted: Iterable[str] | None) -> bool:
        """Whether it shows dissatisfaction. `None` counts everything but a friendly goodbye."""
        if counted is None:
            return self.notes.get("annoyed") is True if self.types == ("stop",) else bool(self.types)
        return any(name in self.types or (name == ANY and self.types) for name in counted)


@dataclass
class LabelSet:
    entries: dict[str, Entry] = field(default_factory=dict)
    # The first line's fields, such as "counted".
    header: dict[str, Any] = field(default_factory=dict)


def read_label_set(path: Path) -> LabelSet:
    labels = LabelSet()
    for place, row in read_records(path, "utf-8"):
        with located(place):
            if isinstance(row, dict) and "format_version" in row and "text" not in row:
                labels.header = _header(row)
                continue
            if not isinstance(row, dict) or not {"text", "types"} <= row.keys():
                raise InputError('a label is an object with "text" and "types"')
            entry = Entry(row.pop("text"), type_names(row.pop("types")), row)
        key = entry.key
        if key in labels.entries and set(labels.entries[key].types) != set(entry.types):
            _log.warning("%s: this utterance has other types on an earlier line; the later line holds", place)
        labels.entries[key] = entry
    return labels


def _header(row: dict[str, Any]) -> dict[str, Any]:
    version = row.pop("format_version")
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise InputError(f"the label set is of format {version!r}, and this dissat reads up to {FORMAT_VERSION}")
    if row.get("counted") is not None:
        row["counted"] = list(type_names(row["counted"]))
    return row


def checked_counted(counted: Iterable[str], types: Iterable[str]) -> list[str]:
    """With no type or a misspelt one, every user would seem content."""
    names, known = list(type_names(counted)), list(types)
    if unknown := [name for name in names if name not in (*known, ANY)]:
        raise InputError(f'counted has the unknown type "{unknown[0]}"; choose from {", ".join(known)}')
    if not names:
        raise InputError(f"counted names no type; choose from {', '.join(known)}")
    return names


def write_label_set(labels: LabelSet, path: Path) -> None:
    rows = ({"text": e.text, "types": e.types, **e.notes} for e in labels.entries.values())
    version = FORMAT_VERSION if any(entry.before is not None for entry in labels.entries.values()) else 1
    with staged_file(path) as staging, staging.open("wb") as file:
        for row in ({"format_version": version, **labels.header}, *rows):
            # A lone surrogate becomes the JSON escape that reads back as it.
            file.write(json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")
