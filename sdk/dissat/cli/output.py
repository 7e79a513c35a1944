"""Rows of results, to standard output or to a file, in the form that its name says."""

import argparse
import csv
import gzip
import io
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dissat.batches import batched
from dissat.errors import InputError, needs_extra
from dissat.escaping import printable, well_formed
from dissat.storage import check_writable, staged_file

Write = Callable[[Mapping[str, Any]], None]

_FORMS = ("jsonl", "json", "csv", "tsv", "parquet")
_TABLES = ("csv", "tsv", "parquet")
_ROWS_PER_GROUP = 10_000


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", "--output", type=Path, metavar="FILE", help="(default: standard output)")
    parser.add_argument("--to", choices=_FORMS, help="(default: what the name of --out says, else jsonl)")


def wants_table(args: argparse.Namespace) -> bool:
    """Whether a cell holds only a number or a text."""
    return _form(args) in _TABLES


def _form(args: argparse.Namespace) -> str:
    said = Path(args.out.name.lower().removesuffix(".gz")).suffix[1:] if args.out else ""
    form: str = args.to or {"": "jsonl", "ndjson": "jsonl"}.get(said, said)
    if form not in _FORMS:
        advice = "Excel opens a .csv" if said.startswith("xls") else "or choose the form with --to"
        raise InputError(f"cannot write a .{said} file; end {args.out} with .{', .'.join(_FORMS)} ({advice})")
    return form


@contextmanager
def row_writer(args: argparse.Namespace, inputs: Iterable[Path | None]) -> Iterator[Write]:
    """In a table, a mapping inside a row gives a column to each of its keys."""
    out, form = None if args.out == Path("-") else args.out, _form(args)
    if out:
        check_writable(out, [*inputs, args.model and Path(args.model)])
    if form == "parquet":
        if out is None or out.suffix.lower() == ".gz":
            raise InputError("Parquet needs a file of its own, such as --out results.parquet")
        with _parquet(out) as write:
            yield write
        return
    with _opened(out, form) as file:
        if form == "json":
            with _json_array(file) as write:
                yield write
        else:
            yield _delimited(file, form) if form in _TABLES else lambda row: print(json.dumps(row), file=file)


@contextmanager
def _opened(out: Path | None, form: str) -> Iterator[IO[str]]:
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        yield sys.stdout
        return
    opener: Any = gzip.open if out.suffix.lower() == ".gz" else open
    encoding = "utf-8-sig" if form in _TABLES else "utf-8"  # Excel needs the mark.
    with staged_file(out) as staging, opener(staging, "wt", encoding=encoding, newline="") as file:
        yield file


@contextmanager
def _json_array(file: IO[str]) -> Iterator[Write]:
    separator = ""

    def write(row: Mapping[str, Any]) -> None:
        nonlocal separator
        file.write(f"{separator}\n{json.dumps(row)}")
        separator = ","

    file.write("[")
    yield write
    file.write("\n]\n")


def _cells(row: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [
        pair for name, value in row.items() for pair in (value.items() if isinstance(value, dict) else [(name, value)])
    ]


def _delimited(file: IO[str], form: str) -> Write:
    writer, begun = csv.writer(file, delimiter="\t" if form == "tsv" else ","), False

    def write(row: Mapping[str, Any]) -> None:
        nonlocal begun
        names, cells = zip(*_cells(row), strict=True)
        writer.writerows(map(_as_text, line) for line in ([cells] if begun else [names, cells]))
        begun = True

    return write


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet would run these as formulas.
    return printable(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell)


@contextmanager
def _parquet(out: Path) -> Iterator[Write]:
    """A column's type is known only at the end, as an id may be a number in one log and a text in the next."""
    with needs_extra("tables"):
        import pyarrow
        from pyarrow import parquet

    kinds: dict[str, set[type]] = defaultdict(set)

    def write(row: Mapping[str, Any]) -> None:
        cells = dict(_cells(row))
        for name, cell in cells.items():
            too_long = isinstance(cell, int) and abs(cell) >= 2**63
            kinds[name].update([] if cell is None else [str if too_long else type(cell)])
        print(json.dumps(cells), file=waiting)

    with staged_file(out) as staging, tempfile.TemporaryFile("w+", dir=staging.parent) as waiting:
        yield write
        types = {name: _column_type(found) for name, found in kinds.items()}
        schema, texts = pyarrow.schema(types), [name for name, kind in types.items() if kind == "string"]
        waiting.seek(0)
        with parquet.ParquetWriter(staging, schema) as writer:
            for rows in batched(map(json.loads, waiting), _ROWS_PER_GROUP):
                for row in rows:
                    row.update({name: well_formed(str(row[name])) for name in texts if row.get(name) is not None})
                writer.write_table(pyarrow.Table.from_pylist(rows, schema))


def _column_type(found: set[type]) -> str:
    if found <= {int, float}:
        return "int64" if found == {int} else "float64"
    return "bool" if found == {bool} else "string"
