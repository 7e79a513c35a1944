"""What a log's records are read into, and the conversation that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import fmean
from typing import Any, Literal, NamedTuple

from dissat.conversation import Conversation
from dissat.errors import LimitError
from dissat.limits import MAX_MESSAGES
from dissat.logs.details import NO_DETAILS, Details, combined
from dissat.logs.fields import IdKind
from dissat.logs.times import FIRST_DATED
from dissat.reading.assembly import assemble
from dissat.reading.content import Message


@dataclass(frozen=True, slots=True)
class LoggedConversation(Conversation):
    """A conversation, with where it was found and what else the log says of it."""

    id: str = ""
    # For a conversation that runs over several files, their names joined by " + ".
    file: str = ""
    # For each turn, the line on which it or its record begins, and its optional fields.
    lines: tuple[int, ...] = ()
    details: tuple[Details, ...] = ()
    # The optional fields of the whole conversation.
    overall: Details = NO_DETAILS

    def __setstate__(self, state: list[Any]) -> None:
        """A pickle holds the fields by position, and those of version 0.1 have no tools."""
        names = [each.name for each in fields(self)]
        values = state if len(state) == len(names) else [*state[:2], (), *state[2:]]
        for name, value in zip(names, values, strict=True):
            object.__setattr__(self, name, value)


class LoggedMessage(NamedTuple):
    message: Message
    file: str
    line: int
    details: Details = NO_DETAILS


class Row(NamedTuple):
    """A record that is one message or one exchange of a conversation."""

    id: str | None
    id_kind: IdKind
    messages: list[LoggedMessage]
    turn: int | None = None
    # A number that may or may not be the row's place, such as a message's id.
    counter: int | None = None


class Snapshot(NamedTuple):
    """A conversation as far as one record holds it."""

    id: str | None
    messages: list[LoggedMessage]
    prompt: str | None = None
    details: Details = NO_DETAILS
    # No other record goes on with a "finished" one. A "call" of a model is one of a series, and an "open" one may be.
    standing: Literal["finished", "open", "call"] = "finished"
    id_kind: IdKind = "conversation"
    # How many of the messages were sent to the model. The rest are its reply.
    asked: int = 0
    # Whether the history is kept elsewhere, so that all the messages are new.
    only_new: bool = False
    # A trace is one request to an application. Its root is what the user saw, and the rest are steps on the way.
    trace: str = ""
    is_root: bool = False
    # OpenAI's Responses name the one that they follow.
    response_id: str = ""
    previous_id: str = ""


class LeftOut(NamedTuple):
    what: str


Entry = Row | Snapshot | LeftOut


def check_length(count: int) -> None:
    if count > MAX_MESSAGES:
        raise LimitError(
            f"a conversation has more than {MAX_MESSAGES:,} messages (MAX_MESSAGES); if these are many, "
            "name their id with --column conversation=NAME"
        )


def count_asked(messages: Sequence[LoggedMessage]) -> int:
    """How many messages come before the bot's last reply, if it has the last word."""
    count = len(messages)
    while count and messages[count - 1].message.kind in ("bot", "call", "ignored"):
        count -= 1
    return count


def _overall(own: Details, of_messages: Sequence[Details]) -> Details:
    if of_messages:
        shared = combined(of_messages)
        ratings = [each.rating for each in of_messages if each.rating is not None]
        rating = fmean(ratings) if ratings else None
        own = combined((own, Details(shared.time, shared.topic, rating, returning_user=shared.returning_user)))
    return own._replace(time=None) if own.time is not None and own.time < FIRST_DATED else own


def logged(name: str, messages: Sequence[LoggedMessage], prompt: str | None, details: Details) -> LoggedConversation:
    conversation = assemble([(i, each.message) for i, each in enumerate(messages)], prompt)
    starts = [turn.place for turn in conversation.turns]
    spans = zip(starts, [*starts[1:], len(messages)], strict=False)
    of_turns = tuple(
        messages[a].details if b == a + 1 else combined(each.details for each in messages[a:b]) for a, b in spans
    )
    overall = _overall(details, [each.details for each in messages if each.details is not NO_DETAILS])
    file = " + ".join(dict.fromkeys(each.file for each in messages))
    lines = tuple(messages[start].line for start in starts)
    return LoggedConversation(
        conversation.turns, conversation.system, name, file, lines, of_turns, overall, tools=conversation.tools
    )
