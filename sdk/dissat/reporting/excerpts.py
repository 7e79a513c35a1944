"""The conversations that go into the page: some behind every figure, within a budget of bytes."""

import json
from typing import Any

import numpy as np

from dissat.reporting.plain import Mask, shown
from dissat.reporting.study import DISSATISFIED, Rows, Study
from dissat.scoring.problems import PROBLEMS

_BUDGET = 5_000_000
_MOST_PER_FIGURE = 200
# Of a longer conversation, an excerpt holds this many turns around the one that counts.
_TURNS = 40


def as_script(value: Any) -> str:
    """JSON that cannot close the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


class Excerpts:
    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._figures: list[tuple[Study, Rows]] = []

    def link(self, study: Study, rows: Rows) -> int | None:
        """The number by which the page finds these turns."""
        if not len(rows):
            return None
        self._figures.append((study, rows))
        return len(self._figures) - 1

    def data(self) -> dict[str, Any]:
        """Each figure gets its first example before any gets its second. The rarest figures go first."""
        rng = np.random.default_rng(0)
        samples = [rng.permutation(rows)[:_MOST_PER_FIGURE].tolist() for _, rows in self._figures]
        figures: list[dict[str, Any]] = [{"total": len(rows), "turns": []} for _, rows in self._figures]
        excerpts: list[dict[str, Any]] = []
        number: dict[tuple[int, int, int], int] = {}
        room = _BUDGET
        for rank in range(_MOST_PER_FIGURE):
            for i in sorted(range(len(samples)), key=lambda i: len(samples[i])) if room > 0 else ():
                if rank >= len(samples[i]) or room <= 0:
                    continue
                study, row = self._figures[i][0], samples[i][rank]
                n, turn = int(study.conversation[row]), int(study.turn[row])
                last_start = max(0, len(study.conversations[n].turns) - _TURNS)
                start = min(last_start, max(0, (turn - _TURNS // 4) // (_TURNS // 2) * (_TURNS // 2)))
                if (key := (id(study), n, start)) not in number:
                    number[key] = len(excerpts)
                    excerpts.append(self._excerpt(study, row - turn, start))
                    room -= len(as_script(excerpts[-1]))
                figures[i]["turns"].append([number[key], turn])
                room -= 12
        return {"figures": figures, "excerpts": excerpts}

    def _excerpt(self, study: Study, first_row: int, start: int) -> dict[str, Any]:
        conversation = study.conversations[study.conversation[first_row]]
        turns = []
        for row, turn in enumerate(conversation.turns[start : start + _TURNS], first_row + start):
            types = [name for name, has in study.types.items() if has[row]]
            labels = types[1:] if DISSATISFIED in types and len(types) > 1 else types
            labels += [name for name in PROBLEMS if study.problems[name][row]]
            turns.append([turn.role, shown(turn.text, self._mask), labels, bool(study.dissatisfied[row])])
        title = f"{conversation.id} ({conversation.file}, line {conversation.lines[start]})"
        return {"title": shown(title, self._mask), "start": start, "of": len(conversation.turns), "turns": turns}
