"""Figures as plain values, for JSON."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from dissat.reporting.rates import Cases
from dissat.reporting.study import Study

_LISTED = 3


def plain(figure: Any, study: Study) -> Any:
    """Rows mean nothing outside, so cases become places in the logs, and other rows are left out."""
    if isinstance(figure, Cases):
        return _places(figure, study)
    if is_dataclass(figure):
        figure = {field.name: getattr(figure, field.name) for field in fields(figure)}
    if isinstance(figure, dict):
        return {name: plain(value, study) for name, value in figure.items() if not isinstance(value, np.ndarray)}
    return [plain(value, study) for value in figure] if isinstance(figure, list) else figure


def _places(cases: Cases, study: Study) -> list[dict[str, Any]]:
    rows = study.calls.row[cases.counted] if cases.unit == "call" else cases.counted
    if cases.unit == "conversation":
        rows = rows[np.unique(study.conversation[rows], return_index=True)[1]]
    found = [(study.transcript(row), int(study.turn[row])) for row in rows[:_LISTED]]
    return [{"file": c.file, "line": c.lines[turn], "conversation": c.id, "turn": turn} for c, turn in found]
