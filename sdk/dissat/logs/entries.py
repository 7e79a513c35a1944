"""From one record of a log to its messages: a record is a message, an exchange, or whole conversations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

from dissat.conversation import Conversation
from dissat.errors import InputError, LimitError
from dissat.limits import MAX_NESTING
from dissat.logs.details import DetailReader, Details, combined, is_absent
from dissat.logs.fields import WEAK_IDS, Fields, plain
from dissat.logs.rows import Message
from dissat.reading import content
from dissat.reading.assembly import assemble
from dissat.reading.containers import holds_messages, messages_in
from dissat.reading.content import spoken_text
from dissat.reading.objects import field, has_body
from dissat.reading.parser import is_pair, read_message, wrapped
from dissat.reading.roles import Roles

_LISTS_OF_CONVERSATIONS = ("conversations", "dialogues", "chats", "sessions", "data", "logs", "items", "results")
_NESTED_DETAILS = ("metadata", "meta")


@dataclass(frozen=True, slots=True)
class LoggedConversation(Conversation):
    """A conversation, with where it was found and what else the log says of it."""

    id: str = ""
    file: str = ""
    # For each turn, the line on which it or its record begins, and its optional fields.
    lines: tuple[int, ...] = ()
    details: tuple[Details, ...] = ()
    # The optional fields of the whole conversation.
    overall: Details = Details()  # noqa: RUF009


class Whole(NamedTuple):
    id: str | None
    messages: list[Message]
    prompt: str | None = None
    details: Details = Details()


class Part(NamedTuple):
    id: str | None
    messages: list[Message]
    weak_id: bool


def logged(whole: Whole, file: str, number: int) -> LoggedConversation:
    messages = whole.messages
    conversation = assemble([(i, m.said) for i, m in enumerate(messages)], whole.prompt)
    starts = [turn.place for turn in conversation.turns]
    spans = zip(starts, [*starts[1:], len(messages)], strict=False)
    details = tuple(messages[a].details if b == a + 1 else combined(m.details for m in messages[a:b]) for a, b in spans)
    shared = combined(m.details for m in messages)
    ratings = [m.details.rating for m in messages if m.details.rating is not None]
    from_turns = Details(
        shared.time, shared.topic, fmean(ratings) if ratings else None, returning_user=shared.returning_user
    )
    lines = tuple(messages[start].line for start in starts)
    name = str(number) if whole.id is None else whole.id
    overall = combined((whole.details, from_turns))
    return LoggedConversation(
        conversation.turns, conversation.system, name, file, lines, details, overall, tools=conversation.tools
    )


def _is_conversation(item: Any) -> bool:
    if isinstance(item, list):
        return not is_pair(item)
    return isinstance(item, Mapping) and holds_messages(item)


class EntryReader:
    def __init__(self, roles: Roles, fields: Fields, details: DetailReader) -> None:
        self._roles, self._fields, self._details = roles, fields, details

    def read(self, record: Any, line: int, name: str | None = None, depth: int = 0) -> Iterator[Whole | Part]:
        if depth > MAX_NESTING:
            raise LimitError(f"the record is nested more than {MAX_NESTING} deep (MAX_NESTING)")
        if not isinstance(record, list | Mapping):
            raise InputError(f"expected a conversation or a message, got {type(record).__name__}")
        if (inner := self._conversations_in(record)) is not None:
            for key, item in inner:
                yield from self.read(item, line, key, depth + 1)
        elif isinstance(record, list) or holds_messages(record):
            yield from self.whole(record, line, name)
        else:
            yield self.row(record, line)

    def _conversations_in(self, record: Any) -> list[tuple[str | None, Any]] | None:
        """Where the record only wraps others: in a list, or by id."""
        if isinstance(record, list):
            return [(None, item) for item in record] if record and all(map(_is_conversation, record)) else None
        for key in _LISTS_OF_CONVERSATIONS:
            if isinstance(items := record.get(key), list) and (
                key != "conversations" or any(map(_is_conversation, items))
            ):
                return [(None, item) for item in items]
        by_id = record and not holds_messages(record) and not has_body(record)
        return list(record.items()) if by_id and all(map(_is_conversation, record.values())) else None

    def _named(self, record: Mapping[str, Any], words: bool = True) -> tuple[Mapping[str, Any], dict[str, str]]:
        for key in _NESTED_DETAILS:
            if isinstance(record.get(key), Mapping):
                record = {k: v for k, v in record[key].items() if k != "id"} | dict(record)
        if (confidence := field(field(record.get("parse_data"), "intent"), "confidence")) is not None:
            record = {"confidence": confidence, **record}  # Rasa.
        names = tuple(key for key, value in record.items() if words or not isinstance(value, list | Mapping))
        return record, self._fields.match(names)

    def _id(self, record: Mapping[str, Any], names: Mapping[str, str]) -> str | None:
        value = record.get(names.get("conversation", ""))
        return None if value is None or not str(value).strip() else str(value).strip()

    def whole(self, record: Any, line: int, name: str | None = None) -> Iterator[Whole]:
        items, prompt, _ = messages_in(record)
        flat, names = self._named(record, words=False) if isinstance(record, Mapping) else ({}, {})
        name, details = self._id(flat, names) or name, self._details(flat, names)
        if items and all(isinstance(item, str) for item in items):
            items = [("user" if (len(items) - i) % 2 else "bot", text) for i, text in enumerate(items)]
        runs = [
            list(run)
            for restart, run in groupby(
                enumerate(items), lambda pair: field(pair[1], "event") in ("restart", "session_started")
            )
            if not restart
        ]
        for count, run in enumerate(runs, 1):
            messages = []
            for place, item in run:
                try:
                    messages += self._messages(item, line)
                except InputError as error:
                    raise type(error)(f"message {place + 1}: {error}") from None
            yield Whole(name and (name if count == 1 else f"{name}#{count}"), messages, prompt, details)

    def row(self, record: Mapping[str, Any], line: int) -> Whole | Part:
        flat, names = self._named(record)
        name = self._id(flat, names)
        weak = "conversation" not in self._fields.own and plain(names.get("conversation", "")) in WEAK_IDS
        if name is None and "conversation" in names and not weak:
            raise InputError(f'"{names["conversation"]}" is empty, so this belongs to no conversation')
        messages = self._messages(record, line)
        if (
            names.keys().isdisjoint(("role", "bot"))
            and record.keys().isdisjoint(("event", "parts"))
            and not wrapped(record)
        ):
            return Whole(name, messages)  # Users' words alone, which would otherwise be joined into one turn.
        return Part(name, messages, weak and "user" not in names)

    def _messages(self, item: Any, line: int) -> list[Message]:
        if not isinstance(item, Mapping):
            return [Message(m, line, Details()) for m in read_message(item, self._roles)]
        record, names = self._named(item)
        details = self._details(record, names)
        if (
            "event" in item
            or wrapped(item)
            or ("role" in item and ("content" in item or "parts" in item))
            or ("type" in item and "text" not in item)
        ):
            return [Message(m, line, details) for m in read_message(item, self._roles)]
        if "role" not in names and not names.keys().isdisjoint(("user", "bot")):
            user = details._replace(thumbs=None, rating=None, latency=None) if "bot" in names else details
            bot = details._replace(asr_confidence=None, topic_accepted=None)
            return [
                Message(content.Message("user", self._words(record, names, "user")), line, user),
                Message(content.Message("bot", self._words(record, names, "bot")), line, bot),
            ]
        if "text" in names and "role" not in names and "parts" not in item:
            if item.keys() <= {"", *names.values()}:
                return [Message(content.Message("user", self._words(record, names, "text")), line, details)]
            raise InputError(
                f"found no role among {', '.join(item)}; name it with --column role=NAME, "
                f"or give --column user={names['text']} if it is all the users' words"
            )
        if "text" in names and "role" in names:
            role = record[names["role"]]
            if is_absent(role := field(role, "role") or role):
                raise InputError(f'"{names["role"]}" is empty')
            speaker = self._roles.speaker(str(role))
            text = self._words(record, names, "text") or spoken_text(item)
            return [Message(content.Message(speaker, text), line, details)]
        return [Message(m, line, details) for m in read_message(item, self._roles)]

    def _words(self, record: Mapping[str, Any], names: Mapping[str, str], kind: str) -> str:
        value = record.get(names.get(kind, ""))
        if isinstance(value, int | float):  # A spreadsheet or pandas has been at it.
            return "" if value != value else str(value)
        return spoken_text(value)
