"""The turns before an utterance, as far as the labeller reads them."""

from collections.abc import Sequence
from typing import Any

from dissat.conversation import Conversation, Turn, alternating
from dissat.normalising import clipped
from dissat.reading.messages import read_conversation
from dissat.speech import without_thinking

# Texts that take turns, the last being the bot's. It is empty before the bot has spoken.
Before = tuple[str, ...]

# Two exchanges.
TURNS_READ = 4
_REACH = 1000


def turns_before(turns: Sequence[Turn]) -> Before:
    """Of a conversation's turns up to an utterance. The user's own words since the last reply are passed over."""
    end = len(turns)
    while end and turns[end - 1].role == "user":
        end -= 1
    return tuple(clipped(without_thinking(turn.text), _REACH) for turn in turns[max(0, end - TURNS_READ) : end])


def read_context(context: Any) -> Before | None:
    """Any form of conversation. Of plain strings, the last is the bot's, as the user's comes next."""
    if context is None:
        return None
    if isinstance(context, Conversation):
        return turns_before(context.turns)
    if isinstance(context, str):
        context = [context] if context.strip() else []
    if isinstance(context, list | tuple) and all(isinstance(text, str) for text in context):
        return turns_before(alternating(list(context[-TURNS_READ:]), "bot"))
    return turns_before(read_conversation(context, latest=TURNS_READ + 1).turns)
