"""Patterns that are quick to rule out: a search for a plain string takes far less time than a pattern's."""

import re
from functools import cache

# There are few, and most are never needed.
_compiled = cache(re.compile)


class Phrases:
    """Each is given as a pattern, then plain strings parted by "|", then a pattern.

    A match has the three in a row, so a text without any of the plain strings needs no further search.

    >>> phrases = Phrases((r"\\byou (?:are|were) ", "wrong|mistaken", r"\\b"))
    >>> phrases.found_in("no, you are mistaken"), phrases.found_in("what is wrong?")
    (True, False)
    """

    def __init__(self, *phrases: tuple[str, str, str]) -> None:
        self.patterns = [
            (plain, f"(?:{before}){re.escape(plain)}(?:{after})")
            for before, choices, after in phrases
            for plain in choices.split("|")
        ]

    def found_in(self, text: str) -> bool:
        for plain, pattern in self.patterns:  # noqa: SIM110  (`any` takes twice as long)
            if plain in text and _compiled(pattern).search(text):
                return True
        return False
