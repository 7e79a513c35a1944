"""JSON and JSON Lines files, with the file and line in every error."""

import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dissat.errors import InputError, LimitError, NotFoundError
from dissat.limits import MAX_RECORD_BYTES

STANDARD_INPUT = Path("-")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any input error."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def _name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    source, options = (sys.stdin.fileno(), {"closefd": False}) if path == STANDARD_INPUT else (path, {})
    try:
        # Undecodable bytes pass as surrogates, so that `parse` can blame the right line.
        with opener(source, "rt", encoding=encoding, errors="surrogateescape", **options) as file:
            yield file
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file") from None
    except (LookupError, UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{_name(path)}: cannot be read: {error}") from None


def read_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str, str]]:
    """Each line that is not blank, with its number and place. Of an overlong line, only enough to refuse it."""
    with _opened(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES + 1), ""), 1):
            if not line.isspace():
                yield number, f"{_name(path)}, line {number}", line
            while line and not line.endswith("\n"):
                line = file.readline(MAX_RECORD_BYTES)


def parse(text: str) -> Any:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InputError("not UTF-8 text; save it as UTF-8, or give --encoding (utf-16, cp1252)") from None
    if size > MAX_RECORD_BYTES:
        raise LimitError(f"the record is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)")
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise InputError(f"not valid JSON at {line}column {error.colno}: {error.msg}") from None
    except ValueError as error:
        raise InputError(f"not usable JSON: {error}") from None
    except RecursionError:
        raise LimitError("the record is nested too deeply (MAX_NESTING)") from None


def read_records(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[str, Any]]:
    for _, place, line in read_lines(path, encoding):
        with located(place):
            record = parse(line)
        yield place, record


def read_document(path: Path, encoding: str = "utf-8-sig") -> Any:
    with _opened(path, encoding) as file:
        text = file.read(MAX_RECORD_BYTES + 1)
    with located(_name(path)):
        return parse(text)
