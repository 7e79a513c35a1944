"""`dissat label`"""

import argparse
import sys
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from dissat.cli.log_options import add_logs, file_bytes, given_logs
from dissat.cli.options import Commands, add_labels, add_model, add_workers, given_workers
from dissat.cli.output import add_output, row_writer, wants_table
from dissat.cli.progress import progress
from dissat.dealing.dealer import dealt
from dissat.errors import InputError
from dissat.labelling.labeller import THRESHOLD, DissatLabeller, Label
from dissat.labelling.turns import label_turns
from dissat.logs.entries import LoggedConversation


def register(commands: Commands) -> None:
    parser = commands.add_parser("label", help="label each user turn of your logs")
    add_logs(parser)
    add_output(parser)
    parser.add_argument("--count", action="append", metavar="TYPE", help="count only these in p_dissatisfied")
    parser.add_argument("--neighbours", action="store_true", help="add the neighbours, with their text (jsonl)")
    parser.add_argument("--index", choices=("auto", "exact", "hnsw"), default="auto")
    add_labels(parser)
    add_model(parser)
    add_workers(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs = given_logs(args)
    if wants_table(args) and args.neighbours:
        raise InputError("--neighbours needs --to jsonl")
    counted = args.count and [name.strip() for given in args.count for name in given.split(",")]
    options: dict[str, Any] = {"labels": args.labels, "counted": counted, "index": args.index}
    labeller = DissatLabeller(args.model, args.device, args.threads, revision=args.revision, **options)
    total = flagged = unreadable = 0
    work = partial(_rows, labeller, args.neighbours)
    found = dealt(work, logs, **given_workers(args, labeller.device), file_bytes=file_bytes(logs))
    with row_writer(args, (*logs.files, args.labels)) as write, closing(found):
        for row in progress((row for _, rows in found for row in rows), "turns"):
            write(row)
            total += 1
            unreadable += not row["readable"]
            flagged += row["readable"] and row["p_dissatisfied"] >= THRESHOLD
        if not total:
            raise InputError(f"found no user turns in {', '.join(map(str, args.logs))}")
    print(f"dissat: {_summary(flagged, total - unreadable, unreadable)}", file=sys.stderr)
    return 0


def _rows(labeller: DissatLabeller, neighbours: bool, batch: list[LoggedConversation]) -> list[list[dict[str, Any]]]:
    """For each conversation, a row for each of the user's turns."""
    labelled = label_turns(labeller, batch, neighbours=neighbours)
    counts = (sum(turn.role == "user" for turn in conversation.turns) for conversation in batch)
    return [[_row(*found, neighbours) for found in islice(labelled, count)] for count in counts]


def _row(conversation: LoggedConversation, i: int, label: Label, neighbours: bool) -> dict[str, Any]:
    row = {
        "file": conversation.file,
        "line": conversation.lines[i],
        "conversation": conversation.id,
        "turn": i,
        "text": conversation.turns[i].text,
        "p_dissatisfied": _rounded(label.p_dissatisfied),
        "source": label.source,
        "readable": label.readable,
        "types": {name: _rounded(p) for name, p in label.types.items()},
    }
    return row | {"neighbours": label.to_dict(include_text=True)["neighbours"]} if neighbours else row


def _rounded(p: float) -> float:
    """To four places, and never up to the threshold, so that a saved row counts as its label did."""
    return round(p if p >= THRESHOLD else min(p, THRESHOLD - 1e-4), 4) if p else 0.0


def _summary(flagged: int, read: int, unreadable: int) -> str:
    if not read:
        return f"none of the {unreadable:,} user turns is in a language that the model reads"
    apart = f"; {unreadable:,} more are not in a language that the model reads" if unreadable else ""
    return f"{flagged:,} of {read:,} user turns are dissatisfied ({flagged / read:.1%}){apart}"
