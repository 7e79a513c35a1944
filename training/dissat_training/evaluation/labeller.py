"""The labeller's measures, beside an untrained baseline."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat import DissatLabeller
from dissat.errors import InputError
from dissat.labelling.label_set import ANY, PAPER_TYPES
from dissat.labelling.labeller import THRESHOLD
from dissat.labelling.neighbours import Exact
from dissat_training.corpora.catalogue import load_utterances
from dissat_training.corpora.records import Utterance
from dissat_training.corpora.utterances import DOUBTFUL_INTENTS
from dissat_training.evaluation.measures import Figure
from dissat_training.evaluation.report import Evaluation
from dissat_training.statistics import average_precision, bootstrap

# For each text, a probability for each type, "any" and "dissatisfied".
Guesses = Sequence[Mapping[str, float]]

_TYPED = "dissatisfaction-types"
_VALIDATION = {_TYPED: "validation", "convabuse": "valid", "clinc150": "val"}
_COMMON_TYPES = [name for name in PAPER_TYPES if name != "privacy"]  # It has too few cases to measure.
_BASELINE_K = 7


def labeller_splits(names: Sequence[str] | None, validation: bool, data: Path) -> list[str]:
    """By default all, but for the unpublished one where it is absent."""
    if unknown := [name for name in names or () if name not in _VALIDATION]:
        raise InputError(f'"{unknown[0]}" is not a test set of the labeller; choose from {", ".join(_VALIDATION)}')
    names = names or [name for name in _VALIDATION if name != _TYPED or (data / name).is_dir()]
    return [f"{name}:{_VALIDATION[name] if validation else 'test'}" for name in names]


def evaluate_labeller(
    labeller: DissatLabeller, data: Path, splits: Sequence[str], baselines: bool = True
) -> Evaluation:
    def ours(texts: Sequence[str]) -> Guesses:
        return [label.types | {"dissatisfied": label.p_dissatisfied} for label in labeller.label_many(texts)]

    panel: dict[str, Callable[[Sequence[str]], Guesses]] = {"dissat": ours}
    if baselines and (data / _TYPED).is_dir() and all(split.endswith(":test") for split in splits):
        panel["stock MiniLM, 7 of the validation rows"] = lambda texts: _baseline(texts, data)
    figures: dict[str, list[Figure]] = {name: [] for name in panel}
    for split in splits:
        rows = [row for row in load_utterances(split, data) if row.labels.keys().isdisjoint(DOUBTFUL_INTENTS)]
        for name, judge in panel.items():
            figures[name] += _figures(split.partition(":")[0], rows, judge([row.text for row in rows]))
    return Evaluation(figures, None)


def _figures(corpus: str, rows: Sequence[Utterance], guesses: Guesses) -> list[Figure]:
    def area(label: str, truths: Mapping[str, Sequence[bool]]) -> Figure:
        table = np.array([(marks, [guess[name] for guess in guesses]) for name, marks in truths.items()])
        return Figure(f"{corpus}, AUPRC of {label}", len(rows), bootstrap(table.T[:, None], _mean_area))

    if corpus == "clinc150":
        flagged = np.array([[100.0 * (guess["dissatisfied"] >= THRESHOLD)] for guess in guesses])
        return [Figure(f"{corpus}, % flagged", len(rows), bootstrap(flagged, np.mean))]
    if corpus == "convabuse":
        return [area("offensive", {"offensive": [row.labels["abusive"] > 0.5 for row in rows]})]
    marks = {name: [name in row.labels for row in rows] for name in _COMMON_TYPES}
    return [
        area(ANY, {ANY: [bool(row.labels) for row in rows]}),
        area("seven types, mean", marks),
        *(area(name, {name: marks[name]}) for name in marks),
    ]


def _mean_area(rows: NDArray[Any]) -> float:
    return float(np.mean([average_precision(truths, scores) for truths, scores in rows.T]))


def _baseline(texts: Sequence[str], data: Path) -> Guesses:
    from dissat_training.evaluation.torch_judges import stock_vectors

    known = load_utterances(f"{_TYPED}:validation", data)
    vectors = stock_vectors([*texts, *(row.text for row in known)])
    search = Exact(np.array([vectors[row.text].numpy() for row in known]))
    nearest, _ = search.search(np.array([vectors[text].numpy() for text in texts]), _BASELINE_K)
    names = (*PAPER_TYPES, ANY, "dissatisfied")
    marks = [[*(t in r.labels for t in PAPER_TYPES), bool(r.labels), bool(r.labels.keys() - {"stop"})] for r in known]
    return [dict(zip(names, shares, strict=True)) for shares in np.array(marks)[nearest].mean(1).tolist()]
