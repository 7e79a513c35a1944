"""`dissat evaluate`"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from dissat.cli.options import Commands, add_labels, add_model
from dissat.cli.table import print_table, print_tables
from dissat.engine.bundle import open_bundle
from dissat.engine.hub import locate, silence_hub
from dissat.errors import InputError, needs_extra
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.details import MonitorDetails
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.scoring.scorer import DissatScorer
from dissat_export.commands import evaluate_own
from dissat_export.commands.corpora import add_data, fetch_corpora
from dissat_export.commands.gates import add_report, check_report, write_report

if TYPE_CHECKING:
    from dissat_training.evaluation.report import Evaluation


def register(commands: Commands) -> None:
    parser = commands.add_parser("evaluate", help="measure a bundle on public test sets, or on your own data")
    parser.add_argument("kind", nargs="?", choices=("scorer", "labeller", "monitor"), default="scorer")
    parser.add_argument("--validation", action="store_true", help="the labeller's validation splits, to choose on")
    parser.add_argument("--corpus", action="append", metavar="NAME", help="only this test set; may be repeated")
    parser.add_argument("--all", action="store_true", help="the scorer's further test sets too")
    parser.add_argument("--no-baselines", action="store_true", help="leave out the baselines, which need torch")
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="also measure this checkpoint, in fp32")
    add_model(parser)
    add_labels(parser)
    add_data(parser)
    evaluate_own.add_options(parser)
    add_report(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    silence_hub()
    if args.cases or args.logs:
        return evaluate_own.run(args)
    if args.against is not None or args.tolerance is not None or args.against_labels or args.false_alarms:
        raise InputError("--against, --tolerance and --false-alarms need your own --cases or --logs")
    check_report(args, [args.data])
    if args.kind == "labeller":
        return _labeller(args)
    if args.kind == "monitor":
        return _monitor(args)
    if args.validation or args.labels:
        raise InputError("--validation and --labels are for dissat evaluate labeller")
    from dissat_training.evaluation.measures import MEASURED
    from dissat_training.evaluation.report import TEST_SETS, corpora_of, evaluate

    corpora = args.corpus or list(TEST_SETS if args.all else MEASURED)
    fetch_corpora(args, corpora_of(corpora))
    scorer = DissatScorer(args.model, args.device, args.threads, revision=args.revision)
    with needs_extra("train"):
        report = evaluate(scorer, args.data, corpora, not args.no_baselines, args.checkpoint)
    return _show(report, args)


def _labeller(args: argparse.Namespace) -> int:
    from dissat_training.evaluation.labeller import evaluate_labeller, labeller_splits

    if args.checkpoint:
        raise InputError("--checkpoint is for the scorer; dissat export embedder compares an embedder with torch")
    splits = labeller_splits(args.corpus, args.validation, args.data)
    fetch_corpora(args, splits)
    labeller = DissatLabeller(args.model, args.device, args.threads, labels=args.labels, revision=args.revision)
    with needs_extra("train"):
        return _show(evaluate_labeller(labeller, args.data, splits, not args.no_baselines), args)


def _monitor(args: argparse.Namespace) -> int:
    from dissat_training.evaluation.monitor import evaluate_monitor, monitor_splits

    if args.checkpoint or args.validation:
        raise InputError("--checkpoint and --validation are not for the monitor; training prints its held-out figures")
    splits = monitor_splits(args.corpus, args.data)
    fetch_corpora(args, [*splits, "dbdc3"])
    labeller = DissatLabeller(None, args.device, args.threads, labels=args.labels)
    folder = locate(args.model, args.revision, "monitor")
    monitor = SatisfactionMonitor(folder, args.device, args.threads, labeller=labeller)
    thresholds = open_bundle(folder).details(MonitorDetails).low_rating_thresholds
    table = evaluate_monitor(monitor, labeller, args.data, splits, thresholds)
    write_report(args, {"tables": [asdict(table)]})
    if not args.json:
        print_tables([table])
    return 0


def _show(report: "Evaluation", args: argparse.Namespace) -> int:
    write_report(args, asdict(report))
    if args.json:
        return 0
    rows = [
        (row[0].measure, row[0].count, *(f.estimate for f in row)) for row in zip(*report.figures.values(), strict=True)
    ]
    if rows:
        print_table(("measure (95% interval)", "n", *report.figures), rows)
    if report.probabilities:
        print()
        print_table(("probabilities", "n", "dissat"), [(f.measure, f.count, f.estimate) for f in report.probabilities])
    if report.drift:
        print(f"\nMean difference in p_dissatisfied from fp32: {report.drift:.4f}")
    return 0
