"""`dissat agreement`"""

import argparse
import json

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_json
from dissat.cli.table import print_table
from dissat.reporting.agreement import Agreement, agreement


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "agreement",
        help="Scott's pi between two annotators",
        description='Takes two label sets, or two copies of a log with a "problems" field.',
    )
    add_logs(parser, 2)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    found = agreement(*(given_logs(args, [path]) for path in args.logs))
    if args.json:
        print(json.dumps({"agreement": [one.to_dict() for one in found]}))
    else:
        rows = [(a.label, a.items, f"{a.frequency:.1%}", f"{a.observed:.1%}", _pi(a)) for a in found]
        print_table(("label", "items", "frequency", "agreed", "Scott's pi (95% interval)"), rows)
    return 0


def _pi(found: Agreement) -> str:
    if found.pi is None:
        return "none: the label never varies"
    return f"{found.pi:.2f}" + ("" if found.low is None else f" ({found.low:.2f} to {found.high:.2f})")
