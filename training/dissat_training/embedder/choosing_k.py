"""Each type's k, by leave-one-out AUPRC (See & Manning, Table 2)."""

from collections.abc import Sequence

import numpy as np

from dissat.labelling.embedder import Vectors
from dissat.labelling.label_set import ANY, Entry
from dissat.labelling.neighbours import Exact
from dissat_training.statistics import average_precision

# The paper goes up to 30. Finer shares order the turns better.
MOST_K = 64
# On a few hundred utterances a tiny k can win by chance, and then one stray neighbour decides a label.
FEWEST_K = 15


def choose_k(
    entries: Sequence[Entry], vectors: Vectors, asked: Sequence[int], fewest: int
) -> dict[str, tuple[int, float]]:
    """By type, the best k and its AUPRC, when each of the rows `asked` is judged by all the other rows."""
    found, _ = Exact(vectors).search(vectors[list(asked)], MOST_K + 1)
    others = np.array([[r for r in rows if r != own][: len(rows) - 1] for own, rows in zip(asked, found, strict=True)])
    chosen = {}
    for name in (*sorted({name for row in asked for name in entries[row].types}), ANY):
        marks = np.array([entry.counts([name]) for entry in entries])
        areas = [average_precision(marks[list(asked)], votes) for votes in marks[others].cumsum(1).T]
        k = max(range(min(fewest, len(areas)), len(areas) + 1), key=lambda k: areas[k - 1])
        chosen[name] = (k, areas[k - 1])
    return chosen
