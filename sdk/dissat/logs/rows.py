"""Messages that come one a row, gathered into conversations and put in order."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from sqlite3 import Connection
from typing import Any, NamedTuple

from dissat.errors import InputError, LimitError, located
from dissat.limits import MAX_MESSAGES, MAX_RECORD_BYTES
from dissat.logs.entries import LoggedMessage, Row, Snapshot, check_length
from dissat.logs.scratch import as_key, from_key, packed, unpacked
from dissat.logs.times import DAY

_FIRST_ID = re.compile(r"\D*0*[01]")
_HOUR = 3600


class _Stored(NamedTuple):
    messages: list[LoggedMessage]
    time: float | None
    turn: int | None
    counter: int | None
    day: int

    @property
    def speaker(self) -> str:
        return self.messages[0].message.kind


class Rows:
    """Conversations may be interleaved, so none is complete before the file's end."""

    def __init__(self, store: Connection) -> None:
        self._store = store
        store.execute("create table rows (id, by_user, by_bot, time, turn, counter, day, messages)")
        self._begin()

    def _begin(self) -> None:
        self._id_kinds: set[str] = set()
        self._last: tuple[str | None, float | None] = (None, None)
        self._run = self._day = 0
        self._counter: int | None = None
        self._rises = self._falls = 0
        # How often time went forwards and backwards, from a row to the next: in all, and within a conversation.
        self._steps = {(within, forwards): 0 for within in (True, False) for forwards in (True, False)}

    def go_on_next_day(self) -> bool:
        """Keep the rows for the next day's file, if they name their conversations."""
        self._day += 1
        return self._id_kinds == {"conversation"}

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
        if row.counter is not None and self._counter is not None:
            self._rises += row.counter > self._counter
            self._falls += row.counter < self._counter
        self._last, self._counter = (row.id, time), row.counter
        if row.id is not None:
            self._id_kinds.add(row.id_kind)
        self._store.execute(
            "insert into rows values (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                as_key(row.id),
                "user" in kinds,
                "bot" in kinds,
                time,
                row.turn,
                row.counter,
                self._day,
                packed(row.messages),
            ),
        )

    def conversations(self) -> Iterator[Snapshot]:
        """In order of first appearance. This empties the store."""
        within = self._steps[True, True] + self._steps[True, False] > 0
        newest_first = self._steps[within, False] > self._steps[within, True]
        if not any(self._steps.values()):  # Ids that are drawn by chance fall about as often as they rise.
            newest_first = self._falls > 2 * self._rises + 1
        if self._id_kinds and "conversation" not in self._id_kinds:
            self._mend_weak_ids(newest_first)
        self._store.execute("create index by_id on rows (id)")
        daily_ids = self._day > 0 and self._ids_start_again()
        for (key,) in self._store.execute("select id from rows group by id order by min(rowid)"):
            for rows in _across_days(self._load(key), daily_ids or key is None):
                for part in _in_order(rows, newest_first):
                    yield Snapshot(from_key(key), [message for row in part for message in row.messages])
        self._store.executescript("drop index by_id; delete from rows")
        self._begin()

    def _ids_start_again(self) -> bool:
        """Whether several ids come on more than one day, and a first such as 1 or chat-1 is among them."""
        shared = self._store.execute("select id from rows group by id having min(day) < max(day)").fetchall()
        return len(shared) > 1 and any(_FIRST_ID.fullmatch(from_key(key) or "") for (key,) in shared)

    def _load(self, key: bytes | None) -> list[_Stored]:
        rows, size = [], 0
        for time, turn, counter, day, blob in self._store.execute(
            "select time, turn, counter, day, messages from rows where id is ? order by rowid", (key,)
        ):
            rows.append(_Stored(unpacked(blob)[0], time, turn, counter, day))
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


def _across_days(rows: list[_Stored], daily_ids: bool) -> list[list[_Stored]]:
    """One id's rows go on in a later day's file, unless that holds them again or gives the id to another."""
    if rows[0].day == rows[-1].day:
        return [rows]
    first, *later = (list(run) for _, run in groupby(rows, lambda row: row.day))
    parts = [first]
    for day in later:
        before, after = ([row.time for row in each if row.time is not None] for each in (parts[-1], day))
        if before and after and min(after) > DAY:
            goes_on = 0 <= min(after) - max(before) < (_HOUR if daily_ids else math.inf)
        else:
            goes_on = not daily_ids
        opening, reopening = ([row.messages[0].message for row in each[:2]] for each in (parts[-1], day))
        if goes_on and reopening != opening:
            parts[-1] += day
        else:
            parts.append(day)
    return parts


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
    if (len(times) < len(rows) or min(times) == max(times)) and _are_counted(rows, newest_first):
        return [_sorted(rows, lambda row: row.counter, (rows[0].counter or 0) > (rows[-1].counter or 0))]
    if len(times) < len(rows):
        return [rows]
    if max(times) < DAY:
        rows = _past_midnight(rows, newest_first)
        times = [row.time or 0 for row in rows]
    backwards = all(a >= b for a, b in pairwise(times)) and (newest_first or times[0] > times[-1])
    return [_sorted(rows, lambda row: row.time, backwards)]


def _are_counted(rows: list[_Stored], newest_first: bool) -> bool:
    """A count comes once for each speaker, and starts low, has no gaps, or falls as the whole file does."""
    numbers = [row.counter for row in rows if row.counter is not None]
    if len(numbers) < len(rows) or len({(row.counter, row.speaker) for row in rows}) < len(rows):
        return False
    low, high = min(numbers), max(numbers)
    falls = newest_first and all(a > b for a, b in pairwise(numbers))
    return low < high and (low <= 10 or high - low < len(set(numbers)) or falls)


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
        moved.append(row._replace(messages=messages, time=time))
    return moved
