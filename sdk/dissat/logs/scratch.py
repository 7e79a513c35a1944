"""A temporary database, in which records wait on disk so that memory stays flat."""

import marshal
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from dissat.errors import WriteError
from dissat.logs.details import NO_DETAILS, Details
from dissat.logs.entries import LoggedMessage
from dissat.reading.content import Message


@contextmanager
def scratch() -> Iterator[sqlite3.Connection]:
    # An unnamed database is a temporary file that the system removes, however the process ends.
    with closing(sqlite3.connect("", check_same_thread=False)) as store:
        try:
            store.execute("pragma journal_mode = off")
            yield store
        except sqlite3.OperationalError as error:
            raise WriteError(f"cannot keep the log's records in the temporary folder (TMPDIR): {error}") from error


def as_key(name: str | None) -> bytes | None:
    """SQLite refuses a text with half an emoji in it."""
    return None if name is None else name.encode(errors="surrogatepass")


def from_key(key: bytes | None) -> str | None:
    return None if key is None else key.decode(errors="surrogatepass")


def packed(messages: Sequence[LoggedMessage], *beside: Any) -> bytes:
    """Several times faster than pickle, but for plain values only."""
    plain = [
        (m[0], str(m[1]), str(m[2]), *m[3:], file, line, None if details is NO_DETAILS else tuple(details))
        for m, file, line, details in messages
    ]
    return marshal.dumps((plain, beside))


def unpacked(blob: bytes) -> tuple[list[LoggedMessage], tuple[Any, ...]]:
    plain, beside = marshal.loads(blob)
    return [
        LoggedMessage(Message._make(m[:-3]), m[-3], m[-2], NO_DETAILS if m[-1] is None else Details._make(m[-1]))
        for m in plain
    ], beside
