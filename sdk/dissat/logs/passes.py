"""Reads each record of a source, and reads it again if a later one had to show how the file writes its values."""

from collections.abc import Iterator, Mapping
from typing import Any

from dissat.conversation import Conversation
from dissat.errors import InputError, located
from dissat.logs.details import NO_DETAILS
from dissat.logs.entries import Entry, LeftOut, Snapshot
from dissat.logs.formats import Options, check_columns
from dissat.logs.habits import Habits
from dissat.logs.holding import Held
from dissat.logs.items import ItemReader
from dissat.logs.shapes import RecordReader
from dissat.logs.sources import IN_MEMORY, LogSource
from dissat.logs.tally import FileTally
from dissat.logs.transcripts import Speech
from dissat.reading.parser import read_message
from dissat.reading.text_files import check_text

_TABLES = ("csv", "tsv", "parquet", *IN_MEMORY)


class Entries:
    """One source's entries, each with its line. A bad record gives an error in place of all its entries."""

    def __init__(self, source: LogSource, options: Options, tally: FileTally) -> None:
        self._source, self._options = source, options
        self._habits = Habits(options.date_order)
        self._items = ItemReader(options, self._habits, tally, source.format in _TABLES)
        self._records = RecordReader(self._items, source.votes)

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
                    for entry in entries:
                        yield line, entry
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
                is_blank_row = self._items.is_table and list(record.values()).count(None) == len(record)
                return [LeftOut("empty rows")] if is_blank_row else list(self._records.read(record))
            return [self._records.live(record)] if self._source.format == "list" else list(self._records.read(record))
        except InputError as error:
            return [error]
        except RecursionError:
            return [InputError("the record is nested too deeply (MAX_NESTING)")]

    def _transcribed(self, speeches: list[Speech]) -> Snapshot:
        self._items.note("a transcript", None)
        messages = []
        for line, role, time, _, lines in speeches:
            self._habits.line = line
            check_text(text := "".join(lines).strip())
            details = self._items.details({"time": time}, {"time": "time"}) if time else NO_DETAILS
            messages += self._items.logged(read_message((role, text), self._options.roles), details)
        return Snapshot(None, messages)
