"""The monitor's measures, beside simple baselines."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from dissat import DissatLabeller, Reading, SatisfactionMonitor
from dissat.batches import batched
from dissat.conversation import Conversation, Turn
from dissat.errors import InputError
from dissat.labelling.turns import label_turns
from dissat_training.from_logs.comparison import Table
from dissat_training.monitor.labelled import RATED_CORPORA, Labelled, from_corpora
from dissat_training.statistics import auc, best_threshold, bootstrap, f1, macro_f1

_SPLITS = {"dbdc3": "dbdc3:eval", **{name: name for name in (*RATED_CORPORA, "uss", "follow-ups")}}
_BATCH = 100


def monitor_splits(names: Sequence[str] | None, data: Path) -> list[str]:
    """By default all, but `follow-ups`, which cannot be downloaded, only if it is there."""
    if unknown := [name for name in names or () if name not in _SPLITS]:
        raise InputError(f'"{unknown[0]}" is not a test set of the monitor; choose from {", ".join(_SPLITS)}')
    there = [name for name in _SPLITS if name != "follow-ups" or (data / name).is_dir()]
    return [_SPLITS[name] for name in names or there]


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
        tested = [c for c in from_corpora([split], data) if c.part == "test" and _is_judged(c)]
        conversations = [Conversation(tuple(Turn(turn.role, turn.text) for turn in c.events)) for c in tested]
        batches = tqdm(list(batched(conversations, _BATCH)), split, leave=False, mininterval=5)
        readings = [list(assessment.turns) for batch in batches for assessment in monitor.assess_many(batch)]
        if split == "dbdc3:eval":
            found = _breakdown(tested, readings)
        else:
            complaints = [{i: x.p_dissatisfied for _, i, x in label_turns(labeller, [c])} for c in conversations]
            if split == "uss":
                found = _judged_turns("AUC at each user turn", tested, readings, complaints)
            elif split == "follow-ups":
                found = _judged_turns("AUC at the last turn", tested, readings, complaints) + _alarms(tested, readings)
            else:
                found = _whole(tested, readings, complaints, thresholds.get(split, 0.5))
        rows += [(f"{split}, {measure}", *rest) for measure, *rest in found]
    return Table(("measure (95% interval)", "n", "dissat", "the labeller", "length", "majority class"), rows)


def _is_judged(conversation: Labelled) -> bool:
    return bool(conversation.votes or conversation.dissatisfied) or conversation.rating is not None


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


def _judged_turns(
    name: str, tested: Sequence[Labelled], readings: Sequence[list[Reading]], complaints: Sequence[Mapping[int, float]]
) -> list[tuple[Any, ...]]:
    groups = [
        np.array([(truth, found[i].p_dissatisfied, heard[i], i) for i, truth in c.dissatisfied.items()])
        for c, found, heard in zip(tested, readings, complaints, strict=True)
    ]
    areas = (bootstrap([rows[:, [0, j]] for rows in groups], lambda both: auc(*both.T)) for j in (1, 2, 3))
    return [(name, sum(map(len, groups)), *areas, "0.500")]


def _alarms(tested: Sequence[Labelled], readings: Sequence[list[Reading]]) -> list[tuple[Any, ...]]:
    pairs = [
        (truth, found[i].needs_attention)
        for c, found in zip(tested, readings, strict=True)
        for i, truth in c.dissatisfied.items()
    ]
    rows = []
    for name, kind in (("dissatisfied", 1), ("contented", 0)):
        alarms = np.array([[alarm] for truth, alarm in pairs if truth == kind], float)
        rows.append((f"alarm on at {name} turns", len(alarms), bootstrap(alarms, np.mean), "", "", ""))
    return rows


def _whole(
    tested: Sequence[Labelled],
    readings: Sequence[list[Reading]],
    complaints: Sequence[Mapping[int, float]],
    threshold: float,
) -> list[tuple[Any, ...]]:
    """Each baseline gets the direction and the threshold that suit this very test best."""
    truths = np.array([conversation.low_rating for conversation in tested], bool)
    ours = np.array([found[-1].p_low_rating for found in readings])
    values, choices = [ours], [ours >= threshold]
    for baseline in (
        np.array([fmean(heard.values() or [0]) for heard in complaints]),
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
