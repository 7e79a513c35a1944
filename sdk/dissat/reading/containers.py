"""Finds the list of messages in a request body, a Rasa tracker or a ChatGPT export."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from dissat.errors import InputError, InputTypeError, LimitError
from dissat.limits import MAX_NESTING
from dissat.reading.content import field, has_body, spoken_text, unwrapped

_MESSAGE_LISTS = (
    "messages", "contents", "conversations", "turns", "events", "conversation", "dialogue", "history", "input",
)  # fmt: skip
_PROMPTS = ("system", "instructions", "system_instruction", "systemInstruction")


def messages_in(source: Any) -> tuple[list[Any] | tuple[Any, ...], str | None]:
    """The messages, and the system prompt if it stands beside them."""
    prompt = None
    for _ in range(MAX_NESTING):
        if isinstance(source, list | tuple):
            return source, prompt
        if isinstance(source, str):
            return [source], prompt
        if isinstance(field(source, "mapping"), Mapping):
            return _current_branch(source), prompt
        inner = next((found for name in _MESSAGE_LISTS if (found := field(source, name)) is not None), None)
        if inner is None:
            return _bare(source), prompt
        prompt = prompt or spoken_text({"content": [field(source, name) for name in _PROMPTS]}) or None
        source = inner
    raise LimitError(f"the conversation is nested more than {MAX_NESTING} deep (MAX_NESTING)")


def holds_messages(record: Mapping[str, Any]) -> bool:
    """Whether a record of a log is a conversation, rather than one of its messages."""
    inner = [record, *(value for name in _MESSAGE_LISTS if isinstance(value := record.get(name), Mapping))]
    return any("mapping" in each or any(isinstance(each.get(name), list) for name in _MESSAGE_LISTS) for each in inner)


def _bare(source: Any) -> list[Any]:
    if has_body(unwrapped(source)):
        return [source]
    if isinstance(source, Mapping):
        raise InputError(f"found no messages in the conversation; put them under one of {', '.join(_MESSAGE_LISTS)}")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | Set):
        return list(source)
    raise InputTypeError(f"a conversation is a string or a list of messages, not {type(source).__name__}")


def _current_branch(export: Any) -> list[Any]:
    """Branches that do not lead to `current_node` are discarded edits."""
    nodes, at = field(export, "mapping"), field(export, "current_node")
    if at is None:
        raise InputError('the ChatGPT export has no "current_node"')
    branch: list[Any] = []
    while at is not None:
        if not isinstance(at, str) or at not in nodes or len(branch) == len(nodes):
            raise InputError(f'the ChatGPT export has a missing or circular node "{at}"')
        message = field(nodes[at], "message")
        spoken = (
            message is not None
            and field(message, "recipient") in (None, "all")
            and field(field(message, "content"), "content_type") in (None, "text", "multimodal_text")
        )
        role = field(field(message, "author"), "role") if spoken else "tool"
        branch.append({"role": role, "content": field(message, "content"), "time": field(message, "create_time")})
        at = field(nodes[at], "parent")
    return branch[::-1]
