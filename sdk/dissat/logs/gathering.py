"""Takes each source's records through to conversations, and accounts for all that is left out on the way."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from sqlite3 import Connection

from dissat.conversation import Conversation
from dissat.errors import InputError, located
from dissat.logs.details import NO_DETAILS
from dissat.logs.entries import LeftOut, LoggedConversation, LoggedMessage, Row, Snapshot, logged
from dissat.logs.folders import differ_by_day
from dissat.logs.formats import Options
from dissat.logs.passes import Entries
from dissat.logs.rows import Rows
from dissat.logs.scratch import scratch
from dissat.logs.snapshots import Snapshots
from dissat.logs.sources import IN_MEMORY, LogSource
from dissat.logs.tally import BAD_RECORDS, NO_CONVERSATION, NO_TURN, FileTally, LogTally

_log = logging.getLogger(__name__)


def gathered(sources: Iterable[LogSource], options: Options, tally: LogTally) -> Iterator[LoggedConversation]:
    with scratch() as store:
        gatherer = _Gatherer(store, options, tally)
        for source in sources:
            if not source.continues:
                yield from gatherer.end_of_log(source.name)
            yield from gatherer.read(source)
        yield from gatherer.end()


class _Gatherer:
    """Rows and conversations are joined within one log, with its rotated files, and rows across its days too.

    Calls are joined across all.
    """

    def __init__(self, store: Connection, options: Options, tally: LogTally) -> None:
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

    def read(self, source: LogSource) -> Iterator[LoggedConversation]:
        self._log = self._log if source.continues else source.name
        self._in_memory = source.format in IN_MEMORY
        self._tally.files.append(file_tally := FileTally(source.name, source.format))
        for line, entry in Entries(source, self._options, file_tally):
            place = self._place(source.name, line)
            if isinstance(entry, Row) and entry.messages:
                self._rows.add(entry, place)
            elif isinstance(entry, Conversation):
                yield from self._counted(_as_logged(entry, source.name, line), [source.name], place)
            elif isinstance(entry, InputError):
                self._skip(type(entry)(f"{place}: {entry}"), place)
            elif isinstance(entry, LeftOut | Row) or not entry.messages:
                self._tally.leave_out(entry.what if isinstance(entry, LeftOut) else NO_TURN, place)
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

    def end_of_log(self, following: str = "") -> Iterator[LoggedConversation]:
        with located(self._log):
            yield from self._conversations(self._open.conversations(are_calls=False))
            if not (differ_by_day(self._log, following) and self._rows.go_on_next_day()):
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
