"""Gives a record the keys and values that the readers know, whatever an application or a table made of them."""

from collections.abc import Mapping
from typing import Any

from dissat.errors import InputError
from dissat.logs.calls import REQUESTS
from dissat.logs.cells import decoded, unquoted
from dissat.logs.items import ItemReader
from dissat.logs.transcripts import messages_in_text
from dissat.reading.containers import HISTORIES, MESSAGE_LISTS, holds_messages
from dissat.reading.objects import field, listed

# Columns that may hold JSON in place of text.
_DATA_COLUMNS = frozenset((*MESSAGE_LISTS, *REQUESTS, "metadata", "tool_calls", "chat_messages", "mapping")) - {"body"}


def with_usual_keys(record: Mapping[str, Any], names: Mapping[str, str], items: ItemReader) -> Mapping[str, Any]:
    """With its cells of JSON decoded, and its history and its response under their usual names."""
    if own := items.fields.own.get("messages"):
        if own not in record:
            raise InputError(f'there is no key "{own}" among {", ".join(map(str, record))}')
        others = {key: value for key, value in record.items() if key not in (own, *MESSAGE_LISTS)}
        record = others | {"history" if {"user", "bot"} <= names.keys() else "messages": record[own]}
    if "role" not in names:
        if items.is_table and {"input", "output"} <= record.keys():  # A tracer writes even a text as JSON.
            record = {**record, "input": unquoted(record["input"]), "output": unquoted(record["output"])}
        if "bot" in names:
            record = _as_a_call(record, names, items)
        elif transcript := _transcript(record, names, items):
            record = transcript
        elif names.get("text") == "message":  # As LangChain keeps a whole message in SQL.
            record = {**record, "message": decoded(record["message"])}
    if _DATA_COLUMNS.isdisjoint(record):
        return record
    return {key: decoded(value) if key in _DATA_COLUMNS else value for key, value in record.items()}


def _transcript(record: Mapping[str, Any], names: Mapping[str, str], items: ItemReader) -> Mapping[str, Any] | None:
    """A support tool may export a conversation a row, with all its turns in one cell."""
    for key in (names.get("text", ""), "messages", "conversation", "dialogue"):
        if isinstance(cell := record.get(key), str) and (messages := messages_in_text(cell, items.roles)):
            return {name: value for name, value in record.items() if name != key} | {"messages": messages}
    return None


def _as_a_call(record: Mapping[str, Any], names: Mapping[str, str], items: ItemReader) -> Mapping[str, Any]:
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
    if "bot" in items.fields.own and holds_messages(record):
        return {**record, "response": record[names["bot"]]}
    return record


def _comes_before(messages: Any, question: str) -> bool:
    """Whether a list of messages lacks the question beside it, and waits for the user."""
    if not isinstance(messages := decoded(messages), list) or not question:
        return False
    waits = not messages or field(messages[-1], "role") in ("assistant", "system")
    return waits and not any(question in str(field(message, "content")) for message in messages)
