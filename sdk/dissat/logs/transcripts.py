"""`User: …` and `Bot: …` lines."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dissat.reading.roles import Roles

_SPOKEN = re.compile(
    r"\s{0,8}(?:\[(?P<time>\d[^\]]{3,39})\] ?)?\*{0,2}(?P<role>\w[\w ]{0,29}?) ?\*{0,2}[:\uff1a]\*{0,2}"
)
_RULE = re.compile(
    r"([-=*#_])\1{2}|#{1,2} ?(?:conversation|chat|dialog|session)|conversation #?\d+:?\s*$", re.IGNORECASE
)


class Line(NamedTuple):
    number: int
    role: str
    time: str | None
    text: list[str]


def speaker_names(head: Sequence[str]) -> Counter[str]:
    return Counter(found["role"] for line in head if (found := _SPOKEN.match(line)))


def check_speakers(head: Sequence[str], roles: Roles) -> None:
    """An unknown name would pass for more of the turn before it, so one side must not be missing."""
    names = speaker_names(head)
    sides = {roles.speaker(name) for name in names if name in roles}
    unknown = [name for name, _ in names.most_common() if name not in roles]
    if unknown and ("user" not in sides or sides.isdisjoint(("bot", "system"))):
        roles.speaker(unknown[0])


def transcript_conversations(lines: Iterable[str], roles: Roles) -> Iterator[list[Line]]:
    """A rule such as `---` ends a conversation. So does a blank line, unless turns have blank lines between them."""
    turns: list[Line] = []
    between: list[str] = []
    ruled, spaced = False, None
    for number, line in enumerate(lines, 1):
        found = _SPOKEN.match(line)
        if found and found["role"] in roles:
            rule = any(text.strip() for text in between)
            ruled |= rule
            if len(turns) == 1 and spaced is None:
                spaced = bool(between)
            if turns and (rule or (not ruled and len(between) > bool(spaced))):
                yield turns
                turns = []
            turns.append(Line(number, found["role"], found["time"], [line[found.end() :]]))
            between = []
        elif line.isspace() or _RULE.match(line):
            between.append(line)  # Only a speaker next shows that it was not part of a long reply.
        elif turns:
            turns[-1].text.extend((*between, line))
            between = []
    if turns:
        yield turns
