"""The monitor's measures, beside simple baselines."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from dissat import DissatLabeller, Reading, SatisfactionMonitor
from dissat.errors import InputError
from dissat_training.from_logs.comparison import Table
from dissat_training.monitor.labelled import RATED_CORPORA, Labelled, from_corpora
from dissat_training.statistics import auc, best_threshold, bootstrap, f1, macro_f1

_SPLITS = {"dbdc3": "dbdc3:eval", **{name: name for name in (*RATED_CORPORA, "uss")}}


def monitor_splits(names: Sequence[str] | None) -> list[str]:
    if unknown := [name for name in names or () if name not in _SPLITS]:
        raise InputError(f'"{unknown[0]}" is not a test set of the monitor; choose from {", ".join(_SPLITS)}')
    return [_SPLITS[name] for name in names or _SPLITS]


def evaluate_monitor(
    monitor: SatisfactionMonitor,
    labeller: DissatLabeller,
    data: Path,
    splits: Sequence[str],
    thresholds: Mapping[str, float],
) -> Table:
    """`thresholds` are for a low rating in each corpus, as training chose them on its validation part."""
    rows: list[tuple[Any, ...]] = []
    for split in splits:
        tested = [c for c in from_corpora([split], data) if c.part == "test" and (c.votes or c.rating is not None)]
        readings = [_stepped(monitor, conversation) for conversation in tqdm(tested, split, leave=False, mininterval=5)]
        if split == "dbdc3:eval":
            found = _breakdown(tested, readings)
        else:
            complaints = [[x.p_dissatisfied for x in labeller.label_many(_said(c).values())] for c in tested]
            if split == "uss":
                found = _each_turn(tested, readings, complaints)
            else:
                found = _whole(tested, readings, complaints, thresholds.get(split, 0.5))
        rows += [(f"{split}, {measure}", *rest) for measure, *rest in found]
    return Table(("measure (95% interval)", "n", "dissat", "the labeller", "length", "majority class"), rows)


def _said(conversation: Labelled) -> dict[int, str]:
    return {i: turn.text for i, turn in enumerate(conversation.events) if turn.role == "user"}


def _stepped(monitor: SatisfactionMonitor, conversation: Labelled) -> list[Reading]:
    state = monitor.start()
    return [state.update(t.text) if t.role == "user" else state.update(bot=t.text) for t in conversation.events]


def _breakdown(tested: Sequence[Labelled], readings: Sequence[list[Reading]]) -> list[tuple[Any, ...]]:
    """Each reply is judged before the user answers it. A tie of votes goes to the milder class."""
    groups = [
        np.array(
            [
                (np.argmax(v), np.argmax([*found[i].breakdown.values()]), found[i].p_breakdown)
                for i, v in c.votes.items()
            ]
        )
        for c, found in zip(tested, readings, strict=True)
    ]
    truths = np.concatenate(groups)[:, 0].astype(int)
    measures: dict[str, Callable[[NDArray[Any]], float]] = {
        "accuracy": lambda rows: float((rows[:, 0] == rows[:, 1]).mean()),
        "F1 of breakdown": lambda rows: f1(rows[:, 0] == 2, rows[:, 1] == 2),
        "AUC for breakdown": lambda rows: auc(rows[:, 0] == 2, rows[:, 2]),
        "share called a possible breakdown": lambda rows: float((rows[:, 1] == 1).mean()),
    }
    majority = {"accuracy": f"{np.bincount(truths).max() / len(truths):.3f}"}
    return [(name, len(truths), bootstrap(groups, f), "", "", majority.get(name, "")) for name, f in measures.items()]


def _each_turn(
    tested: Sequence[Labelled], readings: Sequence[list[Reading]], complaints: Sequence[list[float]]
) -> list[tuple[Any, ...]]:
    groups = [
        np.array([(c.dissatisfied[i], found[i].p_dissatisfied, p, i) for i, p in zip(_said(c), heard, strict=True)])
        for c, found, heard in zip(tested, readings, complaints, strict=True)
    ]
    areas = (bootstrap([rows[:, [0, j]] for rows in groups], lambda both: auc(*both.T)) for j in (1, 2, 3))
    return [("AUC at each user turn", sum(map(len, groups)), *areas, "0.500")]


def _whole(
    tested: Sequence[Labelled], readings: Sequence[list[Reading]], complaints: Sequence[list[float]], threshold: float
) -> list[tuple[Any, ...]]:
    """Each baseline gets the direction and the threshold that suit this very test best."""
    truths = np.array([conversation.low_rating for conversation in tested], bool)
    ours = np.array([found[-1].p_low_rating for found in readings])
    values, choices = [ours], [ours >= threshold]
    for baseline in (
        np.array([fmean(heard or [0]) for heard in complaints]),
        np.array([len(c.events) for c in tested]),
    ):
        values.append(baseline if auc(truths, baseline) >= 0.5 else -baseline)
        choices.append(values[-1] >= best_threshold(truths, values[-1]))

    def row(name: str, measure: Callable[..., float], columns: list[Any], majority: float) -> tuple[Any, ...]:
        figures = (
            bootstrap(np.array([truths, column]).T[:, None], lambda both: measure(*both.T)) for column in columns
        )
        return name, len(truths), *figures, f"{majority:.3f}"

    always = np.full(len(truths), truths.mean() >= 0.5)
    return [
        row(f"macro-F1 at {threshold:.2f}", macro_f1, choices, macro_f1(truths, always)),
        row("macro-F1 at 0.5", macro_f1, [ours >= 0.5, *choices[1:]], macro_f1(truths, always)),
        row("AUC", auc, values, 0.5),
    ]
