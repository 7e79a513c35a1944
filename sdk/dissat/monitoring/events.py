"""A turn with all that the caller or the log knows of it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from dissat.conversation import Conversation, Role
from dissat.errors import InputError, InputTypeError
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation
from dissat.normalising import clipped

FLAGS = ("topic_accepted", "name_given", "returning_user", "yes", "no", "stop", "profanity", "clarification")

# Of a longer text, the opening and the end are kept.
_REACH = 1000
_LONGEST_LATENCY = 1e9


@dataclass(frozen=True)
class Event:
    """`None` is unknown. A user's turn without text is a silence."""

    role: Role
    text: str
    topic: str | None = None
    # Seconds before this turn: the system's latency for the bot's, and the user's for the user's.
    latency: float | None = None
    asr_confidence: tuple[float, ...] | None = None
    topic_accepted: bool | None = None
    name_given: bool | None = None
    returning_user: bool | None = None
    # Where these are unknown, they are read from the text.
    yes: bool | None = None
    no: bool | None = None
    stop: bool | None = None
    profanity: bool | None = None
    clarification: bool | None = None


def event(role: Role, text: str, **known: Any) -> Event:
    """An event of plain values, from a caller's."""
    known = {name: value for name, value in known.items() if value is not None}
    if role not in ("user", "bot") or not isinstance(text, str):
        raise InputTypeError(f'a turn has the role "user" or "bot" and a text, not {role!r} and {type(text).__name__}')
    if not isinstance(known.get("topic", ""), str):
        raise InputTypeError(f"topic is a name, not {known['topic']!r}")
    for name in known.keys() & FLAGS:
        if known[name] not in (True, False):
            raise InputTypeError(f"{name} is True, False or None, not {known[name]!r}")
        known[name] = bool(known[name])
    if "latency" in known:
        known["latency"] = _number("a latency or silence in seconds", known["latency"], _LONGEST_LATENCY)
    if (given := known.get("asr_confidence")) is not None:
        each = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        known["asr_confidence"] = tuple(_number("asr_confidence", value, 1) for value in each) or None
    return Event(role, clipped(text.strip(), _REACH), **known)


def _number(name: str, value: Any, most: float) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{name} is a number from 0 to {most:,.0f}, not {value!r}")
    return float(value)


def joined(first: Event, second: Event) -> Event:
    """Neighbours of one role are one turn, as everywhere in dissat. The time before it adds up over silences."""
    later = {f.name: getattr(second, f.name) for f in fields(Event) if getattr(first, f.name) is None}
    if not first.text and first.latency is not None:
        later["latency"] = first.latency + (second.latency or 0)
    return replace(first, **later, text=clipped(f"{first.text}\n{second.text}".strip(), _REACH))


def events_of(conversation: Conversation) -> Iterator[Event]:
    """A log's times give the latencies that it does not state."""
    if not isinstance(conversation, LoggedConversation):
        yield from (event(turn.role, turn.text) for turn in conversation.turns)
        return
    # Where turns have topics, the conversation's may be that of a turn still to come.
    whole_topic = None if any(details.topic for details in conversation.details) else conversation.overall.topic
    before = Details()
    for turn, details, line in zip(conversation.turns, conversation.details, conversation.lines, strict=True):
        # Equal times are those of one row, or of the whole conversation.
        gap = math.nan if details.time is None or before.time is None else details.time - before.time
        try:
            yield event(
                turn.role,
                turn.text,
                topic=details.topic or whole_topic,
                latency=gap if details.latency is None and gap > 0 else details.latency,
                asr_confidence=details.asr_confidence if turn.role == "user" else None,
                topic_accepted=details.topic_accepted,
                name_given=conversation.overall.name_given if details.name_given is None else details.name_given,
                returning_user=conversation.overall.returning_user,
            )
        except InputError as error:
            raise type(error)(f"{conversation.file}, line {line}: {error}") from None
        before = details
