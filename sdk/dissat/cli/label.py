"""`dissat label`"""

import argparse
import sys
from typing import Any

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_labels, add_model
from dissat.cli.output import add_output, row_writer, wants_table
from dissat.cli.progress import progress
from dissat.errors import InputError
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.labelling.turns import label_turns

_COLUMNS = ("file", "line", "conversation", "turn", "text", "p_dissatisfied", "source")


def register(commands: Commands) -> None:
    parser = commands.add_parser("label", help="label each user turn of your logs")
    add_logs(parser)
    add_output(parser)
    parser.add_argument("--count", action="append", metavar="TYPE", help="count only these in p_dissatisfied")
    parser.add_argument("--neighbours", action="store_true", help="add the neighbours, with their text (jsonl)")
    parser.add_argument("--index", choices=("auto", "exact", "hnsw"), default="auto")
    add_labels(parser)
    add_model(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    logs = given_logs(args)
    if wants_table(args) and args.neighbours:
        raise InputError("--neighbours needs --to jsonl")
    counted = args.count and [name.strip() for given in args.count for name in given.split(",")]
    options: dict[str, Any] = {"labels": args.labels, "counted": counted, "index": args.index}
    labeller = DissatLabeller(args.model, args.device, args.threads, revision=args.revision, **options)
    total = flagged = unreadable = 0
    with row_writer(args, (*logs.files, args.labels)) as write:
        for conversation, i, label in progress(label_turns(labeller, logs), "turns"):
            place = (conversation.file, conversation.lines[i], conversation.id, i, conversation.turns[i].text)
            row: dict[str, Any] = dict(
                zip(_COLUMNS, (*place, round(label.p_dissatisfied, 4), label.source), strict=True)
            )
            row["readable"] = label.readable
            row["types"] = {name: round(p, 4) for name, p in label.types.items()}
            write(row | {"neighbours": label.to_dict(include_text=True)["neighbours"]} if args.neighbours else row)
            total += 1
            unreadable += not label.readable
            flagged += label.readable and label.p_dissatisfied >= THRESHOLD
        if not total:
            raise InputError(f"found no user turns in {', '.join(map(str, args.logs))}")
    print(f"dissat: {_summary(flagged, total - unreadable, unreadable)}", file=sys.stderr)
    return 0


def _summary(flagged: int, read: int, unreadable: int) -> str:
    if not read:
        return f"none of the {unreadable:,} user turns is in a language that the model reads"
    apart = f"; {unreadable:,} more are not in a language that the model reads" if unreadable else ""
    return f"{flagged:,} of {read:,} user turns are dissatisfied ({flagged / read:.1%}){apart}"
