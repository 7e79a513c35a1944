"""The one parser of messages. Each client's own form is known by its marks, and all else has a role and a body."""

import json
import re
from contextlib import suppress
from typing import Any

from dissat.errors import InputError, InputTypeError
from dissat.reading.content import (
    CALLS_BESIDE,
    Message,
    read_body,
    read_call,
    read_calls,
    read_parts,
    read_result,
    read_tool_item,
)
from dissat.reading.harness import users_words
from dissat.reading.objects import Keyed, field, first, has_body, keyed, listed, word
from dissat.reading.roles import Roles, Speaker

_ROLE_FIELDS = ("role", "from", "speaker", "sender")
# A choice or an agent's log line, LangChain's two saved forms, the Agents SDK's items, and Codex's log lines.
_WRAPPERS = ("message", "data", "kwargs", "raw_item", "payload")
# Marks on what the user never typed or saw. The first three are Claude Code's.
_HIDDEN = ("isMeta", "isSidechain", "isCompactSummary", "is_meta", "hidden")
_IS_SET = (True, "True", "true", "TRUE", "1")
_UNSPOKEN_TYPES = ("reasoning", "thought", "thinking", "compaction", "summary", "remove", "progress", "program")
_ATTACHMENTS = ("attachments", "files", "images")
_FINAL = ("is_final", "isFinal", "final")
_INTERIM = ("is_partial", "isPartial", "IsPartial", "partial", "interim", "is_interim", "transcriptType")
_SEGMENT = ("segment_id", "segmentId", "utterance_id", "result_id", "item_id")
# The keys that change how a role and a text are read.
MARKS = frozenset((*_HIDDEN, *_FINAL, *_INTERIM, *CALLS_BESIDE, "type"))
_PYDANTIC_AI_SPEAKERS: dict[str | None, Speaker] = {"system-prompt": "system", "user-prompt": "user"}


def read_message(message: Any, roles: Roles) -> list[Message]:
    """What one item of a conversation holds, in order.

    Raises:
        InputError: It has no role, a role that is not known, or no content.
    """
    # The commonest forms skip the search for marks.
    role = text = None
    if type(message) is dict and (len(message) == 2 or MARKS.isdisjoint(message)):
        role, text = message.get("role"), message.get("content")
    elif type(message) is tuple and len(message) == 2:
        role, text = message
    if type(role) is str and type(text) is str:
        speaker = roles.speaker(role)
        if len(message) == 2 or (text and speaker != "tool"):
            return [Message(speaker, users_words(text) if speaker == "user" else text)]
    found = _read(message, roles)
    return [m._replace(text=users_words(m.text)) if m.kind == "user" else m for m in found]


def is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str) and not has_body(keyed(item))


def wrapped(item: Keyed) -> Keyed | None:
    """The message inside an item that only carries one."""
    for name in _WRAPPERS:
        if (value := item.get(name)) is not None and not isinstance(value, str):
            inner = keyed(value)
            if has_body(inner) or "role" in inner or "tool_calls" in inner or name in ("raw_item", "payload"):
                return inner
            if name == "message" and has_body(data := keyed(inner.get("data"))):  # A row of LangChain's SQL store.
                return {"type": inner.get("type"), **data} if isinstance(data, dict) else data
    return None


def _read(message: Any, roles: Roles) -> list[Message]:
    if is_pair(message):
        return _said({"content": message[1]}, message[0], roles)
    item = keyed(message)
    if any(item.get(mark) in _IS_SET for mark in _HIDDEN):
        return [Message("ignored", "text hidden from the user")]
    role = _role(item)
    if role is None:
        if isinstance(item.get("event"), str):
            return _rasa_event(item, roles)
        if item.get("kind") in ("request", "response") and "parts" in item:
            return _pydantic_ai_message(item)
        if "llm" in item and "message" in item:  # Pipecat keeps one provider's thoughts so.
            return [Message("ignored", "messages for one provider")]
    outer = item
    if role is None or not has_body(item):
        item = wrapped(item) or item
        role = _role(item) or role
    if role is None:
        kind = _langchain_class(outer) or word(item.get("type")) or word(outer.get("type"))
        if kind is None and item.get("parts") is not None:
            kind = "user"  # Gemini's default.
        if kind is None:
            raise InputTypeError(f'expected a message with a "role", got {type(message).__name__} without one')
        if kind == "function_call" or kind not in roles:
            return _typed_item(item, kind, roles)
        role = kind
    elif (kind := word(item.get("type"))) and (found := read_tool_item(item, kind)):
        return found
    return [] if message == {"role": role} else _said(item, role, roles)  # Saving may drop a null content.


