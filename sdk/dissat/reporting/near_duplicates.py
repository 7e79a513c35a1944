"""Groups a bot's lines that differ only in small words, numbers and names."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from dissat.normalising import clipped
from dissat.reporting.words import SMALL, words_of

_NEGATION = re.compile(r"no|not|never|cannot|unable|\w+n't")
_ALIKE = 0.65
# A line is compared with only so many groups for each of its words, which keeps the time linear.
_GROUPS_PER_WORD = 12
_WORDS_TRIED = 4

_Words = frozenset[str]


class NearDuplicates:
    """Groups made from a sample of lines with their counts. Any other line can then be looked up."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._seen: Counter[str] = Counter()
        for line, count in counts.items():
            self._seen.update(dict.fromkeys(_content(line), count))
        self._leaders: dict[_Words, str] = {}
        self._having: dict[str, list[_Words]] = defaultdict(list)
        for line in sorted(counts, key=lambda line: -counts[line]):
            if self.leader(line) is None:
                self._leaders[key := self._key(line)] = line
                for word in self._rarest(key):
                    if len(self._having[word]) < _GROUPS_PER_WORD:
                        self._having[word].append(key)

    def leader(self, line: str) -> str | None:
        """The commonest line of its group, if it has one."""
        key = self._key(line)
        near = (other for word in self._rarest(key) for other in self._having.get(word, ()) if _alike(key, other))
        return self._leaders.get(key if key in self._leaders else next(near, key))

    def _key(self, line: str) -> _Words:
        """A word or two that hardly any other line has are a name, filled into a template."""
        words = _content(line)
        names = {word for word in words if self._seen[word] <= 2}
        return words - names if len(names) <= min(2, len(words) / 3) else words

    def _rarest(self, key: _Words) -> list[str]:
        return sorted(key, key=lambda word: (self._seen[word], word))[:_WORDS_TRIED]


def _alike(first: _Words, second: _Words) -> bool:
    return len(first & second) >= _ALIKE * len(first | second) and not any(map(_NEGATION.fullmatch, first ^ second))


def _content(line: str) -> _Words:
    words = frozenset(words_of(line))
    return words - SMALL or words or frozenset([clipped(line, 20)])
