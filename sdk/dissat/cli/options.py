"""Options that several commands share."""

import argparse
from pathlib import Path
from typing import TypeAlias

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


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
