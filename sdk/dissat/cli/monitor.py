"""`dissat monitor`"""

import argparse
import sys
from typing import Any

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_labels, add_model
from dissat.cli.output import add_output, row_writer, wants_table
from dissat.cli.progress import progress
from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.monitoring.readings import Reading


def register(commands: Commands) -> None:
    parser = commands.add_parser("monitor", help="follow satisfaction and breakdown through your logs")
    add_logs(parser)
    add_output(parser)
    parser.add_argument("--per", choices=("turn", "conversation"), default="turn", help="what a row is")
    parser.add_argument("--alarm", nargs=2, type=float, default=(0.6, 0.4), metavar=("ON", "OFF"))
    add_labels(parser)
    add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs, labeller = given_logs(args), DissatLabeller(None, args.device, args.threads, labels=args.labels)
    options: dict[str, Any] = {"alarm": tuple(args.alarm), "labeller": labeller, "revision": args.revision}
    monitor = SatisfactionMonitor(args.model, args.device, args.threads, **options)
    total = alarms = 0
    with row_writer(args, (*logs.files, args.labels)) as write:
        for found in progress((conversation for conversation in logs if conversation.turns), "conversations"):
            readings = monitor.assess(found).turns
            first = next((i for i, reading in enumerate(readings) if reading.needs_attention), None)
            total, alarms = total + 1, alarms + (first is not None)
            if args.per == "conversation":
                place = {"file": found.file, "line": found.lines[0], "conversation": found.id}
                write(place | {"turns": len(readings), "first_alarm": first} | _cells(readings[-1], wants_table(args)))
                continue
            for i, (turn, reading) in enumerate(zip(found.turns, readings, strict=True)):
                place = {"file": found.file, "line": found.lines[i], "conversation": found.id}
                write(place | {"turn": i, "role": turn.role, "text": turn.text} | _cells(reading, wants_table(args)))
        if not total:
            raise InputError(f"found no conversations in {', '.join(map(str, args.logs))}")
    print(f"dissat: {alarms:,} of {total:,} conversations needed attention ({alarms / total:.1%})", file=sys.stderr)
    return 0


def _cells(reading: Reading, as_csv: bool) -> dict[str, Any]:
    cells = reading.to_dict()
    if as_csv:
        cells["breakdown"] = {"p_possible_breakdown": reading.breakdown["possible"]}
        cells["signals"] = "; ".join(f"{signal.name} {signal.weight:+.2f}" for signal in reading.signals)
    return cells
