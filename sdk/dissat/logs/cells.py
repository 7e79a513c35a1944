"""JSON in a table's cell, or in a string of a trace."""

import ast
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dissat.errors import InputError, LimitError
from dissat.reading.objects import first, keyed
from dissat.reading.records import parse

_OPENS_DATA = re.compile(r"""\s*(?:\[\s*){0,2}(?:\{\s*["']|(?<=\[)["'])""")
_HOLDS_MESSAGES = re.compile(r"""["'](?:role|messages|choices)\\?["']\s*:""")
_EVENTS = re.compile(r"(?:event: .*\n)?data: ?\{")
_FIRST_CHUNKS = ("chat.completion.chunk", "message_start", "response.created")
_LONGEST_REPR = 1 << 20


def unquoted(cell: Any) -> Any:
    """The text that a cell spells as a JSON string."""
    if isinstance(cell, str) and cell.startswith('"'):
        with suppress(InputError):
            return parse(cell)
    return cell


def chunks_in(response: Any) -> list[Any]:
    """Of a reply that was logged as it streamed: as server-sent events, or as the list of their data."""
    if isinstance(response, str) and _EVENTS.match(response):
        return [parse(data) for data in re.findall(r"^data: ?(\{.*)", response, re.MULTILINE)]
    opening = response[0] if isinstance(response, list) and response else None
    return response if first(keyed(opening), ("object", "type")) in _FIRST_CHUNKS else []


def decoded(cell: Any) -> Any:
    """The list or object that a text spells, as JSON or as pandas prints it. Anything else comes back as it is."""
    if not isinstance(cell, str):
        return cell
    if cell.startswith(('"{\\"', '"[{\\"')):  # Encoded twice.
        cell = unquoted(cell)
    if not _OPENS_DATA.match(cell):
        return cell
    try:
        return parse(cell)
    except LimitError:
        raise
    except InputError as error:
        if len(cell) < _LONGEST_REPR:
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if isinstance(value := ast.literal_eval(cell.strip()), list | Mapping):
                    return value
        if _HOLDS_MESSAGES.search(cell):
            raise InputError(f"a cell holds messages that are cut short or damaged: {error}") from None
        return cell
