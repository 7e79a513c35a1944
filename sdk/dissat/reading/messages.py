"""Conversations and candidates in the forms that an assistant already holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import islice, pairwise
from typing import Any, NamedTuple

from dissat.conversation import Conversation, Turn, merged
from dissat.errors import InputError, InputTypeError, LimitError
from dissat.limits import MAX_CANDIDATES
from dissat.reading.containers import messages_in
from dissat.reading.content import calls_tool, field, has_body, is_machinery, spoken_text, unwrapped
from dissat.reading.roles import USUAL_ROLES, Roles, Speaker

_ROLE_FIELDS = ("role", "from", "speaker", "sender", "type")


@dataclass(frozen=True, slots=True)
class Candidate:
    text: str
    only_calls_tool: bool = False


class Said(NamedTuple):
    speaker: Speaker
    text: str
    place: int


def read_conversation(source: Any, roles: Roles = USUAL_ROLES, latest: int | None = None) -> Conversation:
    """Read any supported form.

    With `latest`, read back only as far as that many turns need, so a long history costs no more than a
    short one. A system prompt further back is then not seen.
    """
    if isinstance(source, Conversation):
        return source
    messages, prompt = messages_in(source)
    reach = len(messages) if latest is None else 4 * latest
    while True:
        start = max(0, len(messages) - reach)
        conversation = assemble(_read_from(messages, start, roles), prompt)
        if start == 0 or (latest is not None and len(conversation.turns) > latest):
            return conversation
        reach *= 4


def _read_from(messages: Sequence[Any], start: int, roles: Roles) -> list[Said]:
    said: list[Said] = []
    plain = bool(messages) and isinstance(messages[-1], str)
    for place in range(start, len(messages)):
        message = messages[place]
        try:
            if isinstance(message, str) != plain:
                raise InputTypeError("plain strings and messages are mixed; give every message a role, or none")
            if plain:
                said.append(Said("user" if (len(messages) - place) % 2 else "bot", message, place))
            elif restarts(message):
                said.clear()
            else:
                said.append(Said(*read_message(message, roles), place))
        except InputError as error:
            raise type(error)(f"conversation[{place}]: {error}") from None
    return said


def restarts(message: Any) -> bool:
    return bool(field(message, "event") == "restart")


def is_pair(item: Any) -> bool:
    return isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)


def read_message(message: Any, roles: Roles) -> tuple[Speaker, str]:
    if is_pair(message) and not has_body(message):
        return roles.speaker(message[0]), spoken_text({"content": message[1]})
    if (event := field(message, "event")) is not None:
        text = spoken_text(message) if event in ("user", "bot") else ""
        is_command = event == "user" and text.startswith("/")
        return ("user" if event == "user" else "bot"), ("" if is_command else text)
    if is_machinery(message):
        return "tool", ""
    inner = unwrapped(message)
    names = (field(item, name) for item in (inner, message) for name in _ROLE_FIELDS)
    plain_names = (name.value if isinstance(name, Enum) else name for name in names)
    role = next((name for name in plain_names if isinstance(name, str)), None)
    if role is None and field(inner, "parts") is not None:
        role = "user"  # Gemini's default.
    if role is None:
        raise InputTypeError(f'expected a message with a "role", got {type(message).__name__} without one')
    speaker = roles.speaker(role)
    if speaker == "tool" or message == {"role": role}:  # Saving a message may drop its null content.
        return speaker, ""
    if not has_body(inner) and not calls_tool(inner):
        raise InputError(f'the {role} message has no "content", "parts", "text" or "value"')
    return speaker, spoken_text(inner)


def assemble(said: list[Said], prompt: str | None) -> Conversation:
    bot: Speaker = "system" if _system_is_the_bot(said) else "bot"
    turns = (
        Turn("user" if s.speaker == "user" else "bot", s.text, s.place) for s in said if s.speaker in ("user", bot)
    )
    prompts = [prompt, *(s.text for s in said if s.speaker in ("system", "developer") and s.speaker != bot)]
    return Conversation(tuple(merged(turns)), "\n".join(filter(None, prompts)) or None)


def _system_is_the_bot(said: list[Said]) -> bool:
    """Research corpora call the bot `system`; there it answers the user, and no other bot speaks."""
    speakers = [s.speaker for s in said if s.speaker != "tool"]
    steps = set(pairwise(speakers))
    return "bot" not in speakers and ("user", "system") in steps and ("system", "system") not in steps


def read_candidates(candidates: Any) -> list[Candidate]:
    if isinstance(candidates, str):
        raise InputTypeError("candidates must be a list of replies, not one string; write [reply]")
    is_one = isinstance(candidates, bytes | Mapping) or has_body(candidates) or hasattr(candidates, "choices")
    if is_one or not isinstance(candidates, Iterable):
        raise InputTypeError(
            f"candidates must be a list of replies, such as a response's choices, not {type(candidates).__name__}"
        )
    given = list(islice(candidates, MAX_CANDIDATES + 1))
    if len(given) > MAX_CANDIDATES:
        raise LimitError(f"more than {MAX_CANDIDATES:,} candidates (MAX_CANDIDATES); rank them in parts")
    read = []
    for place, candidate in enumerate(given):
        try:
            read.append(_read_candidate(candidate))
        except InputError as error:
            raise type(error)(f"candidates[{place}]: {error}") from None
    return read


def read_turn(message: Any, name: str) -> str:
    """The words of one string or message, which came as the argument `name`."""
    try:
        return _read_candidate(message).text.strip()
    except InputError as error:
        raise type(error)(f"{name}: {error}") from None


def _read_candidate(candidate: Any) -> Candidate:
    if isinstance(candidate, str):
        return Candidate(str(candidate))
    if is_pair(candidate) and not has_body(candidate):
        candidate = {"content": candidate[1]}
    elif candidate is None or isinstance(candidate, list):  # A message's content, passed without the message.
        candidate = {"content": candidate}
    elif isinstance(output := field(candidate, "output"), list):  # A whole OpenAI Responses answer.
        candidate = {"content": output}
    message = unwrapped(candidate)
    blocked = field(message, "finishReason")  # Gemini then leaves the content out.
    if not (has_body(message) or calls_tool(message) or is_machinery(message) or blocked):
        raise InputTypeError(f"expected a string or a message with content, got {type(candidate).__name__}")
    text = "" if is_machinery(message) else spoken_text(message)
    return Candidate(text, not text.strip() and calls_tool(message))
