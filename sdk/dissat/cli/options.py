"""Options that several commands share."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from dissat.errors import InputError
from dissat.logs.fields import FIELDS
from dissat.logs.files import FORMATS, Logs

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a bundle's folder or a hub id (default: the shipped model)")
    parser.add_argument("--revision", help="a hub model's branch, tag or commit")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: the cores, up to 4)")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--labels", type=Path, metavar="FILE", help="a label set (default: the shipped one)")


def add_rating_scale(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rating-scale", nargs=2, type=float, default=(1, 5), metavar=("WORST", "BEST"))


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--role", action="append", default=[], metavar="NAME=ROLE", help="such as Kunde=user")
    parser.add_argument("--encoding", help="(default: UTF-8, UTF-16 or Windows-1252, whichever fits)")
    parser.add_argument("--skip-bad", action="store_true", help="report a bad record, and go on")


def add_logs(parser: argparse.ArgumentParser, nargs: str | int = "+", name: str = "logs") -> None:
    parser.add_argument(name, nargs=nargs, type=Path, metavar="LOGS", help="files or folders; - for stdin")
    parser.add_argument("--format", choices=FORMATS, help="of the logs (default: worked out from each file)")
    parser.add_argument(
        "--column", action="append", default=[], metavar="FIELD=NAME", help=f"for one of {', '.join(FIELDS)}"
    )
    parser.add_argument("--date-order", choices=("day", "month"), help="which comes first in 01/02/2026")
    add_reading(parser)


def given_roles(args: argparse.Namespace) -> dict[str, str]:
    if unmapped := [role for role in args.role if "=" not in role]:
        raise InputError(f"--role takes NAME=ROLE, such as --role {unmapped[0]}=user")
    return dict(role.rsplit("=", 1) for role in args.role)


def given_logs(args: argparse.Namespace, paths: Iterable[Path] | None = None) -> Logs:
    if unmapped := [column for column in args.column if "=" not in column]:
        raise InputError(f"--column takes FIELD=NAME, such as --column text={unmapped[0]}")
    return Logs(
        args.logs if paths is None else paths,
        format=args.format,
        encoding=args.encoding,
        roles=given_roles(args),
        columns=dict(column.split("=", 1) for column in args.column),
        date_order=args.date_order,
        skip_bad=args.skip_bad,
    )


def report_skipped(logs: Logs) -> None:
    if logs.skipped:
        print(f"dissat: bad records skipped: {logs.skipped}", file=sys.stderr)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("corpora"),
        metavar="FOLDER",
        help="holds a folder per corpus (default: corpora)",
    )
    parser.add_argument("--download", action="store_true", help="fetch missing corpora from their publishers")


def fetch_corpora(args: argparse.Namespace, references: Iterable[str]) -> None:
    if args.download:
        from dissat_training.corpora.download import download

        for reference in references:
            download(reference, args.data)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
