"""Where downloads are kept, and how a file or folder appears whole or not at all."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dissat.errors import InputError


def cache_folder() -> Path:
    if chosen := os.environ.get("DISSAT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dissat"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`. What is written there replaces `target` if the block ends without an error."""
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a file; name a file to write")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        staging.touch()
        if target.exists():
            shutil.copymode(target, staging)
        yield staging
        with staging.open("rb+") as file:
            os.fsync(file.fileno())
        staging.replace(target)
    finally:
        staging.unlink(missing_ok=True)


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yield a new folder beside `target`, which replaces `target` if the block ends without an error."""
    target = target.resolve()
    staging = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    previous = staging.with_name(f"{staging.name}.old")
    staging.mkdir(parents=True)
    try:
        yield staging
        if target.exists():
            target.rename(previous)
        staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if previous.exists() and not target.exists():
            previous.rename(target)
        shutil.rmtree(previous, ignore_errors=True)
