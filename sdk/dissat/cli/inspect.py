"""`dissat inspect`"""

import argparse
import json
from collections import Counter, deque
from dataclasses import asdict
from itertools import islice
from typing import Any

from dissat.cli.log_options import add_logs, given_logs
from dissat.cli.options import Commands, add_json
from dissat.cli.table import print_table, shown
from dissat.errors import InputError
from dissat.logs.entries import LoggedConversation
from dissat.logs.tally import LogTally

_FILES_SHOWN, _TURNS_SHOWN, _WIDTH = 20, 12, 110


def register(commands: Commands) -> None:
    parser = commands.add_parser("inspect", help="show how your logs are read, without running a model")
    add_logs(parser)
    parser.add_argument("--show", type=int, default=3, metavar="N", help="how many conversations (default: 3)")
    add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if args.show < 0:
        raise InputError("--show is 0 or more")
    logs = given_logs(args)
    conversations = iter(logs)
    first = list(islice(conversations, args.show))
    deque(conversations, maxlen=0)
    if args.json:
        print(json.dumps(logs.tally.to_dict() | {"first": [_as_dict(conversation) for conversation in first]}))
    else:
        _print_tally(logs.tally)
        for conversation in first:
            _print_conversation(conversation)
    if not logs.tally.conversations:
        raise InputError(f"found no conversations in {', '.join(map(str, args.logs))}")
    return 0


def _as_dict(conversation: LoggedConversation) -> dict[str, Any]:
    def known(details: Any) -> dict[str, Any]:
        return {name: value for name, value in details._asdict().items() if value is not None}

    turns = zip(conversation.turns, conversation.lines, conversation.details, strict=True)
    return {
        "id": conversation.id,
        "file": conversation.file,
        "system": conversation.system,
        "turns": [{"role": turn.role, "text": turn.text, "line": line} | known(more) for turn, line, more in turns],
        "tools": [asdict(use) for use in conversation.tools],
    } | known(conversation.overall)


def _print_tally(tally: LogTally) -> None:
    rows = [
        (
            file.name,
            file.format,
            _listed(file.forms),
            ", ".join(f"{field}={'/'.join(keys)}" for field, keys in file.fields.items()),
        )
        for file in tally.files[:_FILES_SHOWN]
    ]
    print_table(("file", "format", "records", "fields"), [[shown(cell) for cell in row] for row in rows])
    if more := len(tally.files[_FILES_SHOWN:]):
        print(f"and {more:,} more files; --json lists all")
    print()
    counts = (tally.conversations, tally.turns, tally.user_turns, tally.tool_uses)
    print_table(("conversations", "turns", "user turns", "tool uses"), [[f"{count:,}" for count in counts]])
    if tally.left_out:
        print()
        left = [(shown(what), f"{n:,}", shown(tally.first_left_out[what])) for what, n in tally.left_out.most_common()]
        print_table(("left out", "count", "first at"), left)


def _listed(forms: Counter[str]) -> str:
    return ", ".join(f"{form}: {count:,}" for form, count in forms.most_common())


def _print_conversation(conversation: LoggedConversation) -> None:
    print(f"\nconversation {shown(conversation.id, 60)} ({shown(conversation.file)}, line {conversation.lines[0]})")
    if conversation.system:
        print(f"  system: {shown(conversation.system, _WIDTH)}")
    for i in range(min(len(conversation.turns), _TURNS_SHOWN) + 1):
        for use in [use for use in conversation.tools if use.after == i][:_TURNS_SHOWN]:
            result = "no result" if use.result is None else shown(use.result, _WIDTH // 2)
            print(f"    tool: {shown(use.name, 40)}({shown(use.arguments, _WIDTH // 2)}) -> {result}")
        if i < min(len(conversation.turns), _TURNS_SHOWN):
            turn = conversation.turns[i]
            print(f"  {turn.role:>6}: {shown(turn.text, _WIDTH) or '(no text)'}")
    if more := len(conversation.turns[_TURNS_SHOWN:]):
        print(f"  and {more:,} more turns")
