"""Groups a bot's lines that differ only in small words, numbers and names."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from dissat.normalising import clipped, normalise

_WORD = re.compile(r"[^\W\d_]+(?:'\w+)?")
_SMALL = frozenset(
    """a an the i i'm i'll i've me my we our us you your it its is are am was be do does did can could would will may
    to of for with in on at by and or so that this please just kindly now ok okay oh well sure thanks thank sorry hi
    hello there""".split()  # noqa: SIM905
)
_NEGATION = re.compile(r"no|not|never|cannot|unable|\w+n't")
_ALIKE = 0.65
# A line is compared with only so many groups for each of its words, which keeps the time linear.
_GROUPS_PER_WORD = 12
_WORDS_TRIED = 4


def grouped(counts: Mapping[str, int]) -> dict[str, str]:
    """For each line, the commonest line of its group."""
    words = {line: _content(line) for line in counts}
    seen: Counter[str] = Counter()
    for line, count in counts.items():
        seen.update(dict.fromkeys(words[line], count))
    leaders: dict[frozenset[str], str] = {}
    having: dict[str, list[frozenset[str]]] = defaultdict(list)
    found = {}
    for line in sorted(counts, key=lambda line: -counts[line]):
        # A word or two that hardly any other line has are a name, filled into a template.
        names = {word for word in words[line] if seen[word] <= 2}
        key = words[line] - names if len(names) <= min(2, len(words[line]) / 3) else words[line]
        rarest = sorted(key, key=lambda word: (seen[word], word))[:_WORDS_TRIED]
        near = (other for word in rarest for other in having[word] if _alike(key, other))
        if key not in leaders and (key := next(near, key)) not in leaders:
            leaders[key] = line
            for word in rarest:
                if len(having[word]) < _GROUPS_PER_WORD:
                    having[word].append(key)
        found[line] = leaders[key]
    return found


def _alike(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) >= _ALIKE * len(first | second) and not any(map(_NEGATION.fullmatch, first ^ second))


def _content(line: str) -> frozenset[str]:
    words = frozenset(_WORD.findall(text := normalise(clipped(line, 300))))
    return words - _SMALL or words or frozenset([text])
