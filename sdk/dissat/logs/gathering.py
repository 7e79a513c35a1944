"""Takes each source's records through to conversations, and accounts for all that is left out on the way."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from sqlite3 import Connection
from typing import Any

from dissat.conversation import Conversation
from dissat.errors import InputError
from dissat.logs.details import NO_DETAILS
from dissat.logs.entries import Entry, LeftOut, LoggedConversation, LoggedMessage, Row, Snapshot, logged
from dissat.logs.formats import Options, check_columns
from dissat.logs.habits import Habits
from dissat.logs.holding import Held
from dissat.logs.items import ItemReader
from dissat.logs.rows import Rows
from dissat.logs.scratch import scratch
from dissat.logs.shapes import RecordReader
from dissat.logs.snapshots import Snapshots
from dissat.logs.sources import IN_MEMORY, Source
from dissat.logs.tally import BAD_RECORDS, NO_CONVERSATION, NO_TURN, FileTally, Tally
from dissat.logs.transcripts import Speech
from dissat.reading.records import check_text, located

_log = logging.getLogger(__name__)
_TABLES = ("csv", "tsv", "parquet", *IN_MEMORY)


def gathered(sources: Iterable[Source], options: Options, tally: Tally) -> Iterator[LoggedConversation]:
    with scratch() as store:
        gatherer = _Gatherer(store, options, tally)
        for source in sources:
            if not source.continues:
                yield from gatherer.end_of_log()
            yield from gatherer.read(source)
        yield from gatherer.end()


class _Gatherer:
    """Rows and conversations are joined within one log, with its rotated files. Calls are joined across all."""

    def __init__(self, store: Connection, options: Options, tally: Tally) -> None:
        self._options, self._tally = options, tally
        self._rows = Rows(store)
        self._open, self._calls = Snapshots(store, self._leave_out), Snapshots(store, self._leave_out)
        self._log = ""
        self._in_memory = False
        # How many conversations each file has had a part in.
        self._counts: Counter[str] = Counter()

    def _place(self, name: str, line: int) -> str:
        return f"{name}[{line}]" if self._in_memory else f"{name}, line {line}"

    def _leave_out(self, what: str, where: LoggedMessage) -> None:
        self._tally.leave_out(what, self._place(where.file, where.line))

    def read(self, source: Source) -> Iterator[LoggedConversation]:
        self._log = self._log if source.continues else source.name
        self._in_memory = source.format in IN_MEMORY
        self._tally.files.append(file_tally := FileTally(source.name, source.format))
        for line, entry in _Entries(source, self._options, file_tally):
            place = self._place(source.name, line)
            if isinstance(entry, Conversation):
                yield from self._counted(_as_logged(entry, source.name, line), [source.name], place)
            elif isinstance(entry, InputError):
                self._skip(type(entry)(f"{place}: {entry}"), place)
            elif isinstance(entry, LeftOut) or not entry.messages:
                self._tally.leave_out(entry.what if isinstance(entry, LeftOut) else NO_TURN, place)
            elif isinstance(entry, Row):
                with located(place):
                    self._rows.add(entry)
            elif entry.standing == "call":
                self._calls.add(entry, self._log)
            elif entry.standing == "finished" and not self._open.waiting:
                yield from self._conversations([entry])
            else:
                self._open.add(entry, self._log)
                yield from self._conversations(self._open.early())

    def _skip(self, error: InputError, place: str) -> None:
        if not self._options.skip_bad:
            raise error from None
        self._tally.leave_out(BAD_RECORDS, place)
        _log.warning("skipped %s", error)

    def end_of_log(self) -> Iterator[LoggedConversation]:
        with located(self._log):
            yield from self._conversations(self._open.conversations(are_calls=False))
            yield from self._conversations(self._rows.conversations())

    def end(self) -> Iterator[LoggedConversation]:
        yield from self.end_of_log()
        with located(self._log):
            yield from self._conversations(self._calls.conversations(are_calls=True))
        for file in self._tally.files:
            if not self._counts[file.name]:
                self._tally.leave_out(NO_CONVERSATION, file.name)

    def _conversations(self, snapshots: Iterable[Snapshot]) -> Iterator[LoggedConversation]:
        """A restart begins another conversation, whose id gets #2 and so on."""
        for snapshot in snapshots:
            kept = []
            for each in snapshot.messages:
                if each.message.kind == "ignored":
                    self._leave_out(each.message.text, each)
                else:
                    kept.append(each)
            runs = [list(run) for ends, run in groupby(kept, lambda each: each.message.kind == "restart") if not ends]
            if not runs and snapshot.standing != "call":
                self._leave_out(NO_TURN, snapshot.messages[0])
            for count, run in enumerate(runs, 1):
                _, file, line, _ = run[0]
                name = snapshot.id or str(line if self._in_memory else self._counts[file] + 1)
                name = f"{name}#{count}" if snapshot.id and count > 1 else name
                files = {each.file for each in run}
                yield from self._counted(
                    logged(name, run, snapshot.prompt, snapshot.details), files, self._place(file, line)
                )

    def _counted(self, found: LoggedConversation, files: Iterable[str], place: str) -> Iterator[LoggedConversation]:
        if not found.turns:
            self._tally.leave_out(NO_TURN, place)
            return
        self._counts.update(files)
        self._tally.conversations += 1
        self._tally.turns += len(found.turns)
        self._tally.user_turns += sum(turn.role == "user" for turn in found.turns)
        self._tally.tool_uses += len(found.tools)
        yield found


