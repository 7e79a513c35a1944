"""`dissat rank`"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from dissat.cli.log_options import add_reading, given_roles
from dissat.cli.options import Commands, add_json, add_model
from dissat.cli.table import likeliest, print_table
from dissat.errors import InputError, located
from dissat.reading.records import parse, read_document
from dissat.reading.text_files import read_lines
from dissat.scoring.scorer import DissatScorer, RankedReply

_EXAMPLES = """examples:
  dissat rank --turn "My dog died this morning." "Cool! Any pets?" "I'm so sorry."
  dissat rank --conversation chat.json "Yes, it ships today." "I like turtles."
  dissat rank --stream requests.jsonl > ranked.jsonl
"""


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "rank", help="rank replies, lowest risk first", epilog=_EXAMPLES, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("replies", nargs="*", metavar="REPLY", help="a candidate reply")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--turn", action="append", default=[], metavar="TEXT", help="repeat it; the last is the user's")
    source.add_argument("--conversation", type=Path, metavar="FILE", help="JSON in any client's form; - for stdin")
    source.add_argument(
        "--stream", type=Path, metavar="FILE", help='JSON Lines of "conversation" and "candidates"; - for stdin'
    )
    parser.add_argument("--top-k", type=int, metavar="K", help="keep the best K")
    parser.add_argument("--explain", action="store_true", help="add each reply's likeliest errors to the table")
    add_reading(parser)
    add_model(parser)
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if bool(args.replies) == bool(args.stream):
        raise InputError("give either replies to rank or --stream FILE; see dissat rank --help")
    if args.top_k is not None and args.top_k < 0:
        raise InputError("--top-k is 0 or more")
    scorer = DissatScorer(args.model, args.device, args.threads, revision=args.revision, roles=given_roles(args))
    if args.stream:
        _rank_stream(scorer, args)
    elif args.conversation:
        conversation = read_document(args.conversation, args.encoding)
        with located(str(args.conversation)):
            _show(scorer.rank(conversation, args.replies, args.top_k), args)
    else:
        _show(scorer.rank(args.turn, args.replies, args.top_k), args)
    return 0


def _show(ranked: list[RankedReply], args: argparse.Namespace) -> None:
    if args.json:
        print(json.dumps({"ranked": [reply.to_dict() for reply in ranked]}))
    else:
        rows = [(f"{r.p_dissatisfied:.3f}", r.index, r.text + _remark(r), likeliest(r.problems)) for r in ranked]
        shown = 4 if args.explain else 3
        print_table(("p_dissatisfied", "index", "reply", "likeliest errors")[:shown], [row[:shown] for row in rows])


def _remark(reply: RankedReply) -> str:
    return " (not English)" if not reply.readable else " (truncated)" if reply.truncated else ""


def _rank_stream(scorer: DissatScorer, args: argparse.Namespace) -> None:
    skipped = 0
    for number, place, line in read_lines(args.stream, args.encoding):
        try:
            with located(place):
                answer = _answer(scorer, parse(line), args.top_k)
        except InputError as error:
            if not args.skip_bad:
                raise
            skipped += 1
            print(f"dissat: skipped {error}", file=sys.stderr)
        else:
            print(json.dumps({"line": number, **answer}), flush=True)
    if skipped:
        print(f"dissat: bad lines skipped: {skipped}", file=sys.stderr)


def _answer(scorer: DissatScorer, request: Any, top_k: int | None) -> dict[str, Any]:
    if not isinstance(request, dict) or "candidates" not in request:
        raise InputError('each line is an object with "conversation" (or "messages") and "candidates"')
    ranked = [reply.to_dict() for reply in scorer.rank(request, request["candidates"], top_k)]
    return {"id": request["id"], "ranked": ranked} if "id" in request else {"ranked": ranked}
