"""Cases written as scripts: one conversation gives a case at each of the assistant's turns.

    ===                   begins a scene
    S> the system prompt
    U> the user
    T> name {"id": 1} => the tool's result
    A> a turn of the assistant's that is not judged
    G> a good reply; the conversation goes on from the first
    B fault> a bad reply in the same place
    W fault> a good reply, and with that fault the bad one of the twin scene

A line without a tag goes on with the line before. A scene with `[[this||that]]` in it stands for two twin scenes.
"""

import re
from collections.abc import Iterator
from typing import Any

from dissat.errors import InputError

_SCENE = re.compile(r"^===.*\n", re.MULTILINE)
_TAG = re.compile(r"^([SUTAGBW])(?: (\w+))?> ?", re.MULTILINE)
_CHOICE = re.compile(r"\[\[(.*?)\|\|(.*?)\]\](?!\])", re.DOTALL)
_ROLES = {"S": "system", "U": "user", "A": "assistant"}


def scenes(text: str) -> list[str]:
    return [scene for scene in _SCENE.split(text) if scene.strip()]


def cases_of(scene: str) -> Iterator[dict[str, Any]]:
    """In the form of a line of a cases file. Raises `InputError` for a scene that breaks the rules above."""
    before, *parts = _TAG.split(scene)
    if before.strip():
        raise InputError("a scene begins with a tag")
    lines = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    for side in (1, 2) if _CHOICE.search(scene) else (1,):
        yield from _side(lines, side)


def _side(lines: list[tuple[str, str, str]], side: int) -> Iterator[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    good: list[str] = []
    bad: dict[str, list[str]] = {}
    for tag, fault, written in [*lines, ("U", "", "")]:
        text, twin = (_CHOICE.sub(rf"\{n}", written).strip() for n in (side, 3 - side))
        if (tag in "BW") != bool(fault) or (tag == "W" and text == twin):
            raise InputError(f'B and W lines alone name a fault, and a W line has a choice: "{text[:40]}"')
        if tag in "GBW":
            good += [text] if tag != "B" else []
            if fault:
                bad.setdefault(fault, []).append(text if tag == "B" else twin)
            continue
        if bad and not good:
            raise InputError(f"no good reply stands beside {next(iter(bad.values()))[0][:40]!r}")
        if bad:
            yield {"conversation": list(messages), "good": good, "bad": bad}
        messages += [{"role": "assistant", "content": reply} for reply in good[:1]]
        messages += _tool_use(text, len(messages)) if tag == "T" else [{"role": _ROLES[tag], "content": text}]
        good, bad = [], {}


def _tool_use(text: str, place: int) -> list[dict[str, Any]]:
    call, arrow, result = text.partition("=>")
    if not arrow:
        raise InputError(f'a T line has "=>" before its result: "{text[:40]}"')
    name, _, arguments = call.strip().partition(" ")
    called = {"id": f"call_{place}", "type": "function", "function": {"name": name, "arguments": arguments or "{}"}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [called]},
        {"role": "tool", "tool_call_id": f"call_{place}", "content": result.strip()},
    ]
