"""`dissat export`"""

import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path

from dissat.cli.options import Commands, add_json, needs_extra
from dissat.cli.table import print_table

_ON_A_MISS = "Exits with 1, and writes nothing, if a check is missed."


def register(commands: Commands) -> None:
    kinds = commands.add_parser("export", help="make a bundle").add_subparsers(required=True, metavar="KIND")
    parser = kinds.add_parser("predictor", help="the model behind rank", description=_ON_A_MISS)
    parser.add_argument("checkpoint", type=Path, help="the --out of dissat train predictor")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the bundle")
    parser.add_argument(
        "--cases", type=Path, metavar="FILE", help="compare with torch on these (default: those held out in training)"
    )
    add_json(parser)
    parser.set_defaults(run=run, kind="predictor")
    parser = kinds.add_parser("embedder", help="the model behind label", description=_ON_A_MISS)
    parser.add_argument("checkpoint", type=Path, help="the --out of dissat train embedder")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the bundle")
    add_json(parser)
    parser.set_defaults(run=run, kind="embedder")


def run(args: argparse.Namespace) -> int:
    with needs_extra("export"):
        from dissat_export.checks import VerificationError
        from dissat_export.embedder import export_embedder
        from dissat_export.predictor import export_predictor
        from dissat_training.corpora.cases import own_cases

    try:
        if args.kind == "embedder":
            checks = export_embedder(args.checkpoint, args.out)
        else:
            checks = export_predictor(args.checkpoint, args.out, list(own_cases(args.cases)) if args.cases else None)
        verdict, status = f"wrote {args.out}", 0
    except VerificationError as error:
        checks, verdict, status = list(error.checks), str(error), 1
    if args.json:
        rows = [asdict(c) | {"value": c.value if math.isfinite(c.value) else None, "passed": c.passed} for c in checks]
        print(json.dumps({"passed": not status, "checks": rows}))
    else:
        print_table(
            ("check", "found", "limit", "result"),
            [
                (
                    c.name,
                    f"{c.value:.5f}",
                    f"at {'least' if c.at_least else 'most'} {c.limit:g}",
                    "ok" if c.passed else "MISS",
                )
                for c in checks
            ],
        )
    print(f"dissat: {verdict}", file=sys.stderr)
    return status
