"""Who is speaking, under the names that clients and corpora use."""

import shlex
from collections.abc import Mapping
from typing import Literal

from dissat.errors import InputError

Speaker = Literal["user", "bot", "system", "developer", "tool"]

_SYNONYMS: dict[Speaker, tuple[str, ...]] = {
    "user": ("user", "human", "customer", "humanmessagechunk", "user_input"),
    "bot": ("bot", "assistant", "ai", "model", "agent", "gpt", "chatbot", "aimessagechunk", "model_output"),
    "system": ("system",),
    "developer": ("developer",),
    "tool": ("tool", "function", "function_call", "observation", "ipython"),
}
_SPEAKERS = {name: speaker for speaker, names in _SYNONYMS.items() for name in names}


class Roles:
    """The usual role names, and a caller's own, such as `{"Kunde": "user"}`."""

    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        self._speakers = dict(_SPEAKERS)
        self._own = {name.strip().casefold(): meaning.casefold() for name, meaning in (own or {}).items()}
        for name, meaning in self._own.items():
            if meaning == "text":
                self._speakers.pop(name, None)
            elif meaning in _SPEAKERS:
                self._speakers[name] = _SPEAKERS[meaning]
            else:
                raise InputError(f'role "{name}" is mapped to "{meaning}"; use user, bot, system, tool or text')

    def is_own(self, name: str) -> bool:
        return name.strip().casefold() in self._own

    def is_text(self, name: str) -> bool:
        """Whether the caller has said that, in a transcript, this label names no speaker."""
        return self._own.get(name.strip().casefold()) == "text"

    def __contains__(self, name: str) -> bool:
        return name in self._speakers or name.strip().casefold() in self._speakers

    def speaker(self, name: str) -> Speaker:
        try:
            return self._speakers.get(name) or self._speakers[name.strip().casefold()]
        except KeyError:
            name = name[:40]
            cure = f'roles={{"{name}": "user"}} or --role {shlex.quote(name)}=user (or bot)'
            raise InputError(f'unknown role "{name}"; map it with {cure}') from None


USUAL_ROLES = Roles()
