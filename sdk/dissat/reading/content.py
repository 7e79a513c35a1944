"""The words of one message, whichever client made it. Dicts and objects are read alike."""

from collections.abc import Mapping
from typing import Any

from dissat.errors import InputTypeError, LimitError
from dissat.limits import MAX_NESTING

_BODY_FIELDS = ("content", "parts", "text", "value", "refusal")
_CALL_FIELDS = ("tool_calls", "function_call", "functionCall", "toolUse")
_SPOKEN_TYPES = (None, "message", "text", "input_text", "output_text", "refusal")
# OpenAI choices, and LangChain's two saved forms.
_WRAPPERS = ("message", "data", "kwargs")
_ABSENT = object()


def field(item: Any, name: str, default: Any = None) -> Any:
    return item.get(name, default) if isinstance(item, Mapping) else getattr(item, name, default)


def has_body(item: Any) -> bool:
    return any(field(item, name, _ABSENT) is not _ABSENT for name in _BODY_FIELDS)


def unwrapped(item: Any) -> Any:
    for name in _WRAPPERS:
        inner = field(item, name)
        if inner is not None and field(item, "event") is None and (has_body(inner) or calls_tool(inner)):
            return inner
    return item


def is_machinery(item: Any) -> bool:
    """True for an OpenAI Responses item that is reasoning or tool traffic."""
    kind = field(item, "type")
    return isinstance(kind, str) and (
        kind in ("reasoning", "item_reference", "compaction")
        or kind.startswith("mcp_")
        or kind.endswith(("_call", "_output"))
    )


def spoken_text(message: Any) -> str:
    """What was said aloud: no thoughts, images, tool calls or tool results."""
    return _body_text(message, 0) or _part_text(field(field(message, "audio"), "transcript") or "", 0)


def _body_text(item: Any, depth: int) -> str:
    for name in _BODY_FIELDS:
        body = field(item, name)
        if body is not None and not callable(body) and (text := _part_text(body, depth + 1)):
            return text
    return ""


def _part_text(part: Any, depth: int) -> str:
    if isinstance(part, str):
        return part
    if depth > MAX_NESTING:
        raise LimitError(f"content is nested more than {MAX_NESTING} deep (MAX_NESTING)")
    if isinstance(part, list | tuple):
        return "\n".join(filter(None, (_part_text(inner, depth + 1) for inner in part)))
    if isinstance(part, int | float | bytes):
        raise InputTypeError(f"content must be text or a list of parts, not {type(part).__name__}")
    if field(part, "thought") or field(part, "type") not in _SPOKEN_TYPES:
        return ""
    return _body_text(part, depth)


def calls_tool(item: Any, depth: int = 0) -> bool:
    if item is None or isinstance(item, str) or depth > MAX_NESTING:
        return False
    if isinstance(item, list | tuple):
        return any(calls_tool(part, depth + 1) for part in item)
    kind = field(item, "type")
    return (
        (isinstance(kind, str) and kind.endswith(("tool_use", "_call")))
        or any(field(item, name) for name in _CALL_FIELDS)
        or any(calls_tool(field(item, name), depth + 1) for name in ("content", "parts"))
    )
