"""The page's plain words for types, problems, files and numbers."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import PurePath

from dissat.reporting.causes import Cause
from dissat.reporting.comparison import Change
from dissat.reporting.rates import NO_TYPE
from dissat.reporting.regressions import Effect

_TERMS = {
    "dissatisfied": "any complaint",
    "clarification": "confused by the reply",
    "misheard": "misunderstood or ignored",
    "repetition": "says it repeats itself",
    "criticism": "criticises the assistant",
    "privacy": "finds it too personal",
    "offensive": "swears or insults",
    "negative_navigation": "wants another subject",
    "stop": "ends the conversation",
    "unhelpful": "says it was wrong or no help",
    "wants_human": "asks for a person",
    "asks_again": "has to ask again",
    NO_TYPE: "no clear type",
    "repetitive": "reply repeats itself",
    "redundant_question": "reply asks what it was told",
    "unclear": "reply is unclear",
    "hallucination": "reply invents what was said",
    "ignore": "reply ignores the user",
    "logical_error": "reply assumes something wrong",
    "insulting": "reply is rude",
    "contradicts_context": "reply contradicts a tool or its instructions",
    "any_bot_error": "reply has any fault",
    "user_unclear": "user was unclear",
    "user_already_dissatisfied": "user had just complained",
}
# What `Report` calls logs that come from no file.
_IN_MEMORY = {"logs": "these logs", "compare": "the earlier logs"}
_FILES_NAMED = 2
_PREPOSITIONS = {"topic": "on", "type": "of"}


def term(name: str) -> str:
    """A team's own type keeps its name."""
    return _TERMS.get(name, name.replace("_", " "))


def cause(found: Cause | Change) -> str:
    match found.kind:
        case "reply" | "question":
            return f"the {found.kind} \u201c{found.name}\u201d"
        case "tool_error":
            return f"the error \u201c{found.error}\u201d from the tool {found.name}"
        case "tool":
            return f"calls of the tool {found.name}"
        case "request":
            return f"requests about \u201c{found.name}\u201d"
        case "topic":
            return f"the topic {found.name}"
    return f"the {found.kind} \u201c{term(found.name)}\u201d"


def complaints_of(found: Cause | Change) -> str:
    """What follows the word "complaints", such as "on the topic returns"."""
    return f"{_PREPOSITIONS.get(found.kind, 'after')} {cause(found)}"


def percent(share: float | None) -> str:
    """A half rounds up, as it does in the page's script."""
    return "" if share is None else f"{math.floor(1000 * share + 0.5) / 10:.1f}%"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}".replace("-", "\u2212")


def some(count: int, noun: str = "") -> str:
    return f"{count:,} {noun}{'s' if noun and count != 1 else ''}".rstrip()


def odds(effect: Effect) -> str:
    if effect.coefficient is None:
        return "far higher" if effect.raises else "far lower"
    times = math.exp(effect.coefficient)
    return f"{times:.{0 if times >= 10 else 1 if times >= 1 else 2}f}\u00d7"


def short_names(files: Iterable[str]) -> dict[str, str]:
    """Each file's own name, with only as many of its folders as tell it from the others."""
    parts = {file: _path(file) for file in files}
    paths, names = set(parts.values()), dict[tuple[str, ...], str]()
    for length in range(1, max(map(len, paths)) + 1):
        counts = Counter(path[-length:] for path in paths)
        for path in paths:
            if counts[path[-length:]] == 1:
                names.setdefault(path, "/".join(path[-length:]))
    return {file: _IN_MEMORY.get(file) or names.get(path, file) for file, path in parts.items()}


def release_name(files: Collection[str], short: dict[str, str]) -> str:
    """Its files, or the folder that holds them."""
    names = sorted({short[file] for file in files})
    if len(names) <= _FILES_NAMED:
        return " and ".join(names)
    levels = zip(*(_path(file)[:-1] for file in files), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len({*level}) == 1, levels)]
    return f"{len(names):,} files in {shared[-1]}" if shared else f"{names[0]} and {len(names) - 1:,} more files"


def _path(file: str) -> tuple[str, ...]:
    """A conversation that runs over several files has their names joined."""
    return PurePath(file.partition(" + ")[0]).parts
