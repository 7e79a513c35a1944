"""The `dissat` command. Results go to standard output, progress and errors to standard error."""

import argparse
import errno
import io
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from dissat import __version__
from dissat.errors import DissatError
from dissat.escaping import printable

# Each module has `register(commands)`. Those of `dissat_export` import torch, or name its extra, only when they run.
_COMMANDS = {
    "rank": "dissat.cli.rank",
    "inspect": "dissat.cli.inspect",
    "label": "dissat.cli.label",
    "annotate": "dissat.cli.annotate",
    "monitor": "dissat.cli.monitor",
    "report": "dissat.cli.report",
    "agreement": "dissat.cli.agreement",
    "chat": "dissat.cli.chat",
    "ab": "dissat.cli.ab",
    "calibrate": "dissat.cli.calibrate",
    "preferences": "dissat.cli.preferences",
    "train": "dissat_export.commands.train",
    "export": "dissat_export.commands.export",
    "verify": "dissat_export.commands.verify",
    "evaluate": "dissat_export.commands.evaluate",
    "doctor": "dissat.cli.doctor",
}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"dissat: {printable(super().format(record))}"


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0, with 1 for a missed check, or with 2 for an error."""
    # As numpy loads, its threads would otherwise spin for a tenth of a second, on the cores that load the models.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        with _ending_cleanly():
            return _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # Python would exit with 1, which CI reads as a worse model.
        if _is_closed_pipe(error):  # The reader, such as `head`, has what it wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        expected = isinstance(error, DissatError | OSError)
        print(printable(f"dissat: {error if expected else traceback.format_exc()}"), file=sys.stderr)
        return 2


def _is_closed_pipe(error: Exception) -> bool:
    """Windows reports one as an invalid argument, as it does much else, so standard output is tried once more."""
    if isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename:
        try:
            print(flush=True)
        except OSError:
            return True
    return isinstance(error, BrokenPipeError)


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("dissat", description="Find the reply least likely to annoy the user.")
    parser.add_argument("--version", action="version", version=f"dissat {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # A command loads only what it needs.
    for name in [name for name in _COMMANDS if name in argv[:1]] or _COMMANDS:
        import_module(_COMMANDS[name]).register(commands)
    args = parser.parse_args(argv)
    (handler := logging.StreamHandler()).setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler])
    for package in ("dissat_training", "dissat_export"):
        logging.getLogger(package).setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status: int = args.run(args)
    sys.stdout.flush()
    return status


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so that partial files are removed. Under nohup, SIGHUP stays off."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_handle = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if may_handle and signal.getsignal(number) == signal.SIG_DFL]

    def stop(number: int, _: object) -> None:
        for other in taken:  # A closing terminal signals twice, and the second would cut the cleaning short.
            signal.signal(other, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
