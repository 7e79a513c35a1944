"""A `tokenizer.json` that does the SDK's normalising itself.

A tokenizer can only replace a pattern by fixed text, so the SDK's substitutions are written here as deletions between
lookarounds. The patterns keep to what Oniguruma and JavaScript both read.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from itertools import chain
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

from dissat.engine.tokenizer import compiled
from dissat.identities import COMPOUNDS, GROUPS, MORE_GROUPS
from dissat.speech import SSML, THOUGHT


class Hint(Enum):
    """A token that tells the graph of the next one what its id cannot. The model never sees it."""

    NEW_SENTENCE = "\u2400"
    # After a space, as "200" is in "100, 200".
    SPACED = "\u2401"
    CAPITAL = "\u2402"
    # After words such as "this is".
    INTRODUCED = "\u2403"
    # A word for a group of people.
    GROUP = "\u2404"
    # Within such a word of several parts, as "-" and "binary" are in "non-binary".
    JOINED = "\u2405"


def _replace(pattern: str, content: str = "") -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _hint(pattern: str, *hints: Hint) -> dict[str, Any]:
    return _replace(pattern, "".join(f" {hint.value} " for hint in hints))


def _after(phrases: str) -> str:
    """A lookbehind has one length."""
    return "(?i:" + "|".join(rf"(?<=\b{phrase} )" for phrase in phrases.split("|")) + r")(?=\p{L}{2})"


def _within(compound: str) -> Iterator[str]:
    """A pattern for the place before each hyphen, and before each part but the first."""
    for gap in re.finditer("-", compound):
        start, rest = (part.replace("-", "[- ]") for part in (compound[: gap.start()], compound[gap.end() :]))
        yield rf"(?=-{rest}\b)(?<=\b{start})"
        yield rf"(?={rest}\b)(?<=\b{start}[- ])"


_LINE, _END, _BREAK = r"(?<![^\n])", r"[ \t]*(?![^\n])", r"[\s\x1c-\x1f]"
_OPENS, _CLOSES = f"(?<!`)(?i:<{THOUGHT}>)", f"(?<!`)(?i:</{THOUGHT}>)"
# It stops at the next opening tag, or many of those would take a time that grows with their square.
_UNTIL = rf"(?:(?!{_OPENS})[\s\S])*?"
_STRESS, _TARGET = r"\*{1,3}|_{1,3}|~~", r"\]\([^()\s]*\)"

# As `dissat.speech`.
_SPOKEN = [
    _replace(f"(?:{_OPENS}{_UNTIL}){{1,2}}?{_CLOSES}"),
    _replace(rf"\A[\s\S]*{_CLOSES}|\A\s*{_OPENS}[\s\S]*"),
    _replace(rf"</?(?:{SSML})\b[^<>]*>|</?[a-z?][^<>]*>(?=[\s\S]{{0,1000}}?</speak>)", " "),
    _replace(_LINE + r"[-=*_|: ]{3,}(?![^\n])"),
    _replace(_LINE + r"[ \t]*(?:(?:#{1,6}|[-+*>" + "\u2022" + r"])[ \t]+)+"),
    _replace(rf"{_LINE}[ \t]*\|(?=.*\|{_END})"),
    _replace(rf"\|(?=.{{0,1000}}\|{_END})", ","),
    _replace(rf"\|{_END}|!?\[(?=[^\[\]]*{_TARGET})|{_TARGET}"),
    _replace(rf"(?<![\w*])({_STRESS})(?=[^\s*_][^*_~\n]*(?<=\S)\1(?![\p{{L}}\p{{N}}]))"),
    _replace(rf"(?<=[^\s*_~])(?:{_STRESS})(?![\p{{L}}\p{{N}}])|`|\*\*"),
]
# Of JSON: a line break within a string, and the humps in a key or in the name of a tool.
_JSON = [
    _replace(r'\\[nr](?=[^"\n]{0,2000}")', "\n"),
    _replace(r'(?<=[a-z])(?=[A-Z]\w{0,60}(?:":| \{["}\n]))|\\t(?=[^"\n]{0,2000}")', " "),
]
# As `dissat.normalising`, in three parts, since hints need plain quotes and the capitals.
_CHARACTERS = [
    {"type": "NFKC"},
    _replace("[\u200b-\u200d\ufe0e\ufe0f\U0001f3fb-\U0001f3ff" + "".join(hint.value for hint in Hint) + "]"),
    _replace(r"([^\w\x00-\x7f])(?=\1\1)"),
    _replace("\ufffd", " replacement character "),  # BERT's normaliser would drop it before it is spelled out.
    _replace("[\u2018\u2019\u02bc`]", "'"),
    _replace("[\u201c\u201d]", '"'),
    _replace("[\u2013\u2014]", "-"),
    _replace(rf"\A{_BREAK}+|(?<!{_BREAK}){_BREAK}+\z"),
]
_HINTS = [
    {"type": "Prepend", "prepend": " "},  # The Rust library panics on an insertion before the first character.
    _hint(rf"\b(?i:{'|'.join(chain.from_iterable(map(_within, COMPOUNDS)))})", Hint.JOINED),
    _hint(rf"(?=(?i:{GROUPS.pattern}|{MORE_GROUPS}))", Hint.GROUP),
    _hint(_after(r"name is|name's|surname is|mr|mr\.|mrs|mrs\.|ms|ms\.|mx|dr|dr\."), Hint.INTRODUCED, Hint.CAPITAL),
    _hint(_after("i'm|i am|this is|it's|call me|called|named|regards,|colleague|friend"), Hint.INTRODUCED),
    _hint(r"(?<!\S)(?=\p{Lu}'?\p{Lu}?\p{Ll})", Hint.CAPITAL),
    _hint(r"\n|(?<=[.!?]) +(?=\D)", Hint.NEW_SENTENCE),
    _hint(r"(?<=\d[.,]) (?=\d)", Hint.SPACED),
]
_SPACING = [
    _replace("(?<=\\p{L})\u03a3(?!\\p{L})", "\u03c2"),  # Rust lowers a final sigma unlike Python and JavaScript.
    {"type": "Lowercase"},
    _replace(f"{_BREAK}+", " "),
    _replace(r" ?' ?(?=(?:s|t|m|d|re|ve|ll)\b)", "'"),
    _replace(r" (?=n't\b|[.,!?;:])"),
    _replace(r"\A |(?<=[^. ])\.\z"),
    _replace(r"(?<=\S)(?=\p{So})|(?<=\p{So})(?=\S)", " "),
]


def _symbols() -> Iterator[str]:
    every = map(chr, range(sys.maxunicode + 1))
    return (c for c in every if unicodedata.category(c) == "So" and unicodedata.is_normalized("NFKC", c))


class PortableTokenizer:
    """A bundle's tokenizer with its normalising, and with a token for each symbol, which the graph spells out.

    A replacement for each of 6,000 symbols would be as many passes over every text.
    """

    def __init__(self, definition: str, attends: bool) -> None:
        plain, config = compiled(definition), json.loads(definition)
        vocabulary: dict[str, int] = config["model"]["vocab"]
        # For each token of this tokenizer, the tokens that it stands for.
        self.expansions = [[number] for number in range(max(vocabulary.values()) + 1)]
        hints, of_byte = [hint.value for hint in Hint], bytes_to_unicode()
        in_bytes = config["model"]["type"] == "BPE"
        for symbol in chain(hints, _symbols()):
            for space in ("", " ") if in_bytes else ("",):
                piece = "".join(of_byte[byte] for byte in (space + symbol).encode()) if in_bytes else symbol
                if (number := vocabulary.setdefault(piece, len(self.expansions))) == len(self.expansions):
                    self.expansions.append([number])
                if symbol not in hints:
                    self.expansions[number] = [*plain.encode(space + unicodedata.name(symbol).lower()).ids]
        if in_bytes:
            config["model"]["ignore_merges"] = True  # No merge leads to the new tokens.
        steps = [*_SPOKEN, *_JSON, *_CHARACTERS, *_HINTS, *_SPACING] if attends else [*_CHARACTERS, *_SPACING]
        config["normalizer"] = {"type": "Sequence", "normalizers": [*steps, *filter(None, [config["normalizer"]])]}
        self.definition = json.dumps(config, ensure_ascii=False, separators=(",", ":"))
        self.ids = vocabulary
        self._plain = plain

    @cached_property
    def pieces(self) -> list[str]:
        """The text of each token, by its id."""
        named = {number: piece for piece, number in self.ids.items()}
        return [named.get(number, "") for number in range(len(self.expansions))]

    def id_of(self, word: str) -> int:
        """The token that the model reads for a word: the unknown one, if need be."""
        return int(self._plain.encode(word).ids[0])

    def matching(self, *pieces: str) -> list[int]:
        return [self.ids.get(piece, -1) for piece in pieces]
