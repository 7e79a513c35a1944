"""`dissat export`"""

import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path

from dissat.cli.options import Commands, add_json, needs_extra
from dissat.cli.table import print_table
from dissat.errors import InputError
from dissat.responding.local import DEFAULT_GENERATOR, cached_export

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
    parser = kinds.add_parser("generator", help="the model behind chat", description=_ON_A_MISS)
    parser.add_argument("model", nargs="?", default=DEFAULT_GENERATOR, help="a causal model's hub id or folder")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the bundle (default for a hub id: the cache)")
    parser.add_argument("--cases", type=Path, metavar="FILE", help="compare with torch on these")
    add_json(parser)
    parser.set_defaults(run=run, kind="generator")
    parser = kinds.add_parser("monitor", help="the model behind monitor", description=_ON_A_MISS)
    parser.add_argument("checkpoint", type=Path, help="the --out of dissat train monitor")
    parser.add_argument("--out", type=Path, required=True, metavar="FOLDER", help="for the bundle")
    parser.add_argument(
        "--without-encoder", action="store_true", help="smaller, but it works only while its scorer is the shipped one"
    )
    add_json(parser)
    parser.set_defaults(run=run, kind="monitor")


def run(args: argparse.Namespace) -> int:
    if args.out is None:
        if Path(args.model).exists():
            raise InputError(f"{args.model} is not a hub id, so name a folder for its bundle with --out")
        args.out = cached_export(args.model)
    with needs_extra("export"):
        from dissat_export.checks import VerificationError
        from dissat_export.embedder import export_embedder
        from dissat_export.generator.bundle import export_generator
        from dissat_export.monitor import export_monitor
        from dissat_export.predictor import export_predictor
        from dissat_training.corpora.cases import own_cases

    cases = list(own_cases(args.cases)) if getattr(args, "cases", None) else None
    try:
        if args.kind == "embedder":
            checks = export_embedder(args.checkpoint, args.out)
        elif args.kind == "monitor":
            checks = export_monitor(args.checkpoint, args.out, not args.without_encoder)
        elif args.kind == "generator":
            checks = export_generator(args.model, args.out, cases)
        else:
            checks = export_predictor(args.checkpoint, args.out, cases)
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
