"""`dissat evaluate`"""

import argparse
import json
import os
from dataclasses import asdict
from pathlib import Path

from dissat.cli.options import Commands, add_data, add_json, add_model, fetch_corpora, needs_extra
from dissat.cli.table import print_table
from dissat.scoring.scorer import DissatScorer


def register(commands: Commands) -> None:
    parser = commands.add_parser("evaluate", help="measure a bundle on the public test sets")
    parser.add_argument("--corpus", action="append", metavar="NAME", help="only this test set; may be repeated")
    parser.add_argument("--no-baselines", action="store_true", help="leave out the baselines, which need torch")
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER", help="also measure this checkpoint, in fp32")
    add_model(parser)
    add_data(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from dissat_training.evaluation.measures import MEASURED, measured_split
    from dissat_training.evaluation.report import evaluate

    corpora = args.corpus or list(MEASURED)
    fetch_corpora(args, map(measured_split, corpora))
    scorer = DissatScorer(args.model, args.device, args.threads, revision=args.revision)
    with needs_extra("train"):
        report = evaluate(scorer, args.data, corpora, not args.no_baselines, args.checkpoint)
    if args.json:
        print(json.dumps(asdict(report)))
        return 0
    rows = [
        (row[0].measure, row[0].count, *(f.estimate for f in row)) for row in zip(*report.figures.values(), strict=True)
    ]
    print_table(("measure (95% interval)", "n", *report.figures), rows)
    if report.drift:
        print(f"\nMean difference in p_dissatisfied from fp32: {report.drift:.4f}")
    return 0
