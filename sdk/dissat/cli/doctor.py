"""`dissat doctor`"""

import argparse
import json
from dataclasses import asdict

from dissat.cli.options import Commands, add_json
from dissat.doctor import findings


def register(commands: Commands) -> None:
    parser = commands.add_parser("doctor", help="check this installation", description="Exits with 1 on a fault.")
    parser.add_argument("--device", choices=("auto", "cuda"), default="auto", help="with cuda, no GPU is a fault")
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    found = list(findings(args.device))
    passed = all(finding.ok for finding in found)
    if args.json:
        print(json.dumps({"passed": passed, "findings": list(map(asdict, found))}))
    else:
        print("\n".join(f"{f.name:<20} {'' if f.ok else 'FAULT: '}{f.found}" for f in found))
    return 0 if passed else 1
