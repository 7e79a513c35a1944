"""Messages that come one a row, gathered into conversations and put in order."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from sqlite3 import Connection
from typing import Any, NamedTuple

from dissat.errors import InputError, LimitError, located
from dissat.limits import MAX_MESSAGES, MAX_RECORD_BYTES
from dissat.logs.entries import LoggedMessage, Row, Snapshot, check_length
from dissat.logs.scratch import as_key, from_key, packed, unpacked
from dissat.logs.times import DAY


class _Stored(NamedTuple):
    messages: list[LoggedMessage]
    time: float | None
    turn: int | None

    @property
    def speaker(self) -> str:
        return self.messages[0].message.kind


class Rows:
    """Conversations may be interleaved, so none is complete before the file's end."""

    def __init__(self, store: Connection) -> None:
        self._store = store
        store.execute("create table rows (id, by_user, by_bot, time, turn, messages)")
        self._begin()

    def _begin(self) -> None:
        self._id_kinds: set[str] = set()
        self._last: tuple[str | None, float | None] = (None, None)
        self._run = 0
        # How often time went forwards and backwards, from a row to the next: in all, and within a conversation.
        self._steps = {(within, forwards): 0 for within in (True, False) for forwards in (True, False)}

    def add(self, row: Row, place: str) -> None:
        kinds = {each.message.kind for each in row.messages}
        time = row.messages[0].details.time
        last_id, last_time = self._last
        self._run = self._run + len(row.messages) if row.id == last_id else 0
        if self._run > MAX_MESSAGES:
            with located(place):
                check_length(self._run)
        if time is not None and last_time is not None and time != last_time:
            self._steps[row.id == last_id, time > last_time] += 1
        self._last = row.id, time
        if row.id is not None:
            self._id_kinds.add(row.id_kind)
        self._store.execute(
            "insert into rows values (?, ?, ?, ?, ?, ?)",
            (as_key(row.id), "user" in kinds, "bot" in kinds, time, row.turn, packed(row.messages)),
        )

    def conversations(self) -> Iterator[Snapshot]:
        """In order of first appearance. This empties the store."""
        within = self._steps[True, True] + self._steps[True, False] > 0
        newest_first = self._steps[within, False] > self._steps[within, True]
        if self._id_kinds and "conversation" not in self._id_kinds:
            self._mend_weak_ids(newest_first)
        self._store.execute("create index by_id on rows (id)")
        for (key,) in self._store.execute("select id from rows group by id order by min(rowid)"):
            for part in _in_order(self._load(key), newest_first):
                yield Snapshot(from_key(key), [message for row in part for message in row.messages])
        self._store.executescript("drop index by_id; delete from rows")
        self._begin()

    def _load(self, key: bytes | None) -> list[_Stored]:
        rows, size = [], 0
        for time, turn, blob in self._store.execute(
            "select time, turn, messages from rows where id is ? order by rowid", (key,)
        ):
            rows.append(_Stored(unpacked(blob)[0], time, turn))
            check_length(len(rows))
            if (size := size + len(blob)) > 4 * MAX_RECORD_BYTES:
                raise LimitError(f"a conversation's rows are over {4 * MAX_RECORD_BYTES:,} bytes (4 MAX_RECORD_BYTES)")
        return rows

    def _mend_weak_ids(self, newest_first: bool) -> None:
        """An id that no question shares with an answer is the message's own, or its writer's."""
        [(shared, users_repeat, answers)] = self._store.execute(
            "select max(asked and answered), max(asked > 1), sum(answered) from "
            "(select sum(by_user) * (id is not null) asked, sum(by_bot) answered from rows group by id)"
        )
        if answers and not shared and not users_repeat and "person" not in self._id_kinds:
            self._store.execute("update rows set id = null")
        else:
            self._give_to_the_last_user(bool(shared), newest_first)

    def _give_to_the_last_user(self, only_without_id: bool, newest_first: bool) -> None:
        store, direction = self._store, "desc" if newest_first else "asc"
        [(timed,)] = store.execute("select count(time) = count(*) from rows")
        order = f"order by {'time, ' if timed else ''}rowid {direction}"
        store.execute(f"create table ordered as select rowid n, id, by_user from rows {order}")
        [current] = store.execute("select id from ordered where by_user and id is not null").fetchone() or [None]
        # The user who was still waiting when another spoke, and how many replies have followed.
        passed_over, replies = None, 1
        for number, key, by_user in store.execute("select n, id, by_user from ordered"):
            if by_user and key is not None:
                is_unclear = key == passed_over and replies > 0
                if key != current:
                    passed_over = None if replies else current
                current, replies = key, 0
            elif key is None or not only_without_id:
                store.execute("update rows set id = ? where rowid = ?", (current, number))
                replies += 1
                is_unclear = passed_over is not None and replies > 1
            else:
                passed_over, replies, is_unclear = None, 1, False
            if is_unclear:
                raise InputError(
                    "several users write at once, and the bot's rows do not say whom they answer; name the "
                    "conversation's id with --column conversation=NAME, or give --column conversation= for one chat"
                )
        store.execute("drop table ordered")


