"""Messages that come one a row, gathered into conversations on disk so that memory stays flat."""

import marshal
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from dissat.errors import WriteError
from dissat.logs.details import Details
from dissat.reading import content


class Message(NamedTuple):
    said: content.Message
    line: int
    details: Details


class Rows:
    """Conversations may be interleaved, so none is complete before the file's end."""

    def __init__(self) -> None:
        import sqlite3

        # An unnamed database is a temporary file that the system removes, however the process ends.
        self._store = sqlite3.connect("", check_same_thread=False)
        self._store.execute("create table rows (conversation, record, message)")
        self._records = 0
        self._ids_may_be_of_messages = True

    def add(self, conversation: str | None, messages: list[Message], weak_id: bool) -> None:
        self._records += 1
        self._ids_may_be_of_messages &= weak_id
        key = None if conversation is None else conversation.encode(errors="surrogatepass")
        rows = [(key, self._records, marshal.dumps((tuple(m.said), m.line, tuple(m.details)))) for m in messages]
        with self._on_disk():
            self._store.executemany("insert into rows values (?, ?, ?)", rows)

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except self._store.OperationalError as error:
            raise WriteError(f"cannot keep the log's rows in the temporary folder (TMPDIR): {error}") from error

    def conversations(self) -> Iterator[tuple[str | None, list[Message]]]:
        """In order of first appearance. Messages are in order of time, if all have one."""
        [(ids, records)] = self._store.execute("select count(distinct conversation), count(distinct record) from rows")
        if self._ids_may_be_of_messages and ids == records > 1:
            self._store.execute("update rows set conversation = null")
        with self._on_disk():
            rows = self._store.execute(
                "select conversation, message from rows order by min(rowid) over (partition by conversation), rowid"
            )
        for key, group in groupby(rows, key=lambda row: row[0]):
            messages = [
                Message(content.Message(*s), n, Details(*d)) for s, n, d in (marshal.loads(row[1]) for row in group)
            ]
            if all(message.details.time is not None for message in messages):
                messages.sort(key=lambda message: message.details.time or 0)
            yield None if key is None else key.decode(errors="surrogatepass"), messages

    def close(self) -> None:
        self._store.close()
