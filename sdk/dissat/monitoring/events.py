"""A turn with all that the caller or the log knows of it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

from dissat.conversation import Conversation, Role
from dissat.errors import InputError, InputTypeError
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation
from dissat.masking import masked
from dissat.monitoring.attempts import MOST_ATTEMPTS, Attempt, attempt
from dissat.normalising import clipped
from dissat.speech import without_thinking

FLAGS = ("topic_accepted", "name_given", "returning_user", "yes", "no", "stop", "profanity", "clarification")

# Of a longer text, the opening and the end are kept.
TEXT_REACH = 1000
_TOPIC_REACH = 50
_CONFIDENCE_REACH = 200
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
    # The bot's tool calls. They are on a user's turn only while no reply has followed it.
    attempts: tuple[Attempt, ...] = ()


def kept_text(role: Role, text: str) -> str:
    """What the monitor reads and keeps of a turn: masked, of a bounded length, and without a model's thoughts."""
    return _masked_ends(without_thinking(text) if role == "bot" else text, TEXT_REACH)


def topic_name(topic: str) -> str:
    return _masked_ends(topic, _TOPIC_REACH)


def _masked_ends(text: str, reach: int) -> str:
    # The first cut is wide, so that the second leaves no half of a card's number.
    return clipped(masked(clipped(text.strip(), reach + 2 * TEXT_REACH)), reach)


def event(role: Role, text: str, **known: Any) -> Event:
    """An event of plain values, from a caller's."""
    known = {name: value for name, value in known.items() if value is not None}
    if role not in ("user", "bot") or not isinstance(text, str):
        raise InputTypeError(f'a turn has the role "user" or "bot" and a text, not {role!r} and {type(text).__name__}')
    if not isinstance(known.get("topic", ""), str):
        raise InputTypeError(f"topic is a name, not {known['topic']!r}")
    if "topic" in known:
        known["topic"] = topic_name(known["topic"])
    if "attempts" in known:
        known["attempts"] = tuple(
            Attempt(int(tool), int(arguments), None if failed is None else bool(failed))
            for tool, arguments, failed in known["attempts"][-MOST_ATTEMPTS:]
        )
    for name in known.keys() & FLAGS:
        if known[name] not in (True, False):
            raise InputTypeError(f"{name} is True, False or None, not {known[name]!r}")
        known[name] = bool(known[name])
    if "latency" in known:
        known["latency"] = _number("a latency or silence in seconds", known["latency"], _LONGEST_LATENCY)
    if (given := known.get("asr_confidence")) is not None:
        each = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        values = [_number("asr_confidence", value, 1) for value in each]
        del values[_CONFIDENCE_REACH:-_CONFIDENCE_REACH]
        known["asr_confidence"] = tuple(values) or None
    return Event(role, kept_text(role, text), **known)


def _number(name: str, value: Any, most: float) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        raise InputError(f"{name} is a number from 0 to {most:,.0f}, not {value!r}")
    return float(value)


def joined(first: Event, second: Event) -> Event:
    """Neighbours of one role are one turn, as everywhere in dissat. The time before it adds up over silences."""
    later = {f.name: getattr(second, f.name) for f in fields(Event) if getattr(first, f.name) is None}
    if first.role == "user" and not first.text and first.latency is not None:
        later["latency"] = first.latency + (second.latency or 0)
    return replace(first, **later, text=kept_text(first.role, f"{first.text}\n{second.text}"))


def events_of(conversation: Conversation) -> list[Event]:
    """One for each turn. A tool call goes with the reply that it led to or was part of, or else with the last turn."""
    events, calls = list(_turns_of(conversation)), defaultdict[int, list[Attempt]](list)
    for use in conversation.tools:
        if events and (begun := min(use.after, len(events))) > 0:
            place = begun - 1 if events[begun - 1].role == "bot" else min(begun, len(events) - 1)
            calls[place].append(attempt(use))
    for place, attempts in calls.items():
        events[place] = replace(events[place], attempts=tuple(attempts[-MOST_ATTEMPTS:]))
    return events


def _turns_of(conversation: Conversation) -> Iterator[Event]:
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
