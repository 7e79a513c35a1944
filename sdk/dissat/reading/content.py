"""What the parts of a message hold: words, attachments, calls of tools and their results."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from dissat.errors import InputTypeError, LimitError
from dissat.limits import MAX_MESSAGES, MAX_NESTING
from dissat.reading.objects import BODY_FIELDS, Keyed, field, first, json_text, keyed, listed, word
from dissat.reading.roles import Speaker

_SPOKEN_TYPES = frozenset(("message", "text", "input_text", "output_text", "refusal", "text-content"))
# A part whose type holds one of these words is an attachment; so is a part with no type and one of these keys.
_MEDIA_WORDS = ("image", "audio", "video", "file", "document", "blob", "uri", "binary", "text-plain")
_MEDIA_KEYS = (
    "inline_data", "inlineData", "file_data", "fileData", "image", "image_url", "document", "video", "audio",
)  # fmt: skip
# Gemini and Bedrock name a part by its key, and not by a type.
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
CALLS_BESIDE = ("tool_calls", "toolCalls", "function_call", "additional_kwargs")
_CALL_TYPES = ("tool_use", "_call", "-call")
_RESULT_TYPES = ("_call_output", "tool_result", "tool-result", "function_result", "tool_call_response", "tool-return")
_NAMES = ("name", "tool_name", "toolName")
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "toolCallId", "id")
_ARGUMENTS = ("arguments", "args", "input", "tool_kwargs", "action", "queries", "code")
_RESULTS = ("output", "result", "response", *BODY_FIELDS)
_FAILURES = ("error", "failed", "failure", "denied")


class Message(NamedTuple):
    """One thing that happened in a conversation. A client's message may hold several."""

    # "ignored" stands for an item that is no part of the conversation; its text says what it was.
    kind: Speaker | Literal["call", "restart", "ignored"]
    # What was said, a call's arguments, or a tool's result.
    text: str = ""
    tool: str = ""
    call_id: str = ""
    failed: bool = False
    # An image, a file or sound, which makes a turn even with no words.
    attached: bool = False
    # For a speech recogniser's results: whether a later one will replace it, and the stretch of speech that it is of.
    interim: bool = False
    segment: str = ""


def read_body(item: Keyed, speaker: Speaker, depth: int = 0) -> list[Message]:
    """What the first of an item's bodies that holds anything holds. Thoughts are left out."""
    for name in BODY_FIELDS:
        if (body := item.get(name)) is not None and (found := read_parts(body, speaker, depth + 1)):
            return found
    return []


def read_parts(part: Any, speaker: Speaker, depth: int = 0) -> list[Message]:
    if isinstance(part, str):
        return [Message(speaker, part)] if part else []
    if part is None:
        return []
    if depth > MAX_NESTING:
        raise LimitError(f"content is nested more than {MAX_NESTING} deep (MAX_NESTING)")
    if isinstance(part, list | tuple):
        found: list[Message] = []
        for inner in part:
            found += read_parts(inner, speaker, depth + 1)
            if len(found) > MAX_MESSAGES:
                raise LimitError(f"a message has more than {MAX_MESSAGES:,} parts (MAX_MESSAGES)")
        return found
    if isinstance(part, int | float | bytes):
        raise InputTypeError(f"content must be text or a list of parts, not {type(part).__name__}")
    item = keyed(part)
    kind = word(first(item, ("type", "part_kind", "block_type", "content_type", "kind")))
    if kind is None:
        if found := _read_untyped(item, speaker, depth):
            return found
        return [] if item.get("thought") else read_body(item, speaker, depth)
    if kind in _SPOKEN_TYPES:
        return read_body(item, speaker, depth)
    if found := read_tool_item(item, kind):
        return found
    if any(media in kind for media in _MEDIA_WORDS):
        said = item.get("text" if kind == "audio_transcription" else "transcript")
        return [Message(speaker, said if isinstance(said, str) else "", attached=True)]
    return []


