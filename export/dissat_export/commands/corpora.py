"""The options of the commands that read the public corpora."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from dissat_training.corpora.download import download


def add_data(parser: argparse.ArgumentParser) -> None:
    holds = "holds a folder per corpus (default: corpora)"
    parser.add_argument("--data", type=Path, default=Path("corpora"), metavar="FOLDER", help=holds)
    parser.add_argument("--download", action="store_true", help="fetch missing corpora from their publishers")


def fetch_corpora(args: argparse.Namespace, references: Iterable[str]) -> None:
    if args.download:
        for reference in references:
            download(reference, args.data)