def _role(item: Keyed) -> str | None:
    for name in _ROLE_FIELDS:
        if (role := word(item.get(name))) is not None:
            return role
    return word(field(item.get("author"), "role"))


def _said(item: Keyed, role: str, roles: Roles) -> list[Message]:
    speaker = roles.speaker(role)
    if speaker == "tool":
        return _tool_message(item, role)
    found = read_body(item, speaker)
    if not found and (audio := item.get("audio")) is not None:
        found = [Message(speaker, word(field(audio, "transcript")) or "", attached=True)]
    if speaker == "bot" and not any(message.kind == "call" for message in found):
        found += read_calls(item)
    if not found and any(listed(item.get(name)) for name in _ATTACHMENTS):
        return [Message(speaker, attached=True)]
    if not found and not has_body(item):
        raise InputError(f'the {role} message has no "content", "parts", "text" or "value"')
    if (final := first(item, _FINAL)) is not None or (interim := first(item, _INTERIM)) is not None:
        is_interim = _is_true(interim) if final is None else not _is_true(final)
        segment = str(first(item, _SEGMENT) or "")
        return [message._replace(interim=is_interim, segment=segment) for message in found]
    return found


def _is_true(flag: Any) -> bool:
    """A table writes it as text."""
    return str(flag).casefold() not in ("false", "0", "0.0", "no", "final")


def _tool_message(item: Keyed, role: str) -> list[Message]:
    if role == "function_call":  # ShareGPT writes the call as JSON in the text.
        text = first(item, ("value", "content"))
        with suppress(ValueError, TypeError, RecursionError):
            return [read_call(keyed(json.loads(text)))]
        return [read_call({"arguments": text})]
    parts = listed(first(item, ("parts", "content")))
    if parts and isinstance(parts[0], dict) | hasattr(parts[0], "function_response"):
        with suppress(InputTypeError):  # The list is then a tool's own data.
            if results := [message for message in read_parts(parts, "bot") if message.kind == "tool"]:
                return results
    result = read_result(item)
    call_id = first(item, ("tool_call_id", "call_id", "toolCallId")) or field(
        item.get("additional_kwargs"), "tool_call_id"
    )
    return [result._replace(call_id=str(call_id or ""))]  # A message's own id is not its call's.


def _typed_item(item: Keyed, kind: str, roles: Roles) -> list[Message]:
    """An item with a type in place of a role. Clients keep adding types, so one that we don't know is no turn."""
    if found := read_tool_item(item, kind):
        return found
    words = re.split(r"[-_. ]", kind.lower())
    may_be_a_role = (len(words) == 1 and kind not in _UNSPOKEN_TYPES) or words[0] in ("user", "bot", "assistant")
    if may_be_a_role and isinstance(body := first(item, ("content", "text", "value")), str) and body:
        roles.speaker(kind)
    if kind == "message":
        raise InputTypeError('expected a message with a "role", got one without')
    return [Message("ignored", f'items of type "{kind[:40]}"')]


def _rasa_event(item: Keyed, roles: Roles) -> list[Message]:
    event = item.get("event")
    if event in ("restart", "session_started"):
        return [Message("restart")]
    if event not in roles and not item.get("text"):
        return [Message("ignored", f'events of type "{event[:40]}"')]
    found = read_parts(item.get("text"), speaker := roles.speaker(event))
    if event == "user" and found and found[0].text.startswith("/"):
        return [Message("ignored", "Rasa's /commands")]
    if not found and any(field(item.get("data"), name) for name in ("image", "attachment")):
        return [Message(speaker, attached=True)]
    return found


def _pydantic_ai_message(item: Keyed) -> list[Message]:
    if item.get("kind") == "response":
        return read_parts(item.get("parts"), "bot")
    found = read_parts(item.get("instructions"), "developer")
    for part in map(keyed, listed(item.get("parts"))):
        kind = word(part.get("part_kind"))
        if speaker := _PYDANTIC_AI_SPEAKERS.get(kind):
            found += read_body(part, speaker)
        elif kind == "retry-prompt" and part.get("tool_name"):
            found.append(read_result(part)._replace(failed=True))
        else:
            found += read_tool_item(part, kind or "")
    return found


def _langchain_class(item: Keyed) -> str | None:
    """A serialised message is named by its class alone: ["langchain_core", "messages", "HumanMessage"]."""
    if "lc" in item and (path := listed(item.get("id"))):
        return str(path[-1]).removesuffix("Chunk").removesuffix("Message").lower()
    return None
