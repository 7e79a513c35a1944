"""What a generator is asked to answer: the whole conversation, with its tools, as OpenAI's chat messages."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from dissat.conversation import Conversation, ToolUse
from dissat.reading.containers import messages_in
from dissat.reading.messages import read_conversation
from dissat.reading.objects import field, json_text, listed
from dissat.reading.roles import Roles

ChatMessage = dict[str, Any]

_PROMPTS = ("system", "developer")
_ROLES = (*_PROMPTS, "user", "assistant", "tool")
_PARTS = ("text", "image_url", "input_audio", "file")
# Some servers refuse a field that they do not know, and others want their own reasoning back within a run of calls.
_FIELDS = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "reasoning_details")


@dataclass(frozen=True)
class Request:
    conversation: Conversation
    # The caller's own messages, in whatever form.
    history: Sequence[Any] = ()
    # The tools on offer, if the caller gave a whole body for OpenAI's chat completions.
    tools: Sequence[Any] = ()
    # What was wrong with an earlier sample. It follows the system prompt.
    advice: str = ""

    @classmethod
    def of(cls, given: Any, roles: Roles) -> "Request":
        conversation = read_conversation(given, roles)
        if isinstance(given, Conversation):
            return cls(conversation)
        offered = listed(given.get("tools")) if isinstance(given, Mapping) else ()
        return cls(
            conversation, messages_in(given, roles).messages, [tool for tool in offered if field(tool, "function")]
        )

    def system(self, otherwise: str = "") -> str:
        return "\n\n".join(filter(None, (self.conversation.system or otherwise, self.advice)))

    def messages(self) -> list[ChatMessage]:
        """Messages that are OpenAI's already keep their calls' ids and their images. Others are written anew."""
        head = [{"role": "system", "content": self.system()}] if self.system() else []
        if self.history and all(map(_is_openais, self.history)):
            own = [_plain(message) for message in self.history if field(message, "role") not in _PROMPTS]
            if any("tool_calls" in message or not isinstance(message["content"], str) for message in own):
                return head + own
        return head + list(_written(self.conversation))


def _is_openais(message: Any) -> bool:
    role, content, calls = (field(message, name) for name in ("role", "content", "tool_calls"))
    return (
        role in _ROLES
        and (role != "tool" or bool(field(message, "tool_call_id")))
        and all(field(call, "id") and isinstance(field(call, "function", "arguments"), str) for call in listed(calls))
        and (
            isinstance(content, str)
            or (content is None and bool(calls))
            or (isinstance(content, list) and all(field(part, "type") in _PARTS for part in content))
        )
    )


def _plain(message: Any) -> ChatMessage:
    """A copy without nulls, whose content is a string unless it has more than text."""
    plain: ChatMessage = json.loads(json_text({name: value for name in _FIELDS if (value := field(message, name))}))
    content = plain.setdefault("content", "")
    if isinstance(content, list) and all(part["type"] == "text" for part in content):
        plain["content"] = "\n".join(part.get("text") or "" for part in content)
    return plain


def _written(conversation: Conversation) -> Iterator[ChatMessage]:
    turns, used = conversation.turns, defaultdict[int, list[tuple[int, ToolUse]]](list)
    for number, use in enumerate(conversation.tools):
        # What the bot said before a call and after it is one turn. Templates want it to speak after the result.
        is_within = 0 < use.after < len(turns) and turns[use.after - 1].role == "bot"
        used[use.after - 1 if is_within else use.after].append((number, use))
    for i, turn in enumerate(turns):
        yield from _calls_and_results(used[i])
        yield {"role": "user" if turn.role == "user" else "assistant", "content": turn.text}
    yield from _calls_and_results(used[len(turns)])


def _calls_and_results(uses: Sequence[tuple[int, ToolUse]]) -> Iterator[ChatMessage]:
    for _, together in groupby(uses, lambda numbered: numbered[1].place):
        # Mistral's ids are nine letters or digits.
        by_id = {f"c{number:08}": use for number, use in together}
        calls = [
            {"id": name, "type": "function", "function": {"name": use.name or "tool", "arguments": _arguments(use)}}
            for name, use in by_id.items()
        ]
        yield {"role": "assistant", "content": "", "tool_calls": calls}
        for name, use in by_id.items():
            result = "(no result yet)" if use.result is None else use.result
            yield {"role": "tool", "tool_call_id": name, "content": f"Failed: {result}" if use.failed else result}


def _arguments(use: ToolUse) -> str:
    """Servers parse them as a JSON object, to fill their templates."""
    try:
        if isinstance(json.loads(use.arguments or "{}"), dict):
            return use.arguments or "{}"
    except (ValueError, RecursionError):
        pass
    return json.dumps({"input": use.arguments})
