"""JSON records, within the limits, with the file and line in every error."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dissat.errors import InputError, LimitError, located
from dissat.limits import MAX_RECORD_BYTES, MAX_RECORD_VALUES
from dissat.reading.text_files import check_text, name_of, opened, read_lines


def has_too_many_values(text: str) -> bool:
    return len(text) > MAX_RECORD_VALUES and sum(map(text.count, ",[{")) > MAX_RECORD_VALUES


def check_values(text: str) -> None:
    """Parsed, a short text of many small values takes a hundred times its size."""
    if has_too_many_values(text):
        raise LimitError(f"the record has more than {MAX_RECORD_VALUES:,} values (MAX_RECORD_VALUES)")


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
    check_values(text)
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
