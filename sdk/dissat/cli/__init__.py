"""The `dissat` command. Results go to standard output, progress and errors to standard error."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from dissat.errors import DissatError

_COMMANDS = {
    "rank": "dissat.cli.rank",
    "label": "dissat.cli.label",
    "annotate": "dissat.cli.annotate",
    "monitor": "dissat.cli.monitor",
    "report": "dissat.cli.report",
    "agreement": "dissat.cli.agreement",
    "chat": "dissat.cli.chat",
    "ab": "dissat.cli.ab",
    "train": "dissat_export.commands.train",
    "export": "dissat_export.commands.export",
    "verify": "dissat_export.commands.verify",
    "evaluate": "dissat_export.commands.evaluate",
    "doctor": "dissat.cli.doctor",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"dissat {version('dissat')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 for a missed check, or with 2 for an error."""
    parser = argparse.ArgumentParser("dissat", description="Find the reply least likely to annoy the user.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    argv = sys.argv[1:] if argv is None else argv
    # A command loads only what it needs.
    for name in [name for name in _COMMANDS if name in argv[:1]] or _COMMANDS:
        import_module(_COMMANDS[name]).register(commands)
    args = parser.parse_args(argv)
    logging.basicConfig(format="dissat: %(message)s")
    for package in ("dissat_training", "dissat_export"):
        logging.getLogger(package).setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DissatError, OSError) as error:
        print(f"dissat: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
