"""The one form that every input is read into."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

Role = Literal["user", "bot"]


@dataclass(frozen=True, slots=True)
class Turn:
    role: Role
    text: str
    # Index in the source of the turn's first message.
    place: int = 0


@dataclass(frozen=True, slots=True)
class Conversation:
    turns: tuple[Turn, ...] = ()
    system: str | None = None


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
