"""Figures as plain values. All of the logs' text leaves through here or through `excerpts`."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dissat.escaping import well_formed
from dissat.reporting.study import Rows, Study

Mask = Callable[[str], str]

_LONGEST = 2000
_LONGEST_SECRET = 300
_LISTED = 3


def shown(text: str, mask: Mask) -> str:
    """Masked before it is cut, as half an address would pass."""
    text = well_formed(text)
    if len(text) <= 2 * _LONGEST:
        masked = mask(text)
        return masked if len(masked) <= _LONGEST else f"{masked[:_LONGEST]}…"
    return f"{mask(text[: 2 * _LONGEST])[:-_LONGEST_SECRET][:_LONGEST]}…"


def plain(figure: Any, mask: Mask, examples: Callable[[Rows], Any]) -> Any:
    if isinstance(figure, np.ndarray):
        return examples(figure)
    if is_dataclass(figure):
        figure = {field.name: getattr(figure, field.name) for field in fields(figure)}
    if isinstance(figure, dict):
        return {name: plain(value, mask, examples) for name, value in figure.items()}
    if isinstance(figure, list):
        return [plain(value, mask, examples) for value in figure]
    return shown(figure, mask) if isinstance(figure, str) else figure


def places(study: Study, mask: Mask, rows: Rows) -> list[dict[str, Any]]:
    """Where the first few are in the logs."""
    found = [(study.conversations[study.conversation[row]], int(study.turn[row])) for row in rows[:_LISTED]]
    return [
        {"file": shown(c.file, mask), "line": c.lines[turn], "conversation": shown(c.id, mask), "turn": turn}
        for c, turn in found
    ]
