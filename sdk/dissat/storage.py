"""Where downloads are kept, and how a file or folder appears whole or not at all."""

import errno
import gzip
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dissat.errors import DissatError, InputError, NotFoundError, WriteError, WritePermissionError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_LOCK_SECONDS = 60
# Windows renames nothing that is open, and another reader or a virus scanner mostly lets go within moments.
_RENAME_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 2) if os.name == "nt" else ()
_FIRST_LINE_BYTES = 1 << 20
_OTHER_CACHE = "; set DISSAT_CACHE to a folder that can be written"


def cache_folder() -> Path:
    if chosen := os.environ.get("DISSAT_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dissat"
    except RuntimeError:
        raise NotFoundError(f"this user has no home folder{_OTHER_CACHE}") from None


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_system_file(path: Path) -> bool:
    """Whether macOS or Windows put it there, as they do in a folder that someone has only looked at."""
    return path.name in (".DS_Store", "Thumbs.db", "desktop.ini") or path.name.startswith("._")


def check_writable(target: Path, inputs: Iterable[Path | None]) -> None:
    """Before long work, refuse a file for results that could not be written, or whose loss would hurt.

    That is a label set, an `ab` file, a part of a bundle, one of the `inputs`, or a file already in one of them
    that is a folder.
    """
    _check_file(target)
    if any(_is_among(target.resolve(), path) for path in inputs if path):
        raise InputError(f"{target} is one of the inputs; write the results elsewhere")
    if target.exists() and (kind := _worth_keeping(target.resolve())):
        raise InputError(f"{target} is {kind}, which this would replace; write the results elsewhere")
    folder = next(parent for parent in target.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {target}: {folder} is not a writable folder")
    try:
        if target.exists():
            target.open("rb+").close()
    except PermissionError:
        raise InputError(f"cannot write {target}: it is read-only, or open in another program") from None


def _is_among(target: Path, source: Path) -> bool:
    if not target.exists():
        return target == source.resolve()
    # Names alone would miss a hard link, and another letter case on macOS.
    with suppress(OSError):
        given = os.fstat(0) if source == Path("-") else source.stat()
        if not given.st_ino:  # On Windows, some network drives give every file this number.
            return target.is_relative_to(source.resolve())
        return any(os.path.samestat(given, place.stat()) for place in (target, *target.parents))
    return False


def _worth_keeping(path: Path) -> str | None:
    """A label set or an `ab` file is known by its first line, which one that was written by hand may lack."""
    with suppress(OSError, ValueError, RecursionError, LookupError, TypeError):
        manifest = json.loads(path.with_name("manifest.json").read_bytes())
        if "format_version" in manifest and path.name in ("manifest.json", *manifest["files"]):
            return "a part of a model's bundle"
    with suppress(OSError, ValueError, RecursionError, EOFError):
        opener: Any = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rb") as file:
            head = file.read(_FIRST_LINE_BYTES)
        first = json.loads(head.decode(json.detect_encoding(head), "replace").lstrip().partition("\n")[0])
        if not isinstance(first, dict):
            return None
        if {"format_version", "strategies"} <= first.keys():
            return "a file of dissat ab"
        is_header = "format_version" in first and not isinstance(first.get("types"), dict)
        if is_header or ("text" in first and isinstance(first.get("types"), list)):
            return "a label set"
    return None


def _check_file(target: Path) -> None:
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a file; name a file to write")


@contextmanager
def _writing(target: Path, advice: str = "") -> Iterator[Path]:
    """Yield an unused path beside `target`. Errors name `target`, and not that."""
    staging = target.with_name(f".{target.name[:100]}.{os.urandom(16).hex()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield staging
    except OSError as error:
        place = Path(error.filename) if isinstance(error.filename, str) else None
        refused = error.errno in _READ_ONLY and place in (staging, target, *target.parents)
        if isinstance(error, DissatError) or not (refused or error.errno in _FULL):
            raise
        kind = WritePermissionError if refused else WriteError
        if refused and getattr(error, "winerror", None):
            advice = f"; close any program that has it open{advice}"
        raise kind(error.errno, f"cannot write {target}: {error.strerror}{advice}") from error


def _move(source: Path, target: Path) -> None:
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`. What is written there replaces `target` if the block ends without an error."""
    _check_file(target)
    with _writing(target := target.resolve()) as staging:
        try:
            staging.touch()
            if target.exists():
                shutil.copymode(target, staging)
            yield staging
            with staging.open("rb+") as file:
                os.fsync(file.fileno())
            _move(staging, target)
        finally:
            with suppress(OSError):
                staging.unlink()


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Keep other threads and processes out while `target` is read, merged and written again. Not re-entrant.

    Raises:
        WriteError: The folder cannot be written, or another process has held the lock for a minute.
    """
    from filelock import FileLock, Timeout  # Imported here because it loads asyncio, which slows `import dissat`.

    with _writing(target := target.resolve()) as staging:
        # The lock is a file of its own, as saving replaces `target`. Anyone who shares the folder may open it.
        lock = FileLock(target.with_name(f".{target.name[:100]}.lock"), _LOCK_SECONDS, mode=0o666)
        staging.touch()  # A read-only folder is an error now, and not after the wait.
        staging.unlink()
        try:
            lock.acquire()
        except Timeout:
            raise WriteError(f"cannot write {target}: another process has held it for {_LOCK_SECONDS} s") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a new folder beside `target`, which replaces `target` if the block ends without an error."""
    with _writing(target := target.resolve()) as staging:
        previous = staging.with_name(f"{staging.name}.old")
        try:
            staging.mkdir()
            yield staging
            if target.exists():
                _move(target, previous)
            _move(staging, target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if previous.exists() and not target.exists():
                _move(previous, target)
            shutil.rmtree(previous, ignore_errors=True)


@contextmanager
def cache_entry(target: Path, mark: str = "manifest.json") -> Iterator[Path]:
    """As `staged_folder`, but the first process to finish wins, as it may be reading `target` already.

    An entry without the file `mark` is damaged, and is replaced.
    """
    with _writing(target, _OTHER_CACHE) as staging:
        try:
            staging.mkdir()
            yield staging
            if target.is_dir() and not (target / mark).is_file():
                shutil.rmtree(target, ignore_errors=True)
            try:
                _move(staging, target)
            except OSError:
                if not (target / mark).is_file():
                    raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
