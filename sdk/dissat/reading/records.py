"""Text and JSON from files, with the file and line in every error."""

import codecs
import gzip
import io
import json
import logging
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from dissat.errors import InputError, LimitError, NotFoundError
from dissat.limits import MAX_RECORD_BYTES

STANDARD_INPUT = Path("-")

_log = logging.getLogger(__name__)
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEAD_BYTES = 1 << 20


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any input error."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _encoding_of(head: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    if len(head) > _HEAD_BYTES // 256:  # It may end in mid-character: end it on a whole space or line break.
        head = head[: max(map(head.rfind, b" \n")) + 1]
        head += bytes(len(head) % 2)
    fitting = {match.encoding for match in from_bytes(head, cp_isolation=_ENCODINGS, threshold=100)}
    encoding = min(fitting - {"ascii"}, key=_ENCODINGS.index, default="utf_8")
    if encoding == "cp1252":
        _log.warning("%s is not UTF-8, and is read as Windows-1252; --encoding overrides that", name)
    return encoding


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise InputError(f'unknown encoding "{encoding}"; try utf-8, utf-16 or cp1252') from None
    try:
        with ExitStack() as stack:
            source: Any = sys.stdin.fileno() if path == STANDARD_INPUT else path
            raw: Any = stack.enter_context(open(source, "rb", _HEAD_BYTES, closefd=source is path))
            if raw.peek().startswith(b"\x1f\x8b"):
                raw = io.BufferedReader(gzip.GzipFile(fileobj=raw), _HEAD_BYTES)
            # Undecodable bytes pass as surrogates, so that `check_text` can blame the right line.
            encoding = encoding or _encoding_of(raw.peek(), name_of(path))
            encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            yield stack.enter_context(io.TextIOWrapper(raw, encoding, "surrogateescape"))
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such file") from None
    except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile, IsADirectoryError) as error:
        raise InputError(f"{name_of(path)}: cannot be read: {error}") from None


def lines_of(file: IO[str]) -> Iterator[str]:
    """Of an overlong line, only enough to refuse it."""
    for line in iter(lambda: file.readline(MAX_RECORD_BYTES + 1), ""):
        yield line
        while line and not line.endswith("\n"):
            line = file.readline(MAX_RECORD_BYTES)


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str, str]]:
    """Each line that is not blank, with its number and place."""
    with opened(path, encoding) as file:
        for number, line in enumerate(lines_of(file), 1):
            if not line.isspace():
                yield number, f"{name_of(path)}, line {number}", line


def check_text(text: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise InputError("not UTF-8 text; save it as UTF-8, or give --encoding (utf-16, cp1252)") from None
    if size > MAX_RECORD_BYTES:
        raise LimitError(f"the record is over {MAX_RECORD_BYTES:,} bytes (MAX_RECORD_BYTES)")


@contextmanager
def _json_errors() -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise InputError(f"not valid JSON at {line}column {error.colno}: {error.msg}") from None
    except ValueError as error:
        raise InputError(f"not usable JSON: {error}") from None
    except RecursionError:
        raise LimitError("the record is nested too deeply (MAX_NESTING)") from None


def parse(text: str) -> Any:
    check_text(text)
    with _json_errors():
        return json.loads(text.rstrip())


def read_records(path: Path, encoding: str | None = None) -> Iterator[tuple[str, Any]]:
    for _, place, line in read_lines(path, encoding):
        with located(place):
            record = parse(line)
        yield place, record


def read_document(path: Path, encoding: str | None = None) -> Any:
    with opened(path, encoding) as file:
        text = file.read(MAX_RECORD_BYTES + 1)
    with located(name_of(path)):
        return parse(text)
