"""From a file's bytes to its records, each with its line. The content alone decides the format, and never the name."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import chain
from typing import IO, Any, NamedTuple

from dissat.conversation import Role
from dissat.errors import InputError, located
from dissat.limits import MAX_RECORD_BYTES
from dissat.logs.entries import check_length
from dissat.logs.fields import Fields
from dissat.logs.frames import parquet_rows, rows_in_json
from dissat.logs.halves import with_responses
from dissat.logs.json_stream import JsonStream
from dissat.logs.tables import find_header, table_rows
from dissat.logs.transcripts import check_speakers, speaker_names, transcript_records
from dissat.reading.parser import is_pair
from dissat.reading.records import parse
from dissat.reading.roles import Roles
from dissat.reading.text_files import decoded_text, lines_of, readable, seekable

FORMATS = ("json", "jsonl", "csv", "tsv", "transcript", "parquet")

_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 30
_JSON_LINE = re.compile(r"\{.*\}|\[.*\]", re.DOTALL)

# A record may also be an `InputError` that need not stop the reading, or a `LeftOut`.
Records = Iterator[tuple[int, Any]]


class Options(NamedTuple):
    """As `Logs` takes them."""

    fields: Fields
    roles: Roles
    format: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    first_speaker: Role | None = None
    skip_bad: bool = False


@contextmanager
def records_in(raw: BufferedReader, name: str, options: Options) -> Iterator[tuple[str, Records]]:
    """The format and the records of an open binary file. Errors give its name."""
    if options.format == "parquet" or (options.format is None and raw.peek().startswith(b"PAR1")):
        yield "parquet", _named(_parquet(raw), name)
        return
    with decoded_text(raw, name, options.encoding) as file:
        with readable(name), located(name):
            form, records = _text_records(file, options)
        yield form, _named(records, name)


def _named(records: Records, name: str) -> Records:
    with readable(name):
        try:
            yield from records
        except InputError as error:
            raise type(error)(f"{name}{',' if str(error).startswith('line ') else ':'} {error}") from None


def _text_records(file: IO[str], options: Options) -> tuple[str, Records]:
    head = file.read(_HEAD_CHARACTERS)
    head += file.readline(MAX_RECORD_BYTES + 1)
    if not head.strip():
        return "empty", iter(())
    if head.endswith("\n") and head.strip().count("\n") == 0:  # One long line does not show whether others follow.
        head += file.readline(MAX_RECORD_BYTES + 1)
    form = options.format or _guess(head, options)
    if form == "json":
        return form, with_responses(_document(JsonStream(head, file), options.roles))
    if not head.endswith("\n"):  # The rest of a line that is too long to read.
        while (rest := file.readline(MAX_RECORD_BYTES)) and not rest.endswith("\n"):
            pass
    first = [line + "\n" for line in head.removesuffix("\n").split("\n")]
    lines = chain(first, lines_of(file))
    if form == "transcript":
        check_speakers(first, options.roles)
        return form, transcript_records(lines, options.roles)
    if form == "jsonl":
        return form, with_responses(_json_lines(lines))
    if not (header := find_header(first[:_HEAD_LINES], options.fields)):
        raise InputError(
            "found no conversations: it is not JSON, a transcript, or a table with a text column. It begins "
            f"{head.strip()[:80].splitlines()[0]!r}; for a table, give --column text=NAME"
        )
    check_columns(header.names, options.fields)
    form = "tsv" if header.delimiter == "\t" else "csv"
    return form, table_rows(lines, header, options.fields, options.roles, trust_quotes=options.format == form == "csv")


def check_columns(names: list[str], fields: Fields) -> None:
    found = fields.candidates(names)
    # The words of a call may lie under a key inside a cell.
    inside = ("user", "bot") if {"input", "inputs"} & set(names) else ()
    if missing := [column for field, column in fields.own.items() if column and field not in (*found, *inside)]:
        raise InputError(f'there is no column "{missing[0]}" among {", ".join(names)}')


def _guess(head: str, options: Options) -> str:
    lines = [line.strip() for line in head.split("\n") if line.strip()][:_HEAD_LINES]
    spoken = any(speaker in options.roles for speaker in speaker_names(lines))
    whole = [bool(_JSON_LINE.fullmatch(line)) for line in lines]
    if lines[0][0] in "[{" and not spoken:
        if len(lines) == 1 or len(lines[0]) == 1:
            return "json"
        # The first line may be the broken one.
        return "jsonl" if whole[0] or (all(whole[1:3]) and not lines[0].endswith((",", "["))) else "json"
    header = find_header(head.split("\n")[:_HEAD_LINES], options.fields)
    if header and not (spoken and len(header.names) == 1) and not speaker_names(header.names[:1]):
        return "csv"
    if spoken or 2 * speaker_names(lines).total() > len(lines):
        return "transcript"
    return "jsonl" if any(line.startswith('{"') and line.endswith("}") for line in lines) else "csv"


def _parquet(raw: IO[bytes]) -> Records:
    with seekable(raw) as file:
        yield from enumerate(parquet_rows(file), 1)


def _json_lines(lines: Iterable[str]) -> Iterator[tuple[int, Any, int]]:
    """Each line's number, record and length."""
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            try:
                yield number, parse(line.lstrip("\ufeff")), len(line)  # Joined files have a mark each.
            except InputError as error:
                yield number, error, 0


def _document(stream: JsonStream, roles: Roles) -> Iterator[tuple[int, Any, int]]:
    """Nothing after broken JSON can be trusted, so that is never skipped."""
    bare: list[Any] = []
    try:
        for record in stream:
            if isinstance(record, str) or (is_pair(record) and record[0] in roles):
                bare.append(record)
                check_length(len(bare))
            else:
                yield from ((stream.began, row, stream.size) for row in rows_in_json(record))
    except InputError as error:
        raise type(error)(f"line {stream.line}: {error}") from None
    if bare:
        yield 1, {"messages": bare}, 0
