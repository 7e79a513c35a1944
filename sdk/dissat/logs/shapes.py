"""From one record of a log to its entries: it is a call, a conversation, a row, or a wrapper of such records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dissat.conversation import Role
from dissat.errors import InputError, InputTypeError, LimitError
from dissat.limits import MAX_NESTING
from dissat.logs.calls import REQUESTS, Call, calls_in, is_held
from dissat.logs.cells import decoded, unquoted
from dissat.logs.details import NO_DETAILS, Details
from dissat.logs.entries import Entry, LeftOut, LoggedMessage, Row, Snapshot, check_length
from dissat.logs.items import ItemReader, id_in, traced_argument
from dissat.logs.json_stream import WRAPPERS
from dissat.logs.tally import NO_TURN, STEPS
from dissat.logs.times import FIRST_DATED
from dissat.reading.containers import HISTORIES, MESSAGE_LISTS, holds_messages, messages_in
from dissat.reading.content import Message
from dissat.reading.exports import export_of
from dissat.reading.objects import field, has_body, listed
from dissat.reading.parser import is_pair

# Columns that may hold JSON in place of text.
_DATA_COLUMNS = frozenset((*MESSAGE_LISTS, *REQUESTS, "metadata", "tool_calls", "chat_messages", "mapping")) - {"body"}
# A message or an exchange may have a list under one of these names too.
_VAGUE_LISTS = ("items", "steps", "events", "input", "contents")


class RecordReader:
    """One for each file."""

    def __init__(self, items: ItemReader, first_speaker: Role | None, votes: Mapping[tuple[str, str], str]) -> None:
        self._items, self._first_speaker, self._votes = items, first_speaker, votes
        self._fields = items.fields

    def read(self, record: Any, name: str | None = None, depth: int = 0) -> Iterator[Entry]:
        """`name` is the key under which a wrapper holds the record."""
        if depth > MAX_NESTING:
            raise LimitError(f"the record is nested more than {MAX_NESTING} deep (MAX_NESTING)")
        if isinstance(record, Mapping):
            names = self._fields.layout(tuple(record)).names
            record = self._with_data(record, names)
            if self._is_a_message(record, names):
                yield self._row(record)
                return
            if (calls := calls_in(record) if self._may_be_a_call(record) else None) is not None:
                yield from (entry for call in calls for entry in self._call(call))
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

    def _with_data(self, record: Mapping[str, Any], names: Mapping[str, str]) -> Mapping[str, Any]:
        """With its cells of JSON decoded, and its history and its response under their usual names."""
        if own := self._fields.own.get("messages"):
            if own not in record:
                raise InputError(f'there is no key "{own}" among {", ".join(map(str, record))}')
            others = {key: value for key, value in record.items() if key not in (own, *MESSAGE_LISTS)}
            record = others | {"history" if {"user", "bot"} <= names.keys() else "messages": record[own]}
        if "role" not in names:
            if self._items.is_table and {"input", "output"} <= record.keys():  # A tracer writes even a text as JSON.
                record = {**record, "input": unquoted(record["input"]), "output": unquoted(record["output"])}
            if "bot" in names:
                record = self._with_call(record, names)
            elif names.get("text") == "message":  # As LangChain keeps a whole message in SQL.
                record = {**record, "message": decoded(record["message"])}
        if _DATA_COLUMNS.isdisjoint(record):
            return record
        return {key: decoded(value) if key in _DATA_COLUMNS else value for key, value in record.items()}

    def _with_call(self, record: Mapping[str, Any], names: Mapping[str, str]) -> Mapping[str, Any]:
        """An exchange with a history is a call, and so is the first of a series, whose history is empty."""
        empty = [key for key in record.keys() & (*HISTORIES, "messages") if record[key] in (None, "", "[]")]
        record = {**record, **{key: [] for key in empty}}
        sent = decoded(record.get(names.get("user", "")))
        if listed(sent) and field(sent[0], "role"):  # The user's column holds the whole history.
            return {**record, "input": sent, "response": record[names["bot"]]}
        if isinstance(sent, str) and _comes_before(record.get("messages"), sent):
            record = {"history" if key == "messages" else key: value for key, value in record.items()}
        if "user" in names and not record.keys().isdisjoint(HISTORIES):
            # Beside a message, a prompt is the system's. Beside a question, a message is the logger's.
            newest = record.get("message", sent) if names["user"] == "prompt" else sent
            return {**record, "message": newest, "response": record[names["bot"]]}
        if "bot" in self._fields.own and holds_messages(record):
            return {**record, "response": record[names["bot"]]}
        return record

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
        if len(messages) % 2 and not self._first_speaker and all(isinstance(text, str) for text in messages):
            messages = [("bot" if i % 2 else "user", text) for i, text in enumerate(messages)]  # Ends with the user.
        self._items.note("a conversation a record", None)
        return Snapshot(None, self._history(messages), prompt)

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
        messages = self._history(items)
        snapshot = Snapshot(own_id or name, messages, history.prompt, details, "open", asked=_asked(messages))
        if layout and own_id:
            snapshot = snapshot._replace(id_kind=layout.id_kind)
        is_request = "model" in flat and snapshot.asked == len(messages) and not is_export
        return snapshot._replace(standing="call") if is_request else snapshot

    def _history(self, items: Sequence[Any]) -> list[LoggedMessage]:
        check_length(len(items))
        if items and all(isinstance(item, str) for item in items):
            if self._first_speaker is None and len(items) > 1:
                raise InputError(
                    "a list of strings does not say who speaks first; give --first-speaker user or bot "
                    '(in Python, Logs(..., first_speaker="user"))'
                )
            order = ("bot", "user") if self._first_speaker == "bot" else ("user", "bot")
            items = [(order[i % 2], text) for i, text in enumerate(items)]
        read, count = [], 0
        for place, item in enumerate(items):
            try:
                read.append(self._items.read(item))
            except InputError as error:
                raise type(error)(f"message {place + 1}: {error}") from None
            check_length(count := count + len(read[-1]))
        return [each for item in (read[::-1] if _is_newest_first(read) else read) for each in item]

    def _row(self, record: Mapping[str, Any]) -> Entry:
        flat, layout = self._items.layout(record, is_row=True)
        names = layout.names
        is_flat = self._items.is_flat(record, layout)
        messages = self._items.read_row(record, flat, layout, is_flat)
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
            if "bot" in names and not self._items.is_table:  # A trace outside any session.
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
        turn = str(flat[names["turn"]]).strip().removesuffix(".0") if "turn" in names else ""
        row = Row(name, layout.id_kind, messages, int(turn) if turn.isdecimal() and len(turn) < 19 else None)
        if layout.id_kind == "record" and self._items.counting:
            self._items.unknown_columns.watch(record, names, row)
        return row

    def _call(self, call: Call) -> Iterator[Entry]:
        flat, layout = self._items.layout(call.fields, scalars=True)
        details = self._items.details(flat, layout.names)
        self._items.note(call.source, None if call.trace else layout)
        name, kind = id_in(flat, layout), layout.id_kind
        if isinstance(held := field(call.request, "conversation", "id"), str):
            name, kind = held, "conversation"
        if (name is None or kind == "record") and isinstance(person := flat.get("user"), str):
            name, kind = name or person, kind if name else "person"
        step = Snapshot(
            name,
            self._items.logged([Message("ignored", STEPS)]),
            None,
            NO_DETAILS,
            "call",
            kind,
            trace=call.trace,
            is_root=call.is_root,
        )
        request = self._request(decoded(call.request))
        if request is None or not request[0]:
            if request is None and call.request and not call.is_root:
                raise InputError("found no messages in the call's input; name the users' words with --column user=KEY")
            # It may be the only step of its trace that names the conversation.
            yield step if call.trace and name else LeftOut(STEPS if call.trace else NO_TURN)
            return
        history, prompt, only_new = request
        response = decoded(call.response)
        reply = self._items.reply(response, self._history)
        if any(each.message.kind == "user" for each in reply):  # A graph's state, which repeats the history.
            history, reply, only_new = reply[: _asked(reply)], reply[_asked(reply) :], False
        if reply and [each.message for each in history[-len(reply) :]] == [each.message for each in reply]:
            history = history[: -len(reply)]  # It was logged after the reply had been added.
        ended = self._items.details({"time": call.ended}, {"time": "time"}).time
        of_user, of_bot = self._items.shared_out(details)
        previous = str(field(call.request, "previous_response_id") or "")
        yield step._replace(
            messages=[
                *_detailed(history, -1, of_user),
                *_detailed(reply, 0, of_bot._replace(time=ended or of_bot.time)),
            ],
            prompt=prompt,
            details=Details(details.time, details.topic),
            asked=len(history),
            only_new=only_new or bool(previous) or is_held(call.request),
            response_id=str(field(response, "id") or ""),
            previous_id=previous,
        )

    def _request(self, request: Any) -> tuple[list[LoggedMessage], str | None, bool] | None:
        """Its messages, its system prompt, and whether it is one new message with no history."""
        if not (request := traced_argument(request)):
            return None
        if isinstance(request, list) or (isinstance(request, Mapping) and holds_messages(request)):
            items, prompt, _ = messages_in(request, self._items.roles)
            if len(items) == 1 and isinstance(items[0], list) and not is_pair(items[0]):  # LangChain's batch of one.
                items = items[0]
            return self._history(items), prompt, False
        if isinstance(request, Mapping) and "role" in request:
            return self._items.read(request), None, True
        try:
            said = self._items.words_in(request, "user")
        except InputTypeError:
            return None
        prompt = field(request, "instructions")
        return (said, prompt if isinstance(prompt, str) else None, True) if said else None


def _comes_before(messages: Any, question: str) -> bool:
    """Whether a list of messages lacks the question beside it, and waits for the user."""
    if not isinstance(messages := decoded(messages), list) or not question:
        return False
    waits = not messages or field(messages[-1], "role") in ("assistant", "system")
    return waits and not any(question in str(field(message, "content")) for message in messages)


def _refuse_unknown_history(record: Mapping[str, Any], names: Mapping[str, str]) -> None:
    for key, value in record.items():
        if key not in names.values() and any(field(item, "role") == "user" for item in listed(value)):
            raise InputError(
                f'"{key}" holds messages too; give --column messages={key} if they are the history, '
                "or --column messages= to leave them unread"
            )


def _is_newest_first(items: Sequence[Sequence[LoggedMessage]]) -> bool:
    """As many services list a conversation's messages. Times of day alone may only have passed midnight."""
    if not items or not items[0] or items[0][0].details.time is None:
        return False
    times = [item[0].details.time or 0 for item in items if item]
    return times[0] > times[-1] > FIRST_DATED and times == sorted(times, reverse=True)


def _scalar_keys(record: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(key for key, value in record.items() if not isinstance(value, list | dict))


def _holds_turns(item: Any) -> bool:
    if isinstance(item, list):
        return not is_pair(item)
    return isinstance(item, Mapping) and holds_messages(item)


def _asked(messages: Sequence[LoggedMessage]) -> int:
    """How many messages come before the bot's last reply, if it has the last word."""
    count = len(messages)
    while count and messages[count - 1].message.kind in ("bot", "call", "ignored"):
        count -= 1
    return count


def _detailed(messages: list[LoggedMessage], index: int, details: Details) -> list[LoggedMessage]:
    if messages and messages[index].details is NO_DETAILS:
        messages[index] = messages[index]._replace(details=details)
    return messages
