"""The options of every command that reads logs."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from dissat.cli.progress import progress, say
from dissat.cli.table import shown
from dissat.errors import InputError
from dissat.logs.entries import LoggedConversation
from dissat.logs.fields import FIELDS
from dissat.logs.files import Logs
from dissat.logs.formats import FORMATS


class _CountedAloud(Logs):
    """Says what it has read when it first reaches the end, so that no command can forget to."""

    _said = False

    def _read_to_the_end(self) -> None:
        if not self._said:
            self._said = True
            say(f"dissat: {shown(str(self.tally))}")


class _Watched(_CountedAloud):
    """For a command that hands its logs to the library, and so cannot count what comes back."""

    def __iter__(self) -> Iterator[LoggedConversation]:
        return iter(progress(super().__iter__(), "conversations"))


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--role", action="append", default=[], metavar="NAME=ROLE", help="such as Kunde=user")
    parser.add_argument("--encoding", help="(default: UTF-8, UTF-16 or Windows-1252, whichever fits)")
    parser.add_argument("--skip-bad", action="store_true", help="report a bad record, and go on")


def add_logs(parser: argparse.ArgumentParser, nargs: str | int = "+", name: str = "logs") -> None:
    action = "extend" if name.startswith("-") else "store"
    parser.add_argument(
        name, action=action, nargs=nargs, type=Path, metavar="LOGS", help="files or folders; - for stdin"
    )
    parser.add_argument("--format", choices=FORMATS, help="of the logs (default: worked out from each file)")
    parser.add_argument(
        "--column", action="append", default=[], metavar="FIELD=NAME", help=f"for one of {', '.join(FIELDS)}"
    )
    parser.add_argument("--date-order", choices=("day", "month"), help="which comes first in 01/02/2026")
    parser.add_argument("--first-speaker", choices=("user", "bot"), help="of a conversation that is a list of strings")
    add_reading(parser)


def given_roles(args: argparse.Namespace) -> dict[str, str]:
    if unmapped := [role for role in args.role if "=" not in role]:
        raise InputError(f"--role takes NAME=ROLE, such as --role {unmapped[0]}=user")
    return dict(role.rsplit("=", 1) for role in args.role)


def given_logs(args: argparse.Namespace, paths: Iterable[Path] | None = None, watched: bool = False) -> Logs:
    if unmapped := [column for column in args.column if "=" not in column]:
        raise InputError(f"--column takes FIELD=NAME, such as --column text={unmapped[0]}")
    return (_Watched if watched else _CountedAloud)(
        args.logs if paths is None else paths,
        format=args.format,
        encoding=args.encoding,
        roles=given_roles(args),
        columns=dict(column.split("=", 1) for column in args.column),
        date_order=args.date_order,
        first_speaker=args.first_speaker,
        skip_bad=args.skip_bad,
    )


def file_bytes(logs: Logs) -> int:
    """What comes through a pipe is not counted."""
    return sum(path.stat().st_size for path in logs.files if path.is_file())
