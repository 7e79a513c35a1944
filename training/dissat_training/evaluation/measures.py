"""The quality measures, for any judge of replies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dissat.conversation import merged
from dissat.errors import InputError
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case, Dialogue, RatedReply
from dissat_training.statistics import Estimate, bootstrap, pair_outcomes, spearman

MEASURED = {
    "grade": "grade",
    "dailydialog-plusplus": "dailydialog-plusplus",
    "conture": "conture",
    "dbdc3": "dbdc3:eval",
}


@dataclass(frozen=True)
class Figure:
    measure: str
    # Pairs or turns.
    count: int
    estimate: Estimate


class MeasuredSet:
    """A measured corpus as cases, grouped by conversation."""

    def __init__(self, name: str, data: Path) -> None:
        self.name = name
        records = load(MEASURED.get(name, name), data)
        self._rates_turns = any(isinstance(record, Dialogue) for record in records)
        groups = (
            _rated_turns(r) if isinstance(r, Dialogue) else [r] for r in records if isinstance(r, Dialogue | Case)
        )
        self._groups = [group for group in groups if group]
        self.cases = [case for group in self._groups for case in group]
        if not self.cases:
            raise InputError(f"{data / name} holds no rated replies")

    def figures(self, risks: Sequence[Sequence[float]]) -> list[Figure]:
        """`risks` is a judge's answer for `cases`."""
        if self._rates_turns:
            return [self._correlation(iter(risks))]
        if self.name in ("grade", "mutual"):
            return [self._pairs("pair accuracy", risks, ("",))]
        return [self._pairs(f"good over {kind}", risks, ("good", kind)) for kind in ("random", "deceptive")]

    def _correlation(self, risks: Iterator[Sequence[float]]) -> Figure:
        rows = [np.array([(-next(risks)[0], case.replies[0].quality) for case in group]) for group in self._groups]
        return Figure(f"{self.name}, Spearman", len(self.cases), bootstrap(rows, lambda both: spearman(*both.T)))

    def _pairs(self, label: str, risks: Sequence[Sequence[float]], kinds: tuple[str, ...]) -> Figure:
        outcomes = []
        for case, row in zip(self.cases, risks, strict=True):
            kept = [i for i, reply in enumerate(case.replies) if reply.kind in kinds]
            if len(found := pair_outcomes([case.replies[i].quality for i in kept], [row[i] for i in kept])):
                outcomes.append(found)
        return Figure(f"{self.name}, {label}", sum(map(len, outcomes)), bootstrap(outcomes, np.mean))


def _rated_turns(dialogue: Dialogue) -> list[Case]:
    return [
        Case(tuple(merged(dialogue.turns[:i])), (RatedReply(dialogue.turns[i].text, -risk),))
        for i, risk in dialogue.risks.items()
    ]
