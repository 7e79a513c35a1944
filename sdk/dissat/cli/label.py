"""`dissat label`"""

import argparse
import sys
from typing import Any

from dissat.cli.options import Commands, add_labels, add_logs, add_model, given_logs, report_skipped
from dissat.cli.output import add_output, row_writer, wants_csv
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
    if wants_csv(args) and args.neighbours:
        raise InputError("--neighbours needs --to jsonl")
    counted = args.count and [name.strip() for given in args.count for name in given.split(",")]
    options: dict[str, Any] = {"labels": args.labels, "counted": counted, "index": args.index}
    labeller = DissatLabeller(args.model, args.device, args.threads, revision=args.revision, **options)
    total = flagged = 0
    with row_writer(args, (*logs.files, args.labels)) as write:
        for conversation, i, label in progress(label_turns(labeller, logs), "turns"):
            place = (conversation.file, conversation.lines[i], conversation.id, i, conversation.turns[i].text)
            row: dict[str, Any] = dict(
                zip(_COLUMNS, (*place, round(label.p_dissatisfied, 4), label.source), strict=True)
            )
            row["types"] = {name: round(p, 4) for name, p in label.types.items()}
            write(row | {"neighbours": label.to_dict(include_text=True)["neighbours"]} if args.neighbours else row)
            total, flagged = total + 1, flagged + (label.p_dissatisfied >= THRESHOLD)
        report_skipped(logs)
        if not total:
            raise InputError(f"found no user turns in {', '.join(map(str, args.logs))}")
    print(f"dissat: {flagged:,} of {total:,} user turns are dissatisfied ({flagged / total:.1%})", file=sys.stderr)
    return 0
