"""What each figure on the page counts, so that the page can open it, and count it again for a part of the logs."""

import base64
import hashlib
import zlib
from typing import Any

import numpy as np

from dissat.reporting.rates import Cases
from dissat.reporting.study import Rows, Study


class PageLinks:
    """The page knows a turn by its row, and a tool call by a number after the last row."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._figures: list[list[Any]] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._sets: dict[bytes, int] = {}
        self._sizes: list[int] = []
        self._packer, self._packed = zlib.compressobj(), bytearray()
        # For each figure, the rows of what it counts.
        self.counted: list[Rows] = []

    def figure(self, cases: Cases, title: str) -> int:
        """The number in its address."""
        is_call, study = cases.unit == "call", self._study
        sets = [self.of(rows + len(study.turn) * is_call) for rows in (cases.counted, cases.among)]
        counts_complaints = not is_call and bool(study.dissatisfied[cases.counted].all())
        if (key := (title, cases.unit, *sets)) not in self._numbers:
            self._numbers[key] = len(self._figures)
            self._figures.append([*key, counts_complaints])
            self.counted.append(study.calls.row[cases.counted] if is_call else cases.counted)
        return self._numbers[key]

    def of(self, rows: Rows) -> int:
        """The number of a set of rows. It is stored as the steps between them, which compress to about a byte each."""
        steps = np.diff(np.sort(rows), prepend=0).astype("<u4").tobytes()
        if (key := hashlib.sha256(steps).digest()) not in self._sets:
            self._sets[key] = len(self._sizes)
            self._sizes.append(len(rows))
            self._packed += self._packer.compress(steps)
        return self._sets[key]

    def data(self) -> dict[str, Any]:
        """No figure can be added after this."""
        starts, calls = self.of(self._study.starts), self.of(self._study.calls.row)
        steps = base64.b64encode(self._packed + self._packer.flush()).decode()
        return {"figures": self._figures, "sizes": self._sizes, "steps": steps, "starts": starts, "calls": calls}
