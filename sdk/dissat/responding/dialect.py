"""How one chat server wants to be asked. They differ, and say how only when they refuse a request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dissat.responding.request import ChatMessage
from dissat.responding.sampling import Sampling

_USUAL_TOKENS = 256
_THINKING_TOKENS = 4096
_OPTIONAL = ("temperature", "top_p", "seed")
_UNSUPPORTED = re.compile(r"unsupported|not support|not permitted|not allowed|unknown|unrecognized|deprecated", re.I)
_NO_SYSTEM = re.compile(r"system (?:role|message|prompt)s? (?:is |are )?not supported|developer instruction", re.I)
# What the user is made to say where a template needs a turn of theirs.
_GREETING, _SILENCE = "Hello.", "..."


@dataclass(frozen=True)
class Dialect:
    # Ollama ignores max_completion_tokens, and OpenAI's reasoning models refuse max_tokens.
    limit: str = "max_tokens"
    refused: frozenset[str] = frozenset()
    has_system_role: bool = True
    # Thinking counts towards the limit.
    thinks: bool = False
    # Its template opens <think> in the prompt, so all that comes before </think> is thought.
    opens_thought: bool = False

    def body(self, messages: Sequence[ChatMessage], how: Sampling, options: Mapping[str, Any]) -> dict[str, Any]:
        """An option of `None` takes its field out, as reasoning models refuse nulls."""
        body = {name: getattr(how, name) for name in _OPTIONAL if name not in self.refused}
        if not options.keys() & {"max_tokens", "max_completion_tokens"}:
            body[self.limit] = how.max_tokens or (_THINKING_TOKENS if self.thinks else _USUAL_TOKENS)
        body |= {"messages": _alternating(messages, self.has_system_role), "n": how.samples, **options}
        return {name: value for name, value in body.items() if value is not None}

    def after_refusal(self, said: str) -> "Dialect":
        """Unchanged if the server's words ask for nothing that we could do."""
        if "max_completion_tokens" in said and "max_tokens" in said and _UNSUPPORTED.search(said):
            return replace(self, limit="max_completion_tokens", thinks=True)
        if _NO_SYSTEM.search(said):
            return replace(self, has_system_role=False)
        if _UNSUPPORTED.search(said):
            return replace(self, refused=self.refused | {name for name in _OPTIONAL if re.search(rf"\b{name}\b", said)})
        return self


def _alternating(messages: Sequence[ChatMessage], has_system_role: bool) -> list[ChatMessage]:
    """Gemma's and Mistral's templates want the user first and last, and no role twice in a row."""
    system = [message for message in messages if message["role"] == "system"]
    said = [message for message in messages if message["role"] != "system"]
    if not said or said[0]["role"] != "user":
        said.insert(0, {"role": "user", "content": _GREETING})
    if said[-1]["role"] == "assistant":
        said.append({"role": "user", "content": _SILENCE})
    joined = system if has_system_role else [message | {"role": "user"} for message in system]
    for message in said:
        last = joined[-1] if joined else {}
        if message["role"] == last.get("role") != "tool" and "tool_calls" not in last:
            joined[-1] = message | {"content": _together(last["content"], message["content"])}
        else:
            joined.append(message)
    return [m | {"content": _SILENCE} if m["role"] == "user" and not m["content"] else m for m in joined]


def _together(*contents: Any) -> Any:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(filter(None, contents))
    return [part for c in contents if c for part in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]
