"""Each type's k, by leave-one-out AUPRC (See & Manning, Table 2)."""

from collections.abc import Sequence

import numpy as np

from dissat.labelling.embedder import Vectors
from dissat.labelling.label_set import ANY, Entry
from dissat.labelling.neighbours import Exact
from dissat_training.statistics import average_precision

# The paper goes up to 30. Finer shares order the turns better.
MOST_K = 64


def choose_k(entries: Sequence[Entry], vectors: Vectors, asked: Sequence[int]) -> dict[str, tuple[int, float]]:
    """By type, the best k and its AUPRC, when each of the rows `asked` is judged by all the other rows."""
    found, _ = Exact(vectors).search(vectors[list(asked)], MOST_K + 1)
    others = np.array([[r for r in rows if r != own][: len(rows) - 1] for own, rows in zip(asked, found, strict=True)])
    chosen = {}
    for name in (*sorted({name for row in asked for name in entries[row].types}), ANY):
        marks = np.array([entry.counts([name]) for entry in entries])
        areas = [average_precision(marks[list(asked)], votes) for votes in marks[others].cumsum(1).T]
        chosen[name] = (1 + int(np.argmax(areas)), max(areas))
    return chosen
