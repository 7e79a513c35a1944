"""The conversations that go into the page: some behind every figure, within a budget of bytes."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from dissat.conversation import Turn
from dissat.reporting.plain import Mask, shown
from dissat.reporting.study import DISSATISFIED, Rows, Study
from dissat.scoring.problems import PAPER_PROBLEMS

_BUDGET = 5_000_000
_MOST_PER_FIGURE = 200
# Of a longer conversation, an excerpt holds this many turns around the one that counts.
_TURNS = 40
# If those are longer than this, it holds only four: there must be room for an example of each figure.
_CHARACTERS = 6000
# The worst conversations are few, and are there to be read.
_CHARACTERS_OF_THE_WORST = 40_000


def as_script(value: Any) -> str:
    """JSON that cannot close the element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _span(turns: Sequence[Turn], turn: int, characters: int) -> tuple[int, int]:
    """Neighbouring turns mostly get the same span, so that it is kept once."""
    start = min(max(0, len(turns) - _TURNS), max(0, (turn - _TURNS // 4) // (_TURNS // 2) * (_TURNS // 2)))
    if sum(len(said.text) for said in turns[start : start + _TURNS]) > characters:
        return max(0, turn - 2), turn + 2
    return start, start + _TURNS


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

    def data(self, worst: Sequence[int], leading: Sequence[int]) -> dict[str, Any]:
        """Each figure gets its first example before any gets its second, beginning with `worst` and `leading`."""
        rng = np.random.default_rng(0)
        samples = [rng.permutation(rows)[:_MOST_PER_FIGURE].tolist() for _, rows in self._figures]
        order = list(dict.fromkeys([*worst, *leading, *range(len(samples))]))
        figures: list[dict[str, Any]] = [{"total": len(rows), "turns": []} for _, rows in self._figures]
        excerpts: list[dict[str, Any]] = []
        number: dict[tuple[int, ...], int] = {}
        room = _BUDGET
        for i, row in ((i, samples[i][n]) for n in range(_MOST_PER_FIGURE) for i in order if n < len(samples[i])):
            study = self._figures[i][0]
            n, turn = int(study.conversation[row]), int(study.turn[row])
            start, end = _span(
                study.conversations[n].turns, turn, _CHARACTERS_OF_THE_WORST if i in worst else _CHARACTERS
            )
            if (key := (id(study), n, start, end)) not in number and room > 0:
                number[key] = len(excerpts)
                excerpts.append(self._excerpt(study, row - turn, start, end))
                room -= len(as_script(excerpts[-1]))
            if key in number:
                figures[i]["turns"].append([number[key], turn])
        return {"figures": figures, "excerpts": excerpts}

    def _excerpt(self, study: Study, first_row: int, start: int, end: int) -> dict[str, Any]:
        conversation = study.conversations[study.conversation[first_row]]
        turns = []
        for row, turn in enumerate(conversation.turns[start:end], first_row + start):
            types = [name for name, has in study.types.items() if has[row]]
            labels = types[1:] if DISSATISFIED in types and len(types) > 1 else types
            labels += [name for name in PAPER_PROBLEMS if study.problems[name][row]]
            turns.append([turn.role, shown(turn.text, self._mask), labels, bool(study.dissatisfied[row])])
        title = f"{conversation.id} ({conversation.file}, line {conversation.lines[start]})"
        return {"title": shown(title, self._mask), "start": start, "of": len(conversation.turns), "turns": turns}
