"""Finds the list of messages in a request's body, a framework's history or a product's export."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from dissat.errors import InputError, InputTypeError, LimitError
from dissat.limits import MAX_NESTING
from dissat.reading.content import spoken_text
from dissat.reading.exports import export_of
from dissat.reading.objects import Keyed, has_body, is_frame, keyed
from dissat.reading.parser import is_pair, wrapped
from dissat.reading.roles import Roles

HISTORIES = ("history", "chat_history", "chatHistory", "conversation_history", "conversationHistory", "message_history")
# Of several, the first that holds anything is read.
MESSAGE_LISTS = (
    "messages", "contents", "conversations", "turns", "events", "conversation", "dialogue", *HISTORIES, "input",
    "items", "steps", "traj",
)  # fmt: skip
# Beside a history, the user's newest message.
_NEWEST = (
    "message", "input", "prompt", "query", "question", "user_input", "user_message", "user_query", "new_message",
    "utterance", "text", "instruction",
)  # fmt: skip
_PROMPTS = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt")
# The Agents SDK's result, Pydantic AI's, Pipecat's context, LlamaIndex's memory and Gemini's chat.
_HISTORY_METHODS = ("to_input_list", "all_messages", "get_messages", "get_all", "get_history")


class History(NamedTuple):
    messages: Sequence[Any]
    # The system prompt, if it stands beside the messages.
    prompt: str | None = None
    # The key, or the product, that they were found by.
    found_by: str = ""


def messages_in(source: Any, roles: Roles) -> History:
    prompt, found_by = None, ""
    for _ in range(MAX_NESTING):
        if isinstance(source, list | tuple):
            return History(source, prompt, found_by)
        if isinstance(source, str):
            return History([source], prompt, found_by)
        if is_frame(source):
            raise InputTypeError("the conversation is a whole table; pass one conversation of Logs(table), or a column")
        item = keyed(source)
        if export := export_of(item):
            return History(export.read(item), prompt, export.name)
        if method := next((name for name in _HISTORY_METHODS if hasattr(type(source), name)), None):
            source = getattr(source, method)()
            continue
        if (key := _key_of_messages(item)) is None:
            return History(_bare(source), prompt, found_by)
        prompt = prompt or _prompt(item)
        source, found_by = _with_newest(item, key, roles), key
    raise LimitError(f"the conversation is nested more than {MAX_NESTING} deep (MAX_NESTING)")


def holds_messages(record: Mapping[str, Any], depth: int = 0) -> bool:
    """Whether a record of a log is a conversation, rather than one of its messages."""
    if export_of(record):
        return True
    if "role" in record:
        return False
    values = [record[name] for name in record.keys() & MESSAGE_LISTS]
    return any(
        isinstance(v, list) or (depth < 2 and isinstance(v, dict) and holds_messages(v, depth + 1)) for v in values
    )


def _key_of_messages(item: Keyed) -> str | None:
    present = {name: value for name in MESSAGE_LISTS if (value := item.get(name)) is not None}
    if "input" in present or "model" in item:  # In a body for OpenAI's Responses, this one is an id.
        conversation = present.get("conversation")
        if isinstance(conversation, str) or (isinstance(conversation, Mapping) and not holds_messages(conversation)):
            del present["conversation"]

    def standing(name: str) -> int:
        value = present[name]
        if isinstance(value, list | tuple):
            return 0 if value else 3
        if isinstance(value, str):  # Beside an empty list of messages, "conversation" is their id.
            return 2 if name in ("input", "contents") else 4
        return 5 if isinstance(value, int | float) else 1

    return min(present, key=standing, default=None)


def _prompt(item: Keyed) -> str | None:
    given = [item.get(name) for name in _PROMPTS] + [keyed(item.get("config")).get("system_instruction")]
    return spoken_text([part for part in given if not isinstance(part, int | float)]) or None


def _with_newest(item: Keyed, key: str, roles: Roles) -> Any:
    messages = item.get(key)
    if key not in HISTORIES or not isinstance(messages, list | tuple):
        return messages
    newest = next((value for name in _NEWEST if (value := item.get(name))), None)
    if newest is None:
        return messages
    if all(is_pair(pair) and pair[0] not in roles for pair in messages):  # Gradio's and LangChain's exchanges.
        messages = [said for pair in messages for said in zip(("user", "bot"), pair, strict=True)]
    if isinstance(newest, str) and not (messages and isinstance(messages[-1], str)):
        newest = {"role": "user", "content": newest}
    added = newest if isinstance(newest, list) else [newest]
    return messages if list(messages[-1:]) == added else [*messages, *added]


def _bare(source: Any) -> list[Any]:
    item = keyed(source)
    if has_body(item) or wrapped(item):
        return [source]
    if isinstance(source, Mapping):
        raise InputError(f"found no messages in the conversation; put them under one of {', '.join(MESSAGE_LISTS)}")
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray | Set):
        return list(source)
    raise InputTypeError(f"a conversation is a string or a list of messages, not {type(source).__name__}")
