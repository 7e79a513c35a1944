"""Finds which calls belong together where they have no id: each begins with what an earlier one ended on."""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from dissat.logs.entries import LoggedMessage, Snapshot
from dissat.logs.strands import is_spoken, mark_of

# Where a history slides, this many messages at its end are compared.
_WIDTHS = (4, 2, 1)
# Strangers may open alike. Those who share this many messages are one person, who has edited the next.
_SAME_PERSON = 4


def _prefixes(snapshot: Snapshot) -> list[tuple[int, int]]:
    """After each message, a digest of all so far and the number spoken. Later histories may leave out old tools."""
    said = digest = hash(snapshot.id if snapshot.id_kind == "person" else None)
    count, found = 0, []
    for each in snapshot.messages:
        if is_spoken(each.message):
            said = digest = hash((said, mark_of(each.message)))
            count += 1
        elif each.message.kind in ("call", "tool"):
            digest = hash((digest, mark_of(each.message)))
        found.append((digest, count))
    return found


def _spoken(messages: Sequence[LoggedMessage]) -> list[int]:
    return [mark_of(each.message) for each in messages if is_spoken(each.message)]


def _tail(snapshot: Snapshot, marks: Sequence[int]) -> int:
    return hash(("tail", snapshot.id if snapshot.id_kind == "person" else None, *marks))


def request_of(snapshot: Snapshot) -> int:
    return _prefixes(snapshot)[snapshot.asked - 1][0] if snapshot.asked else 0


class Links:
    """Each call is continued once. Two users who both began with "Hi" stay two."""

    def __init__(self, store: Connection) -> None:
        self._store = store
        store.executescript(
            "drop table if exists ends; create table ends (digest, n, continued_by);"
            "create index by_digest on ends (digest, continued_by, n); create index by_call on ends (n)"
        )

    def add(self, number: int, snapshot: Snapshot, is_call: bool) -> None:
        """What may be a whole conversation is continued only by a record that repeats all of it."""
        digests = {_prefixes(snapshot)[-1][0]}
        if is_call:
            marks = _spoken(snapshot.messages)
            digests.add(hash(("asked", request_of(snapshot))))
            digests |= {_tail(snapshot, marks[-width:]) for width in _WIDTHS if width <= len(marks)}
        if snapshot.response_id:
            digests.add(hash(("response", snapshot.response_id)))
        self._store.executemany("insert into ends values (?, ?, 0)", ((digest, number) for digest in digests))

    def by_beginning(self, number: int, snapshot: Snapshot) -> int | None:
        """The call whose whole history this one repeats, if there is one."""
        if snapshot.previous_id:
            return self._earlier(number, snapshot, iter([(hash(("response", snapshot.previous_id)), _SAME_PERSON)]))
        request = request_of(snapshot)
        before = [pair for pair in _prefixes(snapshot)[: snapshot.asked] if pair[0] != request and pair[1]]
        # An application may tidy a reply before it goes into the history, so the request alone will do too.
        sought = ((each, count) for digest, count in reversed(before) for each in (digest, hash(("asked", digest))))
        return self._earlier(number, snapshot, sought)

    def by_end(self, number: int, snapshot: Snapshot) -> int | None:
        """The call whose last messages this one begins with, if there is one."""
        marks = _spoken(snapshot.messages[: snapshot.asked])
        # The earlier call ended with the reply before this request, or, if replies are not logged, before that reply.
        ends = [end for end in (len(marks) - 1, len(marks) - 2) if end > 0]
        sought = ((_tail(snapshot, marks[end - next(w for w in _WIDTHS if w <= end) : end]), 0) for end in ends)
        return self._earlier(number, snapshot, sought)

    def _earlier(self, number: int, snapshot: Snapshot, sought: Iterator[tuple[int, int]]) -> int | None:
        request = request_of(snapshot) or 1
        for digest, shared in sought:
            if self._one("digest = ? and n != ?", digest, number) is None:
                continue
            nearest = "digest = ? and continued_by = ? and n < ? order by n desc"
            later = "digest = ? and continued_by = ? and n > ? order by n"
            for continued_by in (0, request):  # A call that is not continued yet, or else this is a second try.
                for query in (nearest, later):
                    if (found := self._one(query, digest, continued_by, number)) is not None:
                        self._store.execute("update ends set continued_by = ? where n = ?", (request, found))
                        return found
            return self._one("digest = ? and n != ?", digest, number) if shared >= _SAME_PERSON else None
        return None

    def _one(self, condition: str, *values: int) -> int | None:
        row = self._store.execute(f"select n from ends where {condition} limit 1", values).fetchone()
        return None if row is None else int(row[0])