def _read_untyped(item: Keyed, speaker: Speaker, depth: int) -> list[Message]:
    if isinstance(item.get("text"), str):
        return []
    if (inner := first(item, _CALL_KEYS)) is not None:
        return [read_call(keyed(inner))]
    if (inner := first(item, _RESULT_KEYS)) is not None:
        return [read_result(keyed(inner))]
    if (inner := first(item, ("guardContent", "citationsContent"))) is not None:
        return read_parts(inner, speaker, depth + 1)
    if first(item, _MEDIA_KEYS) is not None and not item.get("thought"):
        return [Message(speaker, attached=True)]
    return []


def is_tool_type(kind: str) -> bool:
    return kind.endswith(_CALL_TYPES) or kind.endswith(_RESULT_TYPES)


def read_tool_item(item: Keyed, kind: str) -> list[Message]:
    """The call, the result or both that an item of this type holds; nothing if it is of another type."""
    if kind.endswith(_RESULT_TYPES):
        return [read_result(item)]
    if not kind.endswith(_CALL_TYPES):
        return []
    call = read_call(item, kind.removesuffix("_call") if kind != "function_call" else "")
    # A tool that the provider runs is answered in the same item.
    outcome = first(item, ("output", "results", "outputs", "error"))
    if outcome is None:
        return [call]
    return [call, Message("tool", _result_text(outcome), call.tool, call.call_id, _failed(item))]


def read_call(item: Keyed, unnamed: str = "") -> Message:
    inner = item if (named := first(item, ("function", "custom"))) is None else keyed(named)
    name = word(first(inner, _NAMES)) or unnamed
    return Message("call", json_text(first(inner, _ARGUMENTS)), name, _call_id(item))


def read_calls(item: Keyed) -> list[Message]:
    """The calls that stand beside a message's content."""
    for holder in (item, keyed(item.get("additional_kwargs") or {})):
        if calls := listed(first(holder, ("tool_calls", "toolCalls"))):
            return [read_call(keyed(call)) for call in calls]
        if call := holder.get("function_call"):
            return [read_call(keyed(call))]
    return []


def read_result(item: Keyed) -> Message:
    outcome = first(item, _RESULTS)
    failed = _failed(item) or (isinstance(outcome, Mapping) and bool(outcome.get("error")))
    return Message("tool", _result_text(outcome), word(first(item, _NAMES)) or "", _call_id(item), failed)


def _call_id(item: Keyed) -> str:
    value = first(item, _CALL_IDS)
    return str(value) if isinstance(value, str | int) else ""


def _failed(item: Keyed) -> bool:
    flagged = first(item, ("is_error", "isError")) is True or bool(item.get("error"))
    return flagged or word(first(item, ("outcome", "status"))) in _FAILURES


def _result_text(outcome: Any) -> str:
    """A result is text, any JSON, or a list of parts like a message's."""
    texts = [_part_of_result(part) for part in listed(outcome)[:100]]
    if texts and None not in texts and len(texts) == len(outcome):
        return "\n".join(filter(None, texts))
    return json_text(outcome)


def _part_of_result(part: Any) -> str | None:
    """None for data that is no part."""
    if isinstance(part, dict) and len(part) == 1 and part.keys() <= {"text", "json"}:
        return json_text(*part.values())
    kind = word(first(keyed(part), ("type", "block_type"))) or ""
    if kind in _SPOKEN_TYPES and isinstance(text := field(part, "text"), str):
        return text
    return "" if kind in ("image", "input_image", "image_url", "input_file") else None


def words_of(messages: Iterable[Message]) -> str:
    return "\n".join(message.text for message in messages if message.text and message.kind in ("user", "bot"))


def spoken_text(content: Any) -> str:
    """What was said aloud in a string, a part or a list of them: no thoughts, tool calls or tool results."""
    return content if isinstance(content, str) else words_of(read_parts(content, "bot"))