def _as_logged(given: Conversation, name: str, place: int) -> LoggedConversation:
    if isinstance(given, LoggedConversation):
        return given
    lines, details = (place,) * len(given.turns), (NO_DETAILS,) * len(given.turns)
    return LoggedConversation(given.turns, given.system, str(place), name, lines, details, tools=given.tools)


class _Entries:
    """One source's entries, each with its line. A bad record gives an error in place of all its entries."""

    def __init__(self, source: Source, options: Options, tally: FileTally) -> None:
        self._source, self._options = source, options
        self._habits = Habits(options.date_order)
        self._items = ItemReader(options.roles, options.fields, self._habits, tally, source.format in _TABLES)
        self._records = RecordReader(self._items, options.first_speaker, source.votes)

    def __iter__(self) -> Iterator[tuple[int, Entry | InputError | Conversation]]:
        with Held() as held:
            for count, (line, record) in enumerate(self._source.records):
                if count == 0 and self._source.format in ("parquet", "table"):
                    with located(self._source.name):
                        check_columns(list(record), self._options.fields)
                entries = self._read(line, record)
                if self._habits.open or held.count:
                    held.add((line, record))
                    if not self._habits.open:
                        yield from self._again(held)
                else:
                    yield from ((line, entry) for entry in entries)
            self._habits.close()
            yield from self._again(held)
        with located(self._source.name):
            self._items.unknown_columns.check()

    def _again(self, held: Held) -> Iterator[tuple[int, Entry | InputError | Conversation]]:
        self._items.counting = False
        for line, record in held.release():
            self._habits.open.clear()
            entries = self._read(line, record)
            if doubt := self._habits.open.pop("dates", None):
                cure = "may have the day or the month first, and no date in the file shows which; give --date-order"
                entries = [InputError(f'"{doubt[1]}" {cure} day or month')]
            yield from ((line, entry) for entry in entries)
        self._items.counting = True

    def _read(self, line: int, record: Any) -> list[Entry | InputError | Conversation]:
        self._habits.line = line
        if isinstance(record, InputError | LeftOut | Conversation):
            return [record]
        try:
            if self._source.format == "transcript":
                return [self._transcribed(record)]
            if isinstance(record, Mapping):
                is_blank_row = self._source.format in _TABLES and all(value is None for value in record.values())
                return [LeftOut("empty rows")] if is_blank_row else list(self._records.read(record))
            return [self._records.live(record)] if self._source.format == "list" else list(self._records.read(record))
        except InputError as error:
            return [error]
        except RecursionError:
            return [InputError("the record is nested too deeply (MAX_NESTING)")]

    def _transcribed(self, speeches: list[Speech]) -> Snapshot:
        self._items.note("a transcript", None)
        messages = []
        for speech in speeches:
            self._habits.line = speech.line
            check_text(text := "".join(speech.text).strip())
            details = self._items.details({"time": speech.time}, {"time": "time"})
            messages += [each._replace(details=details) for each in self._items.read((speech.role, text))]
        return Snapshot(None, messages)
