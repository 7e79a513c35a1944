"""One spelling for each text, in training and at run time.

Corpora differ in letter case and in spaces around punctuation, and that alone tells bots from people.
A model that saw those differences would learn typography.
"""

import re
import unicodedata

_QUOTES = dict(zip("\u2018\u2019\u02bc`\u201c\u201d\u2013\u2014", "''''\"\"--", strict=True))
_SYMBOL = re.compile(r"[^\w\x00-\x7f]")
# Joiners, variation selectors and skin tones decorate an emoji without changing what it says.
_DECORATION = re.compile("[\u200b-\u200d\ufe0e\ufe0f\U0001f3fb-\U0001f3ff]")
_REPEATED_SYMBOL = re.compile(r"([^\w\x00-\x7f])\1{2,}")
_SPLIT_CLITIC = re.compile(r" ?' ?(s|t|m|d|re|ve|ll)\b")
_SPLIT_NEGATION = re.compile(r" n't\b")
_SPACE_BEFORE_MARK = re.compile(r" (?=[.,!?;:])")


def _spell(match: re.Match[str]) -> str:
    """WordPiece gives most emoji one unknown token, so name them instead."""
    character = match.group()
    category = unicodedata.category(character)
    if category == "So":
        return f" {unicodedata.name(character, character)} "
    return "\ufffd" if category == "Cs" else character


def clipped(text: str, reach: int) -> str:
    """Of a long text, `reach` characters from each end. Clipping twice changes nothing."""
    return text if len(text) <= 2 * reach + 1 else f"{text[:reach]} {text[-reach:]}"


def normalise(text: str) -> str:
    """Lower-case, with plain quotes, regular spacing, emoji spelled out and no final full stop.

    >>> normalise("I ' m  FINE .")
    "i'm fine"
    """
    if not text.isascii():
        text = _DECORATION.sub("", unicodedata.normalize("NFKC", text))
        text = _SYMBOL.sub(_spell, _REPEATED_SYMBOL.sub(r"\1\1", text))
    for mark, plain in _QUOTES.items():  # On long text, `str.translate` takes ten times as long.
        if mark in text:
            text = text.replace(mark, plain)
    text = " ".join(text.lower().split())
    if " '" in text or "' " in text:
        text = _SPLIT_CLITIC.sub(r"'\1", text)
    text = _SPACE_BEFORE_MARK.sub("", _SPLIT_NEGATION.sub("n't", text))
    return text[:-1] if len(text) > 1 and text[-1] == "." and text[-2] != "." else text
