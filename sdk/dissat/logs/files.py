"""`Logs`: conversations from files of any supported form."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, Literal

from dissat.errors import InputError, NotFoundError
from dissat.logs.details import DetailReader, Details
from dissat.logs.entries import EntryReader, LoggedConversation, Part, Whole, logged
from dissat.logs.fields import Fields
from dissat.logs.json_stream import JsonStream
from dissat.logs.rows import Message, Rows
from dissat.logs.tables import find_header, table_rows
from dissat.logs.transcripts import check_speakers, speaker_names, transcript_conversations
from dissat.reading import content as parts
from dissat.reading.parser import is_pair
from dissat.reading.records import STANDARD_INPUT, check_text, lines_of, located, name_of, opened, parse
from dissat.reading.roles import Roles

FORMATS = ("json", "jsonl", "csv", "tsv", "transcript")

_log = logging.getLogger(__name__)
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".log")
_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 30
_Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Logs:
    """The conversations in files, folders or `"-"`, read as you iterate.

    Each has `id`, `turns` of `role` and `text`, and can be passed to `DissatScorer`. The options are those of
    `dissat label`. `skipped` counts the bad records that `skip_bad` has passed over.
    """

    def __init__(
        self,
        paths: _Paths,
        *,
        format: str | None = None,
        encoding: str | None = None,
        roles: Mapping[str, str] | None = None,
        columns: Mapping[str, str] | None = None,
        date_order: Literal["day", "month"] | None = None,
        skip_bad: bool = False,
    ) -> None:
        if format not in (None, *FORMATS):
            raise InputError(f"format is one of {', '.join(FORMATS)}, not {format!r}")
        if date_order not in (None, "day", "month"):
            raise InputError(f'date_order is "day" or "month", not {date_order!r}')
        self.files = [f for path in ([paths] if isinstance(paths, str | os.PathLike) else paths) for f in _files(path)]
        self._format, self._encoding, self._date_order, self._skip_bad = format, encoding, date_order, skip_bad
        self._roles, self._fields = Roles(roles), Fields(columns)
        self.skipped = 0

    def __iter__(self) -> Iterator[LoggedConversation]:
        self.skipped = 0
        for path in self.files:
            name, numbers = name_of(path), count(1)
            with opened(path, self._encoding) as file, closing(Rows()) as rows:
                for entry in self._entries(file, name):
                    if isinstance(entry, Part):
                        rows.add(*entry)
                    elif (conversation := logged(entry, name, next(numbers))).turns:
                        yield conversation
                for key, messages in rows.conversations():
                    if (conversation := logged(Whole(key, messages), name, next(numbers))).turns:
                        yield conversation

    @contextmanager
    def _record(self, name: str, line: int) -> Iterator[None]:
        try:
            with located(f"{name}, line {line}"):
                yield
        except InputError as error:
            if not self._skip_bad:
                raise
            self.skipped += 1
            _log.warning("skipped %s", error)

    def _entries(self, file: IO[str], name: str) -> Iterator[Whole | Part]:
        head = file.read(_HEAD_CHARACTERS)
        if not head.strip():
            return
        reader = EntryReader(self._roles, self._fields, details := DetailReader(self._date_order))
        form = self._format or self._guess(head, name)
        if form == "json":
            yield from self._json(JsonStream(head, file), reader, name)
            return
        rest = lines_of(file)
        first = [line + "\n" for line in (head + next(rest, "")).removesuffix("\n").split("\n")]
        lines = chain(first, rest)
        if form == "transcript":
            with located(name):
                check_speakers(first, self._roles)
            yield from self._transcript(lines, details, name)
        elif form == "jsonl":
            for number, line in enumerate(lines, 1):
                if not line.isspace():
                    with self._record(name, number):
                        yield from list(reader.read(parse(line), number))
        else:
            yield from self._table(first, lines, reader, name)

    def _guess(self, head: str, name: str) -> str:
        lines = [line.strip() for line in head.split("\n") if line.strip()][:_HEAD_LINES]
        spoken = any(speaker in self._roles for speaker in speaker_names(lines))
        if lines[0][0] in "[{" and not spoken:
            if name.removesuffix(".gz").lower().endswith((".jsonl", ".ndjson")) and len(lines[0]) > 1:
                return "jsonl"
            return "jsonl" if _is_json(lines[0]) and (len(lines) > 1 or lines[0][0] == "{") else "json"
        header = find_header(lines, self._fields)
        if header and not (spoken and len(header.names) == 1) and not speaker_names(lines[header.line - 1 :][:1]):
            return "csv"
        if spoken or 2 * speaker_names(lines).total() > len(lines):
            return "transcript"
        return "jsonl" if any(line[0] == "{" and _is_json(line) for line in lines) else "csv"

    def _json(self, stream: JsonStream, reader: EntryReader, name: str) -> Iterator[Whole | Part]:
        records, bare = iter(stream), list[Any]()
        while True:
            try:
                record = next(records)
            except StopIteration:
                break
            except InputError as error:  # Nothing after broken JSON can be trusted, so it is never skipped.
                raise type(error)(f"{name}, line {stream.line}: {error}") from None
            if isinstance(record, str) or (is_pair(record) and record[0] in self._roles):
                bare.append(record)
                continue
            with self._record(name, stream.began):
                yield from list(reader.read(record, stream.began))
        with self._record(name, 1):
            yield from list(reader.read({"messages": bare}, 1))

    def _table(self, first: list[str], lines: Iterable[str], reader: EntryReader, name: str) -> Iterator[Whole | Part]:
        with located(name):
            if not (header := find_header(first[:_HEAD_LINES], self._fields)):
                raise InputError(
                    f"found no conversations: it is not JSON, a transcript, or a table with a text column. It begins "
                    f"{''.join(first).strip().splitlines()[0][:80]!r}; for a table, give --column text=NAME"
                )
            found = self._fields.match(tuple(header.names))
            if missing := [column for field, column in self._fields.own.items() if column and field not in found]:
                raise InputError(f'there is no column "{missing[0]}" among {", ".join(header.names)}')
        for number, row in table_rows(lines, header):
            with self._record(name, number):
                if isinstance(row, InputError):
                    raise row
                yield reader.row(dict.fromkeys(header.names, "") | row, number)

    def _transcript(self, lines: Iterable[str], details: DetailReader, name: str) -> Iterator[Whole]:
        for turns in transcript_conversations(lines, self._roles):
            messages = []
            for number, role, time, text in turns:
                with self._record(name, number):
                    check_text(said := "".join(text).strip())
                    when = details({"time": time}, {"time": "time"}) if time else Details()
                    messages.append(Message(parts.Message(self._roles.speaker(role), said), number, when))
            yield Whole(None, messages)


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _files(given: str | os.PathLike[str]) -> list[Path]:
    path = Path(given).expanduser()
    if path != STANDARD_INPUT and not path.exists():
        raise NotFoundError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    visible = (p for p in path.rglob("*") if not any(part[0] == "." for part in p.relative_to(path).parts))
    files = sorted(p for p in visible if p.is_file() and p.name.lower().removesuffix(".gz").endswith(_SUFFIXES))
    if not files:
        raise NotFoundError(f"{path} holds no log files ({', '.join(_SUFFIXES)}, gzipped or not)")
    return files
