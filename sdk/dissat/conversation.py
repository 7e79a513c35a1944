"""The one form that every input is read into."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

Role = Literal["user", "bot"]


@dataclass(frozen=True, slots=True)
class Turn:
    role: Role
    # Empty where the message was only an image, a file or sound.
    text: str
    # Index in the source of the turn's first message.
    place: int = 0


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A call of a tool, with its result. Both are text: JSON is kept as JSON text."""

    # Empty for a result whose call is not known, and which does not name its tool.
    name: str
    arguments: str = ""
    # None until the tool has answered.
    result: str | None = None
    # How many of the conversation's turns began before the call.
    after: int = 0
    # Index in the source of the message that holds the call.
    place: int = 0
    # Whether the source marks the result as an error. A result that only says so in words is not marked.
    failed: bool = False


@dataclass(frozen=True, slots=True)
class Conversation:
    turns: tuple[Turn, ...] = ()
    system: str | None = None
    tools: tuple[ToolUse, ...] = field(default=(), kw_only=True)

    def before(self, n: int) -> "Conversation":
        """What was known as turn `n` began: the first `n` turns, the system prompt and the tools used until then."""
        turns = self.turns[:n]
        return Conversation(turns, self.system, tools=tuple(use for use in self.tools if use.after <= len(turns)))


def merged(turns: Iterable[Turn]) -> Iterator[Turn]:
    """Drop blank turns, then join neighbours of one role."""
    spoken = (turn for turn in turns if turn.text and not turn.text.isspace())
    for role, group in groupby(spoken, key=lambda turn: turn.role):
        run = list(group)
        yield run[0] if len(run) == 1 else Turn(role, "\n".join(turn.text for turn in run), run[0].place)


def alternating(texts: list[str], last: Role = "user") -> tuple[Turn, ...]:
    """Give roles to texts that take turns, counting back from the last."""
    other: Role = "bot" if last == "user" else "user"
    return tuple(Turn(last if (len(texts) - i) % 2 else other, text, i) for i, text in enumerate(texts))


def as_messages(conversation: Conversation) -> list[dict[str, str]]:
    """In OpenAI's form, with the system prompt first."""
    said = [("user" if turn.role == "user" else "assistant", turn.text) for turn in conversation.turns]
    prompt = [("system", conversation.system)] if conversation.system else []
    return [{"role": role, "content": text} for role, text in prompt + said]
