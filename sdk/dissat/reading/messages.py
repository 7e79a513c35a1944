"""A conversation in any form that an assistant already holds."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dissat.conversation import Conversation
from dissat.errors import InputError, InputTypeError
from dissat.reading.assembly import Placed, assemble, system_is_the_bot
from dissat.reading.containers import messages_in
from dissat.reading.content import Message
from dissat.reading.harness import users_words
from dissat.reading.parser import read_message
from dissat.reading.roles import USUAL_ROLES, Roles

# An agent may use thousands of tools in a few turns. Once the user has spoken, no more messages than this are read.
_FURTHEST_BACK = 1000
_PROMPTS_AT_THE_HEAD = 8


def read_conversation(source: Any, roles: Roles = USUAL_ROLES, latest: int | None = None) -> Conversation:
    """Read any supported form, from its last restart on.

    Args:
        source: A string, a list of strings that ends with the user's, messages, or whatever holds them.
        roles: The names of the speakers.
        latest: Read back only as far as that many turns need, so that a long history costs no more than a short
            one. A few more turns may come back. Of what lies before them, only a system prompt at the head is read.

    Raises:
        InputError: A message has no known role or no content. The error gives its index.
    """
    if isinstance(source, Conversation):
        return source
    messages, prompt, _ = messages_in(source, roles)
    read: list[Placed] = []
    end = len(messages)
    reach = end if latest is None else latest + 4
    while True:
        start = max(0, len(messages) - reach)
        earlier, restarted = _read_between(messages, start, end, roles)
        read, end = earlier + read, start
        if start == 0 or restarted:
            return assemble(read, prompt)
        head = [] if system_is_the_bot(read) else _head_prompts(messages, start, roles)
        conversation = assemble(head + read, prompt)
        turns = conversation.turns
        far = reach >= _FURTHEST_BACK and any(turn.role == "user" for turn in turns[-2:])
        if latest is None or len(turns) > latest or far:
            return conversation
        reach *= 2


def _read_between(messages: Sequence[Any], start: int, end: int, roles: Roles) -> tuple[list[Placed], bool]:
    """What follows the last restart among these messages, and whether there was one."""
    read: list[Placed] = []
    restarted = False
    plain = bool(messages) and isinstance(messages[-1], str)
    for place in range(start, end):
        item = messages[place]
        try:
            if isinstance(item, str) != plain:
                raise InputTypeError("plain strings and messages are mixed; give every message a role, or none")
            if plain:
                by_user = (len(messages) - place) % 2
                read.append((place, Message("user", users_words(item)) if by_user else Message("bot", item)))
                continue
            for message in read_message(item, roles):
                if message.kind == "restart":
                    read, restarted = [], True
                else:
                    read.append((place, message))
        except InputError as error:
            raise type(error)(f"conversation[{place}]: {error}") from None
    return read, restarted


def _head_prompts(messages: Sequence[Any], start: int, roles: Roles) -> list[Placed]:
    prompts: list[Placed] = []
    with suppress(InputError):  # Messages this far back are not checked.
        for place in range(min(start, _PROMPTS_AT_THE_HEAD)):
            for message in read_message(messages[place], roles):
                if message.kind in ("system", "developer"):
                    prompts.append((place, message._replace(kind="developer")))
                elif message.kind != "ignored":
                    return prompts
    return prompts
