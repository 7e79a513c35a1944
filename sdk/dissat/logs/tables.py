"""CSV and TSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from dissat.errors import InputError
from dissat.limits import MAX_RECORD_BYTES
from dissat.logs.fields import Fields
from dissat.reading.records import check_text

_DELIMITERS = ",\t;|"


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(head: Sequence[str], fields: Fields) -> Header | None:
    """The line and delimiter that name the most fields, a text among them. Lines above it are a title."""
    best, most = None, 0
    for number, line in enumerate(head, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            found = fields.candidates(names := [cell.strip() for cell in cells])
            # A row of a table whose header is unknown may hold the word "user", but will hold nothing else known.
            has_text = "text" in found or ("user" in found and (len(found) > 1 or "user" in fields.own or number == 1))
            if has_text and len(found) > most:
                best, most = Header(number, delimiter, names), len(found)
    return best


def table_rows(lines: Iterable[str], header: Header) -> Iterator[tuple[int, dict[str, str] | InputError]]:
    """Each row that is not empty, or what is wrong with it, with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader = csv.reader(
        islice(lines, header.line, None), delimiter=header.delimiter, skipinitialspace=True, strict=True
    )
    while True:
        number = header.line + reader.line_num + 1
        try:
            if (cells := next(reader, None)) is None:
                return
            check_text(whole := "".join(cells))
            if any(cell.strip() for cell in cells[len(header.names) :]):
                raise InputError(f"{len(cells)} cells under {len(header.names)} columns; quote text with a delimiter")
        except csv.Error as error:
            yield number, InputError(f"not valid CSV ({error}); a cell with a quote in it is quoted, with that doubled")
        except InputError as error:
            yield number, error
        else:
            # Joined files repeat the header.
            if whole.strip() and [cell.strip() for cell in cells] != header.names:
                yield number, dict(zip(header.names, cells, strict=False))