def _in_order(rows: list[_Stored], newest_first: bool) -> list[list[_Stored]]:
    """By the turn's number, or else by time, if all have one. Numbers that start again begin a new conversation."""
    if all(row.turn is not None for row in rows):
        parts = _parted_at_restarts(rows[::-1] if newest_first else rows)
        if len(parts) > 1:
            return parts
        if len({row.turn for row in rows}) > 1:
            backwards = newest_first or all((a.turn or 0) >= (b.turn or 0) for a, b in pairwise(rows))
            return [_sorted(rows, lambda row: (row.turn, row.time or 0), backwards)]
    times = [row.time for row in rows if row.time is not None]
    if len(times) < len(rows):
        return [rows]
    if max(times) < DAY:
        rows = _past_midnight(rows, newest_first)
        times = [row.time or 0 for row in rows]
    backwards = all(a >= b for a, b in pairwise(times)) and (newest_first or times[0] > times[-1])
    return [_sorted(rows, lambda row: row.time, backwards)]


def _parted_at_restarts(rows: list[_Stored]) -> list[list[_Stored]]:
    parts: list[list[_Stored]] = [[]]
    lowest, seen = rows[0].turn, set[tuple[int | None, str]]()
    for (turn, speaker), run in groupby(rows, lambda row: (row.turn, row.speaker)):
        if turn == lowest and (turn, speaker) in seen and (parts[-1][-1].turn or 0) > (turn or 0):
            parts.append([])
            seen = set()
        seen.add((turn, speaker))
        parts[-1] += run
    return parts


def _sorted(rows: list[_Stored], key: Callable[[_Stored], Any], backwards: bool) -> list[_Stored]:
    """A file that runs backwards may or may not do so within a minute. The order in which they take turns wins."""
    if not backwards:
        return sorted(rows, key=key)
    ties_reversed = sorted(rows, key=key, reverse=True)[::-1]
    return max(ties_reversed, sorted(rows, key=key), key=_taking_turns)


def _taking_turns(rows: Sequence[_Stored]) -> tuple[int, bool]:
    speakers = [row.speaker for row in rows if row.speaker in ("user", "bot")]
    return sum(a != b for a, b in pairwise(speakers)), speakers[:1] == ["user"]


def _past_midnight(rows: list[_Stored], newest_first: bool) -> list[_Stored]:
    """Times of day without a date: a jump of over half a day is midnight."""
    days, moved = int(newest_first and (rows[-1].time or 0) - (rows[0].time or 0) > DAY / 2), []
    for before, row in pairwise([rows[0], *rows]):
        days -= round(((row.time or 0) - (before.time or 0)) / DAY)
        time = (row.time or 0) + days * DAY
        messages = [each._replace(details=each.details._replace(time=time)) for each in row.messages]
        moved.append(_Stored(messages, time, row.turn))
    return moved
