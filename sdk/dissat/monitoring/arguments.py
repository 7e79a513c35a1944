"""What the arguments `bot=` and `tools=` of an update hold."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from dissat.conversation import ToolUse
from dissat.errors import InputError, InputTypeError, located
from dissat.monitoring.attempts import Attempt, attempt
from dissat.reading.assembly import assemble
from dissat.reading.candidates import read_reply
from dissat.reading.content import words_of
from dissat.reading.deltas import read_delta
from dissat.reading.messages import read_conversation
from dissat.reading.roles import Roles


class BotMessage(NamedTuple):
    text: str
    attempts: list[Attempt]
    # Whether it holds an image, a file or sound.
    attached: bool = False


def read_bot(bot: Any, is_chunk: bool) -> BotMessage:
    with located("bot"):
        if is_chunk:
            return BotMessage(read_delta(bot), [])
        messages = read_reply(bot)
    uses = assemble(list(enumerate(messages))).tools
    return BotMessage(words_of(messages).strip(), list(map(attempt, uses)), any(m.attached for m in messages))


def read_tools(tools: Any, roles: Roles) -> list[Attempt]:
    """From one message or `ToolUse`, or a list of either."""
    if tools is None or not (items := list(tools) if isinstance(tools, list | tuple | Iterator) else [tools]):
        return []
    if all(isinstance(item, ToolUse) for item in items):
        if not all(isinstance(text, str) for use in items for text in (use.name, use.arguments, use.result or "")):
            raise InputTypeError("tools: a ToolUse's name, arguments and result are text; give JSON as JSON text")
        return list(map(attempt, items))
    with located("tools"):
        uses = read_conversation(items, roles).tools
    if not uses:
        raise InputError("tools= holds no call and no result; give the messages that have them, or ToolUse objects")
    return list(map(attempt, uses))
