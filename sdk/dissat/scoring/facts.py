"""A system prompt or a tool's result as rows, from which those that bear on the turn are kept."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any

from dissat.conversation import ToolUse
from dissat.engine.cache import Cache
from dissat.normalising import clipped
from dissat.scoring.words import denied_words, largest_amount, respellings, words_of
from dissat.speech import spoken

# Of a longer text, this much is read at each end.
REACH = 100_000
_TURN_REACH = 3000
_CALL_REACH = 100
_ROW_CHARACTERS = 360
_FAILED = "failed"
_LARGEST_JSON = 2_000_000
_BYTES_PER_CHARACTER = 32
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) +(?=\D)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_MAY_DENY = re.compile(r"['\u2019]t\b|\b(?:n[oe]|cann?o?t|dont|without|unable|false|avoid|forbidden)", re.IGNORECASE)
_TROUBLE = frozenset(words_of("error failed failure fatal denied declined exception timeout"))
_FAILURE = re.compile(
    r"(?<!\b0 )(?<!\bno )\b(?:errors?|fail(?:ed|ure|ures)?|fatal|denied|declined|rejected|unavailable|invalid|expired"
    r"|refused|forbidden|timeout|timed out|not found|traceback|\w*exception|[a-z]+error)\b(?!:? (?:none|false|0)\b)"
    r"|\b(?:ok|success|succeeded) false|\bexit(?: code)?:? [1-9]|\b(?:status|code|http):? [45]\d\d\b",
    re.IGNORECASE,
)
_EMPTY = re.compile(r"(?:(?:\w+ )*(?:none|0)[,;] ?)*")
# A result says how it went at its start or its end.
_OUTCOME_REACH = 600

_read: "Cache[Facts]" = Cache(12_000_000)


class Facts:
    """Some rows of text, with their words."""

    def __init__(self, rows: list[str]) -> None:
        self.rows = rows
        self.denied = {word for row in rows if _MAY_DENY.search(row) for word in denied_words(row)}
        self.amount = largest_amount(" ".join(rows))
        self.pairs: set[tuple[str, str]] = set()
        places = defaultdict(list)
        for i, row in enumerate(rows):
            words = words_of(row)
            self.pairs.update(pairwise(words))
            for word in {*words, *respellings(row)}:
                places[word].append(i)
        # The rows that have each word.
        self.places: dict[str, list[int]] = dict(places)

    @cached_property
    def outcome(self) -> tuple[bool, bool, bool]:
        """Of a tool's call and its result: whether it tells of a failure, is empty, and lacks a figure of the call."""
        result = clipped(" ".join(self.rows[1:]), _OUTCOME_REACH)
        figures = (rows for word, rows in self.places.items() if word[0].isdigit())
        echoes = any(rows[0] == 0 and len(rows) > 1 for rows in self.places.values())
        return (
            self.rows[0].endswith(_FAILED) or bool(_FAILURE.search(result)),
            len(result) < _ROW_CHARACTERS // 4 and bool(_EMPTY.fullmatch(result)),
            echoes and [0] in figures,
        )

    def bearing(self, query: Mapping[str, float]) -> dict[int, float]:
        """For the rows that have words of `query`: their weights, each shared out among the rows that have it."""
        scores: dict[int, float] = defaultdict(float)
        for word in sorted(query.keys() & self.places.keys()):
            for row in self.places[word]:
                scores[row] += query[word] / len(self.places[word])
        return scores

    def in_order_of_bearing(self, query: Mapping[str, float]) -> list[int]:
        """The first row leads, as it names the call or the assistant. A log's last row says how it ended."""
        scores = self.bearing({**query, **dict.fromkeys(_TROUBLE, 1.0)})
        scores[len(self.rows) - 1] += 0.01
        return [0, *sorted(range(1, len(self.rows)), key=lambda row: -scores.get(row, 0))]


def of_turn(text: str) -> Facts:
    return _cached("turn", clipped(text, _TURN_REACH))


def of_prompt(text: str) -> Facts:
    return _cached("prompt", clipped(text, REACH))


def of_tool(use: ToolUse) -> Facts:
    name, given = _HUMP.sub(" ", use.name), " ".join(_rows_of(clipped(use.arguments, REACH)))
    call = f"{clipped(f'{name} {given}', _CALL_REACH)}: {_FAILED if use.failed else ''}"
    return _cached("tool", clipped(use.result or "", _LARGEST_JSON // 2), call)


def _cached(kind: str, text: str, *heading: str) -> Facts:
    if (facts := _read.get(key := (kind, text, *heading))) is None:
        rows = [text] if kind == "turn" else _within_reach(_rows_of(text))
        facts = Facts([*heading, *rows] if heading or rows else [""])
        _read.put(key, facts, 1000 + len(text) + _BYTES_PER_CHARACTER * sum(map(len, rows)))
    return facts


def _within_reach(rows: list[str]) -> list[str]:
    half = len(rows) * REACH // max(1, sum(map(len, rows)))
    return rows if 2 * half >= len(rows) else [*rows[:half], *rows[len(rows) - half :]]


def _rows_of(text: str) -> list[str]:
    if text.lstrip().startswith(("{", "[")):
        try:
            return [f"{row};" for row in _records(json.loads(text), "")]
        except (ValueError, RecursionError):
            pass  # It only began like JSON.
    return list(_sentences(spoken(clipped(text, REACH))))


def _sentences(text: str) -> Iterator[str]:
    for sentence in filter(None, map(str.strip, _SENTENCE_END.split(text))):
        for start in range(0, len(sentence), _ROW_CHARACTERS):
            # The tokenizer drops a final full stop, and rows need something between them.
            yield sentence[start : start + _ROW_CHARACTERS].rstrip(".") + ";"


def _records(value: Any, key: str) -> Iterator[str]:
    """JSON as words, a row for each record. Its quotes and brackets would be two tokens in three."""
    if isinstance(value, str) and len(value) > _ROW_CHARACTERS:
        yield from (row.rstrip(";") for row in _rows_of(value))
    elif not isinstance(value, dict | list) or not value:
        said = "none" if value in (None, "", [], {}) else str(value).replace("_", " ")
        yield f"{key} {said}".strip()
    else:
        items = value.items() if isinstance(value, dict) else (("", item) for item in value)
        row, joint = key, " "
        for name, item in items:
            parts = list(_records(item, _HUMP.sub(" ", name)))
            if len(parts) > 1 or (isinstance(value, list) and isinstance(item, dict | list)):
                yield from (f"{key} {part}".strip() if i == 0 else part for i, part in enumerate(parts))
            elif parts:
                if len(row) + len(parts[0]) > _ROW_CHARACTERS and joint != " ":
                    yield row.strip()
                    row, joint = key, " "
                row, joint = f"{row}{joint}{parts[0]}", ", "
        if joint != " ":
            yield row.strip()
