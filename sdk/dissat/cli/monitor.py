"""`dissat monitor`"""

import argparse
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from typing import Any

from dissat.cli.log_options import add_logs, file_bytes, given_logs
from dissat.cli.options import Commands, add_labels, add_model, add_workers, given_workers
from dissat.cli.output import add_output, row_writer, wants_table
from dissat.cli.progress import progress
from dissat.dealing.dealer import dealt
from dissat.engine.bundle import calibrated_with
from dissat.errors import InputError
from dissat.labelling.labeller import DissatLabeller
from dissat.logs.entries import LoggedConversation
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.monitoring.readings import Reading


def register(commands: Commands) -> None:
    parser = commands.add_parser("monitor", help="follow satisfaction and breakdown through your logs")
    add_logs(parser)
    add_output(parser)
    parser.add_argument("--per", choices=("turn", "conversation"), default="turn", help="what a row is")
    parser.add_argument(
        "--alarm", nargs=2, type=float, metavar=("ON", "OFF"), help="(default: 0.6 0.4, or as calibrated)"
    )
    add_labels(parser)
    add_model(parser)
    add_workers(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs, embedder = given_logs(args), calibrated_with(args.model, "embedder")
    labeller = DissatLabeller(embedder, args.device, args.threads, labels=args.labels)
    options: dict[str, Any] = {"alarm": args.alarm, "labeller": labeller, "revision": args.revision}
    monitor = SatisfactionMonitor(args.model, args.device, args.threads, **options)
    counts, as_table = Counter[str](), wants_table(args)
    spoken = (conversation for conversation in logs if conversation.turns)
    work = partial(_readings, monitor)
    assessed = dealt(work, spoken, **given_workers(args, monitor.device), file_bytes=file_bytes(logs))
    with row_writer(args, (*logs.files, args.labels)) as write, closing(assessed):
        for found, readings in progress(assessed, "conversations"):
            first = next((i for i, reading in enumerate(readings) if reading.needs_attention), None)
            readable = [r.readable for turn, r in zip(found.turns, readings, strict=True) if turn.role == "user"]
            counts["unread" if readable and not any(readable) and first is None else "read"] += 1
            counts.update(alarms=first is not None, unreadable_turns=readable.count(False))
            if args.per == "conversation":
                place = {"file": found.file, "line": found.lines[0], "conversation": found.id}
                write(
                    place
                    | {"turns": len(readings), "first_alarm": first}
                    | _cells(readings[-1], as_table)
                    | {"unreadable_turns": readable.count(False)}
                )
                continue
            for i, (turn, reading) in enumerate(zip(found.turns, readings, strict=True)):
                place = {"file": found.file, "line": found.lines[i], "conversation": found.id}
                write(place | {"turn": i, "role": turn.role, "text": turn.text} | _cells(reading, as_table))
        if not counts:
            raise InputError(f"found no conversations in {', '.join(map(str, args.logs))}")
    print(f"dissat: {_summary(counts)}", file=sys.stderr)
    return 0


def _readings(monitor: SatisfactionMonitor, batch: list[LoggedConversation]) -> list[tuple[Reading, ...]]:
    return [assessment.turns for assessment in monitor.assess_many(batch)]


def _summary(counts: Counter[str]) -> str:
    alarms, read, unread, turns = (counts[name] for name in ("alarms", "read", "unread", "unreadable_turns"))
    if not read:
        return f"none of the {unread:,} conversations is in a language that the model reads"
    summary = f"{alarms:,} of {read:,} conversations needed attention ({alarms / read:.1%})"
    if turns:
        summary += f"; {turns:,} user turns are not in a language that the model reads, and raised no alarm"
    return summary + (f"; {unread:,} more conversations have no other" if unread else "")


def _cells(reading: Reading, as_csv: bool) -> dict[str, Any]:
    cells = reading.to_dict()
    if as_csv:
        cells["breakdown"] = {"p_possible_breakdown": reading.breakdown["possible"]}
        cells["signals"] = "; ".join(f"{signal.name} {signal.weight:+.2f}" for signal in reading.signals)
    return cells
