"""`dissat label`"""

import argparse
import csv
import gzip
import io
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from dissat.cli.options import Commands, add_labels, add_logs, add_model, given_logs, report_skipped
from dissat.cli.progress import progress
from dissat.errors import InputError
from dissat.labelling.label_set import ANY
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.labelling.turns import label_turns
from dissat.storage import staged_file

_COLUMNS = ("file", "line", "conversation", "turn", "text", "p_dissatisfied", "source")


def register(commands: Commands) -> None:
    parser = commands.add_parser("label", help="label each user turn of your logs")
    add_logs(parser)
    parser.add_argument("-o", "--out", "--output", type=Path, metavar="FILE", help="(default: standard output)")
    parser.add_argument("--to", choices=("jsonl", "csv"), help="(default: csv for --out *.csv, else jsonl)")
    parser.add_argument("--count", action="append", metavar="TYPE", help="count only these in p_dissatisfied")
    parser.add_argument("--neighbours", action="store_true", help="add the neighbours, with their text (jsonl)")
    parser.add_argument("--index", choices=("auto", "exact", "hnsw"), default="auto")
    add_labels(parser)
    add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs, out = given_logs(args), None if args.out == Path("-") else args.out
    if out and out.resolve() in {path.resolve() for path in (*logs.files, args.labels) if path}:
        raise InputError(f"{out} is one of the inputs; write the labels elsewhere")
    as_csv = args.to == "csv" or (not args.to and out is not None and ".csv" in map(str.lower, out.suffixes))
    if as_csv and args.neighbours:
        raise InputError("--neighbours needs --to jsonl")
    counted = args.count and [name.strip() for given in args.count for name in given.split(",")]
    options: dict[str, Any] = {"labels": args.labels, "counted": counted, "index": args.index}
    labeller = DissatLabeller(args.model, args.device, args.threads, revision=args.revision, **options)
    total = flagged = 0
    with _output(out, as_csv) as file:
        write = _csv_writer(file, (*labeller.types, ANY)) if as_csv else lambda row: print(json.dumps(row), file=file)
        for conversation, i, label in progress(label_turns(labeller, logs), "turns"):
            place = (conversation.file, conversation.lines[i], conversation.id, i, conversation.turns[i].text)
            row: dict[str, Any] = dict(
                zip(_COLUMNS, (*place, round(label.p_dissatisfied, 4), label.source), strict=True)
            )
            row["types"] = {name: round(p, 4) for name, p in label.types.items()}
            write(row | {"neighbours": label.to_dict(include_text=True)["neighbours"]} if args.neighbours else row)
            total, flagged = total + 1, flagged + (label.p_dissatisfied >= THRESHOLD)
        report_skipped(logs)
        if not total:
            raise InputError(f"found no user turns in {', '.join(map(str, args.logs))}")
    print(f"dissat: {flagged:,} of {total:,} user turns are dissatisfied ({flagged / total:.1%})", file=sys.stderr)
    return 0


@contextmanager
def _output(out: Path | None, as_csv: bool) -> Iterator[IO[str]]:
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


def _csv_writer(file: IO[str], types: Sequence[str]) -> Callable[[dict[str, Any]], object]:
    writer = csv.writer(file)
    writer.writerow((*_COLUMNS, *types))
    return lambda row: writer.writerow((*(_as_text(row[name]) for name in _COLUMNS), *row["types"].values()))
