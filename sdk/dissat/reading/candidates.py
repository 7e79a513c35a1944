"""Replies, as strings, as any client's messages, or in a client's whole response."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dissat.errors import InputError, InputTypeError, LimitError
from dissat.limits import MAX_CANDIDATES, MAX_NESTING
from dissat.reading.content import Message, read_body, read_calls, read_parts, read_tool_item, words_of
from dissat.reading.harness import users_words
from dissat.reading.objects import Keyed, field, first, has_body, keyed, refuse_frame, word
from dissat.reading.parser import is_pair, wrapped

# The steps of one reply: OpenAI's Responses, the Agents SDK's result, and Gemini's Interactions.
_STEPS = ("output", "new_items", "steps", "outputs")
# Gemini leaves out the content of a candidate that it has blocked, and all candidates for a blocked prompt.
_BLOCKED = ("finishReason", "finish_reason", "promptFeedback", "prompt_feedback")


@dataclass(frozen=True, slots=True)
class GivenReply:
    text: str
    # The name and the arguments of each tool that it calls.
    calls: tuple[tuple[str, str], ...] = ()

    @property
    def only_calls_tool(self) -> bool:
        return bool(self.calls) and not self.text.strip()


def read_candidates(candidates: Any) -> list[GivenReply]:
    """Read a list of replies, or a client's whole response.

    Raises:
        InputTypeError: It is one string, one message or a table, or one of its items is no reply.
        LimitError: There are more than `MAX_CANDIDATES`.
    """
    given = list(islice(replies_in(candidates), MAX_CANDIDATES + 1))
    if len(given) > MAX_CANDIDATES:
        raise LimitError(f"more than {MAX_CANDIDATES:,} candidates (MAX_CANDIDATES); rank them in parts")
    read = []
    for place, candidate in enumerate(given):
        try:
            read.append(GivenReply(str(candidate)) if isinstance(candidate, str) else _candidate(read_reply(candidate)))
        except InputError as error:
            raise type(error)(f"candidates[{place}]: {error}") from None
    return read


def replies_in(candidates: Any) -> Iterable[Any]:
    """The client's own objects that `read_candidates` reads, in its order."""
    if type(candidates) is list:
        return candidates
    if isinstance(candidates, str):
        raise InputTypeError("candidates must be a list of replies, not one string; write [reply]")
    refuse_frame(candidates, "candidates")
    item = keyed(candidates)
    if (choices := _choices(item)) is not None:
        return choices
    if _is_response(item):
        return [candidates]
    if isinstance(candidates, bytes | Mapping) or has_body(item) or not isinstance(candidates, Iterable):
        raise InputTypeError(
            f"candidates must be a list of replies or a client's response, not {type(candidates).__name__}"
        )
    return candidates


def read_turn(message: Any, name: str) -> str:
    """The words of one string or message, which came as the argument `name`: "user" or "bot"."""
    try:
        text = words_of(read_reply(message))
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None
    return (users_words(text) if name == "user" else text).strip()


def _candidate(messages: list[Message]) -> GivenReply:
    return GivenReply(words_of(messages), tuple((m.tool, m.text) for m in messages if m.kind == "call"))


def _choices(item: Keyed) -> Sequence[Any] | None:
    """The alternatives in a response of OpenAI's, Gemini's or LangChain's."""
    choices = first(item, ("choices", "candidates", "generations"))
    if not isinstance(choices, Sequence) or isinstance(choices, str):
        return None
    return choices[0] if "generations" in item and choices and isinstance(choices[0], list) else choices


def _is_response(item: Keyed) -> bool:
    marks = (*_STEPS, "stop_reason", "promptFeedback", "prompt_feedback")
    return any(mark in item for mark in marks) or word(item.get("kind")) == "response" or wrapped(item) is not None


def read_reply(reply: Any, depth: int = 0) -> list[Message]:
    """What the bot said and did in one reply. Of a response with several choices, the first is read."""
    if depth > MAX_NESTING:
        raise LimitError(f"the reply is nested more than {MAX_NESTING} deep (MAX_NESTING)")
    if is_pair(reply):
        return read_parts(reply[1], "bot")
    if reply is None or isinstance(reply, str | list):  # A message's content, passed without the message.
        return read_parts(reply, "bot")
    item = keyed(reply)
    if (choices := _choices(item)) is not None:
        return read_reply(choices[0], depth + 1) if choices else []
    if (kind := word(item.get("type"))) and (found := read_tool_item(item, kind)):
        return found
    if isinstance(steps := first(item, _STEPS), list):
        return [message for step in steps for message in _read_step(step)]
    if (message := field(steps, "message")) is not None:  # Bedrock.
        return read_reply(message, depth + 1)
    if hasattr(reply, "new_messages"):  # The result of a Pydantic AI run.
        return read_reply(reply.response, depth + 1)
    item = wrapped(item) or item
    if word(item.get("type")) not in ("reasoning", "thought", "thinking") and (found := _said_and_called(item)):
        return found
    if not (has_body(item) or "role" in item or "type" in item or any(mark in item for mark in _BLOCKED)):
        raise InputTypeError(f"expected a string or a message with content, got {type(reply).__name__}")
    return []


def _read_step(step: Any) -> list[Message]:
    item = wrapped(keyed(step)) or keyed(step)
    kind = word(item.get("type")) or "message"
    return _said_and_called(item) if kind in ("message", "model_output", "text") else read_tool_item(item, kind)


def _said_and_called(item: Keyed) -> list[Message]:
    if (kind := word(item.get("type"))) and (found := read_tool_item(item, kind)):
        return found
    found = read_body(item, "bot") or read_parts(field(item.get("audio"), "transcript"), "bot")
    if not any(message.kind == "call" for message in found):
        found += read_calls(item)
    return found
