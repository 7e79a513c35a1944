"""Options that several commands share."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from dissat.errors import MissingExtraError

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(extra, error.name) from error


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", help="a bundle's folder or a hub id (default: the shipped model)")
    parser.add_argument("--revision", help="a hub model's branch, tag or commit")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads (default: the cores, up to 4)")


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
