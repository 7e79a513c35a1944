"""Which files of a folder or a zip archive are logs, and in what order they are read."""

import os
import re
from collections.abc import Iterator, Set
from functools import partial
from itertools import groupby
from pathlib import Path, PurePath
from typing import TypeVar

FEEDBACK = "message_feedback.json"
SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".log", ".parquet", ".transcript")

# As logrotate and Python's logging name them: chat.log.2.gz, chat.log-20260304, chat.log.2026-03-04.
_LOG_NAME = re.compile(
    rf"(?P<base>.+(?:{'|'.join(map(re.escape, SUFFIXES))}))"
    r"(?:\.(?P<age>\d{1,4})|[._-](?P<date>\d{4}-?\d\d[\d_T-]*))?(?:\.gz)?",
    re.IGNORECASE,
)
# As loguru and Logback do: chat.2026-03-04.log, chat.1.log. Only chat.log beside it shows that this is rotation.
_MARK_INSIDE = re.compile(r"(.+?)(\.\d{1,4}|[._-]\d{4}-?\d\d[\d_T-]*)(\.log)(?:\.gz)?")
_DATE = re.compile(r"(?<!\d)20\d\d([-_./]?)[01]\d\1[0-3]\d(?!\d)")
_EXPORTED = re.compile(r"conversations(?:-\d+)?\.json")
_BESIDE_AN_EXPORT = (
    "user.json",
    "users.json",
    "chat.html",
    "export_manifest.json",
    "shared_conversations.json",
    FEEDBACK,
)
_Path = TypeVar("_Path", bound=PurePath)


def files_under(folder: Path) -> list[Path]:
    """At any depth and through links, each file once. Hidden ones are passed over."""
    found: list[Path] = []
    seen: set[Path] = set()
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        folders[:] = sorted(name for name in folders if name[0] != "." and _is_new(Path(parent, name), seen))
        seen.add(Path(parent).resolve())
        paths = (Path(parent, name) for name in sorted(names) if name[0] != ".")
        found += [path for path in paths if path.is_file() and _is_new(path, seen)]
    return found


def _raise(error: OSError) -> None:
    raise error


def _is_new(path: Path, seen: set[Path]) -> bool:
    is_new = (real := path.resolve()) not in seen
    seen.add(real)
    return is_new


def logs_among(paths: list[_Path]) -> list[_Path]:
    """Beside ChatGPT's or Claude's conversations lie the account's details and its uploads, which are no logs."""
    with_conversations = {path.parent for path in paths if _EXPORTED.fullmatch(path.name)}
    exports = {path.parent for path in paths if path.name in _BESIDE_AN_EXPORT} & with_conversations
    logs = (path for path in paths if _LOG_NAME.fullmatch(path.name))
    kept = [path for path in logs if _EXPORTED.fullmatch(path.name) or exports.isdisjoint(path.parents)]
    return sorted(kept, key=partial(_age, set(kept)))


def _age(others: Set[PurePath], path: PurePath) -> tuple[PurePath, int, bool, str]:
    name = path.name
    if (inside := _MARK_INSIDE.fullmatch(name)) and path.with_name(inside[1] + inside[3]) in others:
        name = inside[1] + inside[3] + inside[2]
    if not (found := _LOG_NAME.fullmatch(name)):
        return path, 0, False, ""
    return path.with_name(found["base"]), -int(found["age"] or -1), not found["date"], found["date"] or ""


def differ_by_day(name: str, other: str) -> bool:
    """As chat-2026-03-01.jsonl and chat-2026-03-02.jsonl do."""
    return name != other and _DATE.sub("", name) == _DATE.sub("", other)


def rotations(paths: list[_Path]) -> Iterator[list[_Path]]:
    """The files of one rotated log together, oldest first, since a conversation may run from one into the next."""
    age = partial(_age, set(paths))
    for _, group in groupby(paths, key=lambda path: age(path)[0]):
        files = sorted(group, key=age)
        yield from [files] if len(set(map(age, files))) == len(files) else ([path] for path in files)
