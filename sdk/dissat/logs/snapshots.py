"""Records that may repeat one another, kept on disk until each conversation's can be merged."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby
from sqlite3 import Connection
from typing import Any

from dissat.logs.details import NO_DETAILS, Details
from dissat.logs.entries import LoggedMessage, Snapshot
from dissat.logs.links import Links, request_of
from dissat.logs.scratch import as_key, packed, unpacked
from dissat.logs.strands import REPEATED, is_spoken, mark_of, merged_snapshots
from dissat.logs.tally import STEPS

# So many conversations in a row, of which none continues another, show that a file is no log of calls.
_ENOUGH_TO_TELL = 1000
_TABLES = count()


class Snapshots:
    """`leave_out` is told what was left out, with one of its messages."""

    def __init__(self, store: Connection, leave_out: Callable[[str, LoggedMessage], None]) -> None:
        self._store, self._leave_out = store, leave_out
        self._table = table = f"snapshots_{next(_TABLES)}"
        store.executescript(
            f"create table {table} (n integer primary key, key, weak, trace, time, size, has_history, request, "
            "joined integer);"
            f"create table {table}_bodies (n integer primary key, body);"
            f"create table {table}_given (key primary key, length, digest)"
        )
        self.waiting = 0
        self._all_are_requests = True
        self._gave_early = False

    def _run(self, query: str, *values: Any) -> Any:
        return self._store.execute(query.replace("@", self._table), values)

    def _each(self, query: str) -> Iterator[Any]:
        """The rows of a query, unmoved by changes to the table meanwhile."""
        self._run("drop table if exists @_chosen")
        self._run(f"create table @_chosen as {query}")
        yield from self._run("select * from @_chosen")

    def add(self, snapshot: Snapshot, scope: str) -> None:
        """Ids that are plain numbers start again in every file, so they hold within `scope` only."""
        name = None if snapshot.id_kind == "person" or snapshot.standing == "finished" else snapshot.id
        key = as_key(f"{name} {scope}" if name and name.isdecimal() else name)
        asked = snapshot.messages[: snapshot.asked]
        kinds = [each.message.kind for each in asked if each.message.kind in ("user", "bot", "call")]
        has_history = "user" in kinds and any(kind != "user" for kind in kinds[kinds.index("user") :])
        request = mark_of(asked[-1].message) if asked else 0
        weak, time = snapshot.id_kind == "record", snapshot.details.time
        values = (key, weak, as_key(snapshot.trace), time, len(asked), has_history, request)
        number = self._run("insert into @ values (null, ?, ?, ?, ?, ?, ?, ?, null)", *values).lastrowid
        self._put(number, snapshot)
        self.waiting += 1
        self._all_are_requests &= snapshot.standing != "finished" and snapshot.asked == len(snapshot.messages)

    def _put(self, number: int, snapshot: Snapshot) -> None:
        details = None if snapshot.details is NO_DETAILS else tuple(snapshot.details)
        body = packed(snapshot.messages, snapshot.id, snapshot.prompt and str(snapshot.prompt), details, *snapshot[4:])
        self._run("insert or replace into @_bodies values (?, ?)", number, body)

    def _get(self, number: int) -> Snapshot:
        [(body,)] = self._run("select body from @_bodies where n = ?", number)
        messages, (name, prompt, details, *rest) = unpacked(body)
        return Snapshot(name, messages, prompt, NO_DETAILS if details is None else Details(*details), *rest)

    def early(self) -> Iterator[Snapshot]:
        """Of a file of whole conversations, those so far, so that the first results need not wait for its end."""
        if self.waiting == _ENOUGH_TO_TELL and not self._all_are_requests:
            [(repeats,)] = self._run("select count(key) > count(distinct key) from @")
            if not repeats and not self._link(are_calls=False):
                self._gave_early = True
                yield from self._joined()

    def conversations(self, are_calls: bool) -> Iterator[Snapshot]:
        """In order of first appearance. This empties the store."""
        if not self.waiting:
            return
        if are_calls:
            self._fold_traces()
            self._run(
                "update @ set key = null where weak and key in (select key from @ group by key having count(*) = 1)"
            )
        if not self._gave_early:
            self._link(are_calls)
        yield from self._joined()
        self._run("delete from @_given")
        self._gave_early, self._all_are_requests = False, True

    def _fold_traces(self) -> None:
        self._run("create index @_by_trace on @ (trace)")
        for trace, key in self._each("select trace, max(key) from @ where length(trace) group by trace"):
            numbers = [n for (n,) in self._run("select n from @ where trace = ? order by time, n", trace)]
            self._run("update @ set key = ?, weak = 0 where trace = ? and key is null", key, trace)
            steps = {n: self._get(n) for n in numbers[:_ENOUGH_TO_TELL]}
            name = next((step.id for step in steps.values() if step.id), None)
            kept = _seen_by_the_user(steps)
            for number, step in steps.items():
                if number not in kept:
                    self._run("delete from @ where n = ?", number)
                    self._leave_out(STEPS, step.messages[0])
                elif kept[number] is not step or step.id != name:
                    self._put(number, kept[number]._replace(id=step.id or name))
        self._run("drop index @_by_trace")

    def _link(self, are_calls: bool) -> bool:
        """Group the records that have no id. False if none continues another."""
        links, are_requests = Links(self._store), are_calls or self._all_are_requests
        self._run("update @ set joined = n where key is null")
        self._run("create index @_by_group on @ (joined)")
        for (number,) in self._each("select n from @ where key is null"):
            links.add(number, self._get(number), are_requests)
        for (number,) in self._each("select n from @ where key is null order by size, time, n"):
            self._join(number, links.by_beginning(number, self._get(number)))
        # One whole conversation may begin with all of a short one by chance. A second step of growth is no chance.
        grown = "" if are_requests else "group by joined having count(*) > 1 and min(size) < max(size)"
        are_linked = self._run(f"select 1 from @ where joined != n {grown}").fetchone() is not None
        if not are_linked:
            self._run("update @ set joined = n where key is null")
        # A history that slides began by growing. With no sign of that, these may be any conversations.
        if are_calls or (are_requests and are_linked):
            for (number,) in self._each("select n from @ where joined = n and size > 1 order by time, n"):
                self._join(number, links.by_end(number, self._get(number)))
        if are_calls:
            self._join_first_tries()
        self._run("drop index @_by_group")
        return are_linked

    def _join(self, number: int, earlier: int | None) -> None:
        if earlier is not None:
            group = "(select joined from @ where n = ?)"
            self._run(f"update @ set joined = {group} where joined = {group}", earlier, number)

    def _join_first_tries(self) -> None:
        """An opening that is sent twice in a row and continued once was regenerated, unless it is a mere greeting."""
        for number, following in self._each(
            "select a.n first_try, b.n from @ a join @ b on b.n = a.n + 1 "
            "where a.joined = a.n and b.joined = b.n "
            "and a.request = b.request and not a.has_history and abs(coalesce(b.time - a.time, 0)) < 120 "
            "and not exists (select 1 from @ where joined = a.n and n != a.n) "
            "and exists (select 1 from @ where joined = b.n and n != b.n)"
        ):
            one, other = self._get(number), self._get(following)
            is_own_wording = one.asked and len(one.messages[one.asked - 1].message.text.split()) > 2
            differs = mark_of(one.messages[-1].message) != mark_of(other.messages[-1].message)
            if is_own_wording and request_of(one) == request_of(other) and (differs or one.asked == len(one.messages)):
                self._join(number, following)

    def _joined(self) -> Iterator[Snapshot]:
        group = "coalesce(key, joined, n)"
        rows = self._run(
            f"select min(n) over (partition by {group}) first, n, key, time, size, has_history, request, weak "
            "from @ order by first, n"
        )
        for _, members in groupby(rows, key=lambda row: row[0]):
            for snapshot in self._merged(records := list(members)):
                yield self._without_the_given(records[0][2], snapshot) if self._gave_early else snapshot
        self._run("delete from @")
        self._run("delete from @_bodies")
        self.waiting = 0

    def _merged(self, records: list[Any]) -> Iterator[Snapshot]:
        _, numbers, _, times, sizes, histories, requests, weak = zip(*records, strict=True)
        first = self._get(numbers[0])
        if len(numbers) == 1:
            yield first
            return
        order = range(len(numbers))
        if sizes[0] > sizes[-1] and list(sizes) == sorted(sizes, reverse=True):  # The newest is first.
            order = order[::-1]
        in_order = order if None in times else sorted(order, key=times.__getitem__)
        stateless = not any(histories) and len(set(requests)) > 1 and (first.standing == "call" or not any(weak))
        yield from merged_snapshots((self._get(numbers[i]) for i in in_order), stateless, self._leave_out)

    def _without_the_given(self, key: bytes | None, snapshot: Snapshot) -> Snapshot:
        """Of a conversation that comes again after it was given out, only what is new."""
        marks = [mark_of(each.message) for each in snapshot.messages]
        if key is None:
            return snapshot
        length, digest = self._run("select length, digest from @_given where key = ?", key).fetchone() or (0, 0)
        self._run("insert or replace into @_given values (?, ?, ?)", key, len(marks), hash(tuple(marks)))
        if not length or hash(tuple(marks[:length])) != digest:
            return snapshot
        return snapshot._replace(messages=snapshot.messages[length:] or _noting(REPEATED, snapshot.messages[0]))


def _noting(what: str, where: LoggedMessage) -> list[LoggedMessage]:
    return [where._replace(message=where.message._replace(kind="ignored", text=what))]


def _seen_by_the_user(steps: dict[int, Snapshot]) -> dict[int, Snapshot]:
    """Of one trace: its root, with the tools that its model calls used. Their prompts are the application's words."""
    spoken = {n: step for n, step in steps.items() if step.asked}
    roots = {n: step for n, step in spoken.items() if step.is_root}
    inner = {n: step for n, step in spoken.items() if not step.is_root}
    if not roots or not inner:
        return spoken
    (number, root), *other_roots = roots.items()
    asked, reply = root.messages[: root.asked], root.messages[root.asked :]
    said = [mark_of(each.message) for each in asked if each.message.kind == "user"][-1:]
    if other_roots or not said or not any(is_spoken(each.message) for each in reply):
        return inner
    tools: dict[tuple[int, str], LoggedMessage] = {}
    for step in inner.values():
        users = [i for i, each in enumerate(step.messages) if each.message.kind == "user"]
        marks = [mark_of(step.messages[i].message) for i in users]
        if said[0] in marks and marks[-1] != said[0]:  # The trace spans several of the user's turns.
            return inner
        for each in step.messages[max(users, default=0) :]:
            if each.message.kind in ("call", "tool"):
                tools.setdefault((mark_of(each.message), "" if each.message.call_id else each.message.text), each)
    if any(each.message.kind == "call" for each in _since_the_user(root.messages)):
        tools = {}
    prompts = (each.message.text for step in inner.values() for each in step.messages if each.message.kind == "system")
    prompt = root.prompt or next((step.prompt for step in inner.values() if step.prompt), None) or next(prompts, None)
    return {number: root._replace(messages=[*asked, *tools.values(), *reply], prompt=prompt)}


def _since_the_user(messages: Sequence[LoggedMessage]) -> Sequence[LoggedMessage]:
    return messages[max((i for i, each in enumerate(messages) if each.message.kind == "user"), default=0) :]
