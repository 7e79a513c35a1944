"""From one record of a log to its entries: it is a call, a conversation, a row, or a wrapper of such records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dissat.errors import InputError, LimitError
from dissat.limits import MAX_NESTING
from dissat.logs.activities import with_plain_activities
from dissat.logs.calls import calls_in
from dissat.logs.details import NO_DETAILS
from dissat.logs.entries import Entry, LeftOut, Row, Snapshot, count_asked
from dissat.logs.items import ItemReader, id_in
from dissat.logs.json_stream import WRAPPERS
from dissat.logs.keys import with_usual_keys
from dissat.logs.requests import snapshot_of
from dissat.reading.containers import MESSAGE_LISTS, holds_messages, messages_in
from dissat.reading.exports import export_of
from dissat.reading.objects import field, has_body, listed
from dissat.reading.parser import is_pair

# A message or an exchange may have a list under one of these names too.
_VAGUE_LISTS = ("items", "steps", "events", "input", "contents")


class RecordReader:
    """One for each file."""

    def __init__(self, items: ItemReader, votes: Mapping[tuple[str, str], str]) -> None:
        self._items, self._votes = items, votes
        self._fields = items.fields

    def read(self, record: Any, name: str | None = None, depth: int = 0) -> Iterator[Entry]:
        """`name` is the key under which a wrapper holds the record."""
        if depth > MAX_NESTING:
            raise LimitError(f"the record is nested more than {MAX_NESTING} deep (MAX_NESTING)")
        record = with_plain_activities(record, self._items.roles)
        if isinstance(record, Mapping):
            names = self._fields.layout(tuple(record)).names
            record = with_usual_keys(record, names, self._items)
            if self._is_a_message(record, names):
                yield self._row(record)
                return
            if (calls := calls_in(record) if self._may_be_a_call(record) else None) is not None:
                yield from (snapshot_of(call, self._items) for call in calls)
                return
        elif not isinstance(record, list):
            raise InputError(f"expected a conversation or a message, got {type(record).__name__}")
        if (inner := self._wrapped_in(record)) is not None:
            if not inner:
                yield Snapshot(name, [])
            for key, item in inner:
                yield from self.read(item, key, depth + 1)
        elif isinstance(record, list) or self._is_conversation(record):
            yield self._conversation(record, name)
        else:
            yield self._row(record)

    def _is_a_message(self, record: Mapping[str, Any], names: Mapping[str, str]) -> bool:
        """Most rows of a table are, and need not be searched for the marks of other records."""
        if not self._items.is_table or "text" not in names or names.get("role", "type") == "type":
            return False
        return {list, dict}.isdisjoint(map(type, record.values()))

    def _may_be_a_call(self, record: Mapping[str, Any]) -> bool:
        return self._fields.own.keys().isdisjoint(("text", "role")) and not export_of(record)

    def _is_conversation(self, record: Mapping[str, Any]) -> bool:
        if not holds_messages(record):
            return False
        if holds_messages({key: value for key, value in record.items() if key not in _VAGUE_LISTS}):
            return True
        return not self._has_words(_scalar_keys(record))

    def _has_words(self, keys: tuple[str, ...]) -> bool:
        names = self._fields.layout(keys).names.keys()
        return {"user", "bot"} <= names or {"role", "text"} <= names

    def _wrapped_in(self, record: Any) -> list[tuple[str | None, Any]] | None:
        """Where the record only wraps others: in a list, or by id."""
        if isinstance(record, list):
            return [(None, item) for item in record] if self._are_records(record) else None
        if export_of(record) or "role" in record:
            return None
        for key in MESSAGE_LISTS:
            if self._are_records(items := listed(record.get(key))):
                return [(None, item) for item in items]
        if holds_messages(record) or has_body(record):
            return None
        if self._has_words(tuple(record)):
            return None
        if keys := [key for key in WRAPPERS if isinstance(record.get(key), list)]:
            trace = [record["trace"]] if isinstance(record.get("trace"), Mapping) else []  # Langfuse's download.
            return [(None, item) for item in (*trace, *(item for key in keys for item in record[key]))]
        by_id = record and all(_holds_turns(value) for value in record.values())
        return [(str(key), value) for key, value in record.items()] if by_id else None

    def _are_records(self, items: Sequence[Any]) -> bool:
        """Whether a list holds conversations, or the rows of several, and not the messages of one."""
        if not items:
            return False
        if _holds_turns(items[0]) and _holds_turns(items[-1]):
            return not isinstance(items[0], Mapping) or self._is_conversation(items[0])
        if not isinstance(items[0], Mapping):
            return False
        layout = self._fields.layout(_scalar_keys(items[0]))
        key = layout.names.get("conversation")
        if key is None or layout.id_kind != "conversation" or key == "call_id":
            return calls_in(items[0]) is not None
        return len({str(value) for item in items if (value := field(item, key)) is not None}) > 1

    def live(self, conversation: Any) -> Snapshot:
        """A conversation in memory, in any form that `rank()` takes."""
        messages, prompt, _ = messages_in(conversation, self._items.roles)
        if len(messages) % 2 and not self._items.first_speaker and all(isinstance(text, str) for text in messages):
            messages = [("bot" if i % 2 else "user", text) for i, text in enumerate(messages)]  # Ends with the user.
        self._items.note("a conversation a record", None)
        return Snapshot(None, self._items.history(messages), prompt)

    def _conversation(self, record: Any, name: str | None) -> Snapshot:
        history = messages_in(record, self._items.roles)
        flat, layout = self._items.layout(record, scalars=True) if isinstance(record, Mapping) else ({}, None)
        details = self._items.details(flat, layout.names) if layout else NO_DETAILS
        is_export = history.found_by not in ("", *MESSAGE_LISTS)
        self._items.note(history.found_by if is_export else "a conversation a record", layout)
        if history.found_by in MESSAGE_LISTS:
            self._items.note_field("messages", self._fields.own.get("messages") or history.found_by)
        own_id, items = id_in(flat, layout) if layout else None, history.messages
        if self._votes and history.found_by == "ChatGPT export":
            items = [item | {"thumbs": self._votes.get((str(own_id), str(item.get("id"))))} for item in items]
        messages = self._items.history(items)
        snapshot = Snapshot(own_id or name, messages, history.prompt, details, "open", asked=count_asked(messages))
        if layout and own_id:
            snapshot = snapshot._replace(id_kind=layout.id_kind)
        is_request = "model" in flat and snapshot.asked == len(messages) and not is_export
        return snapshot._replace(standing="call") if is_request else snapshot

    def _row(self, record: Mapping[str, Any]) -> Entry:
        flat, layout = self._items.layout(record, is_row=True)
        names = layout.names
        is_flat = self._items.is_flat(record, layout)
        messages = self._items.read_with(record, flat, layout, is_flat, self._items.is_table)
        if (
            messages
            and messages[0].message.kind == "ignored"
            and all(each.message.kind == "ignored" for each in messages)
        ):
            return LeftOut(messages[0].message.text)
        name = id_in(flat, layout)
        if names.get("conversation") == "call_id" and any(each.message.call_id == name for each in messages):
            # It is of a tool's call, and not of a phone's.
            flat, layout = self._items.layout({key: v for key, v in record.items() if key != "call_id"}, is_row=True)
            name, names = id_in(flat, layout), layout.names
        if name is None and "conversation" in names and layout.id_kind == "conversation" and is_flat:
            if "bot" in names and (
                names["bot"] == "output" or not self._items.is_table
            ):  # A trace outside any session.
                self._items.note("an exchange a row", layout)
                return Snapshot(None, messages)
            raise InputError(
                f'"{names["conversation"]}" is empty, so this belongs to no conversation; fill it in, or name '
                "another id with --column conversation=NAME"
            )
        if is_flat and "role" not in names and "messages" not in self._fields.own:
            _refuse_unknown_history(record, names)
        if is_flat and names.keys().isdisjoint(("role", "bot")):
            self._items.note("users' words alone", layout)
            return Snapshot(name, messages)  # As rows they would be joined into one turn.
        self._items.note("an exchange a row" if is_flat and "bot" in names else "a message a row", layout)
        row = Row(name, layout.id_kind, messages, _number(flat, names.get("turn")), _number(flat, layout.counter))
        if layout.id_kind == "record" and self._items.counting:
            self._items.unknown_columns.watch(record, names, row)
        return row


def _number(record: Mapping[str, Any], key: str | None) -> int | None:
    text = str(record[key]).strip().removesuffix(".0") if key else ""
    return int(text) if text.isdecimal() and len(text) < 20 and int(text) < 1 << 63 else None


def _refuse_unknown_history(record: Mapping[str, Any], names: Mapping[str, str]) -> None:
    for key, value in record.items():
        if key not in names.values() and any(field(item, "role") == "user" for item in listed(value)):
            raise InputError(
                f'"{key}" holds messages too; give --column messages={key} if they are the history, '
                "or --column messages= to leave them unread"
            )


def _scalar_keys(record: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(key for key, value in record.items() if not isinstance(value, list | dict))


def _holds_turns(item: Any) -> bool:
    if isinstance(item, list):
        return not is_pair(item)
    return isinstance(item, Mapping) and holds_messages(item)
