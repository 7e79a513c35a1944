"""Where the sentences of a reply end."""

import re
from collections.abc import Iterator

# A title and a list's number end nothing, and "3." at the end of a chunk may go on as "3.50".
_FULL_STOP = r"(?<!\b[MD]r)(?<!\bMs)(?<!\bSt)(?<!\bMrs)(?<!\be\.g)(?<!\bi\.e)(?<!^\d)(?<!^\d\d)\.(?!(?<=\d\.)\Z)"
_END = re.compile(rf"""(?:{_FULL_STOP}|[!?])["')*]{{0,3}}(?=\s|\Z)|(?<=[^\s:])(?=\n)""", re.MULTILINE)


def sentence_ends(text: str, start: int = 0) -> Iterator[int]:
    """
    >>> list(sentence_ends("Dr. Lee is in. It costs 3."))
    [14]
    """
    return (match.end() for match in _END.finditer(text, start))
