"""`dissat evaluate`"""

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dissat.bundle import read_manifest
from dissat.cli.options import Commands, add_data, add_json, add_labels, add_model, fetch_corpora, needs_extra
from dissat.cli.table import print_table, print_tables
from dissat.errors import InputError
from dissat.hub import locate
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.scoring.scorer import DissatScorer

if TYPE_CHECKING:
    from dissat_training.evaluation.report import Report


def register(commands: Commands) -> None:
    parser = commands.add_parser("evaluate", help="measure a bundle on the public test sets")
    parser.add_argument("kind", nargs="?", choices=("scorer", "labeller", "monitor"), default="scorer")
    parser.add_argument("--validation", action="store_true", help="the labeller's validation splits, to choose on")
    parser.add_argument("--corpus", action="append", metavar="NAME", help="only this test set; may be repeated")
    parser.add_argument("--no-baselines", action="store_true", help="leave out the baselines, which need torch")
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="also measure this checkpoint, in fp32")
    add_model(parser)
    add_labels(parser)
    add_data(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if args.kind == "labeller":
        return _labeller(args)
    if args.kind == "monitor":
        return _monitor(args)
    if args.validation or args.labels:
        raise InputError("--validation and --labels are for dissat evaluate labeller")
    from dissat_training.evaluation.measures import MEASURED, measured_split
    from dissat_training.evaluation.report import evaluate

    corpora = args.corpus or list(MEASURED)
    fetch_corpora(args, map(measured_split, corpora))
    scorer = DissatScorer(args.model, args.device, args.threads, revision=args.revision)
    with needs_extra("train"):
        report = evaluate(scorer, args.data, corpora, not args.no_baselines, args.checkpoint)
    return _show(report, args.json)


def _labeller(args: argparse.Namespace) -> int:
    from dissat_training.evaluation.labeller import evaluate_labeller, labeller_splits

    if args.checkpoint:
        raise InputError("--checkpoint is for the scorer; dissat export embedder compares an embedder with torch")
    splits = labeller_splits(args.corpus, args.validation, args.data)
    fetch_corpora(args, splits)
    labeller = DissatLabeller(args.model, args.device, args.threads, labels=args.labels, revision=args.revision)
    with needs_extra("train"):
        return _show(evaluate_labeller(labeller, args.data, splits, not args.no_baselines), args.json)


def _monitor(args: argparse.Namespace) -> int:
    from dissat_training.evaluation.monitor import evaluate_monitor, monitor_splits

    if args.checkpoint or args.validation:
        raise InputError("--checkpoint and --validation are not for the monitor; training prints its held-out figures")
    splits = monitor_splits(args.corpus)
    fetch_corpora(args, [*splits, "dbdc3"])
    labeller = DissatLabeller(None, args.device, args.threads, labels=args.labels)
    folder = locate(args.model, args.revision, "monitor")
    monitor = SatisfactionMonitor(folder, args.device, args.threads, labeller=labeller)
    thresholds = read_manifest(folder).get("low_rating_thresholds", {})
    print_tables([evaluate_monitor(monitor, labeller, args.data, splits, thresholds)], args.json)
    return 0


def _show(report: "Report", as_json: bool) -> int:
    if as_json:
        print(json.dumps(asdict(report)))
        return 0
    rows = [
        (row[0].measure, row[0].count, *(f.estimate for f in row)) for row in zip(*report.figures.values(), strict=True)
    ]
    print_table(("measure (95% interval)", "n", *report.figures), rows)
    if report.drift:
        print(f"\nMean difference in p_dissatisfied from fp32: {report.drift:.4f}")
    return 0
