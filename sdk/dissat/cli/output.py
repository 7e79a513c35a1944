"""Rows of results, to a file or standard output, as JSON Lines or CSV."""

import argparse
import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dissat.storage import check_writable, staged_file


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", "--output", type=Path, metavar="FILE", help="(default: standard output)")
    parser.add_argument("--to", choices=("jsonl", "csv"), help="(default: csv for --out *.csv, else jsonl)")


def wants_table(args: argparse.Namespace) -> bool:
    return bool(args.to == "csv" or (not args.to and args.out and ".csv" in map(str.lower, args.out.suffixes)))


@contextmanager
def row_writer(
    args: argparse.Namespace, inputs: Iterable[Path | None]
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """In CSV, a table inside a row gives a column to each of its keys."""
    out, as_csv = None if args.out == Path("-") else args.out, wants_table(args)
    if out:
        check_writable(out, inputs)
    with _opened(out, as_csv) as file:
        writer, begun = csv.writer(file), False

        def write_csv(row: Mapping[str, Any]) -> None:
            nonlocal begun
            cells = [pair for name, v in row.items() for pair in (v.items() if isinstance(v, dict) else [(name, v)])]
            if not begun:
                begun = True
                writer.writerow(name for name, _ in cells)
            writer.writerow(_as_text(cell) for _, cell in cells)

        yield write_csv if as_csv else lambda row: print(json.dumps(row), file=file)


@contextmanager
def _opened(out: Path | None, as_csv: bool) -> Iterator[IO[str]]:
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        yield sys.stdout
        return
    opener: Any = gzip.open if out.suffix == ".gz" else open
    encoding = "utf-8-sig" if as_csv else "utf-8"  # Excel needs the mark.
    with staged_file(out) as staging, opener(staging, "wt", encoding=encoding, errors="replace", newline="") as file:
        yield file


def _as_text(cell: object) -> object:
    """A spreadsheet would run these as formulas."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
