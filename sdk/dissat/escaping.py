"""Keeps users' text as text, wherever it is written."""

import re

_SURROGATE = re.compile("[\ud800-\udfff]")
# What drives a terminal, or turns a line round. Tabs and line ends do neither.
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)")


def well_formed(text: str) -> str:
    """With U+FFFD for each half of an emoji, which JSON can bring in but UTF-8 cannot write."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """With U+FFFD for each control character too."""
    return _CONTROL.sub("\ufffd", text)
