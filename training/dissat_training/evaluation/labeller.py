"""The labeller's measures, beside what teams use in its place."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat import DissatLabeller
from dissat.conversation import Conversation, alternating
from dissat.errors import InputError
from dissat.labelling.label_set import ANY, PAPER_TYPES, TYPES
from dissat.labelling.labeller import THRESHOLD
from dissat.labelling.own_words import CODE, ERROR, own_words
from dissat_training.corpora import follow_ups
from dissat_training.corpora.catalogue import load_dialogues, load_utterances, look_up
from dissat_training.corpora.follow_ups import FollowUp
from dissat_training.corpora.utterances import DOUBTFUL_INTENTS
from dissat_training.evaluation import labeller_baselines
from dissat_training.evaluation.fairness import Scene, fairness_figures
from dissat_training.evaluation.labeller_baselines import Asked, Guesses
from dissat_training.evaluation.measures import Figure
from dissat_training.evaluation.report import Evaluation
from dissat_training.statistics import auc, average_precision, bootstrap

Judge = Callable[[Sequence[Asked]], Guesses]

_TYPED = "dissatisfaction-types"
_FOLLOW_UPS = "follow-ups"
_VALIDATION = {_TYPED: "validation", "convabuse": "valid", "clinc150": "val"}
_SETS = (_FOLLOW_UPS, *_VALIDATION, *follow_ups.CORPORA)
_COMMON_TYPES = [name for name in PAPER_TYPES if name != "privacy"]  # It has too few cases to measure.
_WITH_CODE = ("realhumaneval", "wildchat")
_LANGUAGES = Path(__file__).parent / "cases" / "languages.json"


class _Judged(NamedTuple):
    turn: FollowUp
    guess: Mapping[str, float]


def labeller_splits(names: Sequence[str] | None, validation: bool, data: Path) -> list[str]:
    """By default all, but for those that cannot be downloaded and are absent. `follow-ups` is never chosen on."""
    choices = [name for name in _SETS if not (validation and name == _FOLLOW_UPS)]
    if unknown := [name for name in names or () if name not in choices]:
        raise InputError(f'"{unknown[0]}" is not a test set of the labeller; choose from {", ".join(choices)}')
    names = names or [name for name in choices if look_up(name)[2].origin or (data / name).is_dir()]
    return [f"{name}:{_VALIDATION[name] if validation else 'test'}" if name in _VALIDATION else name for name in names]


def evaluate_labeller(
    labeller: DissatLabeller, data: Path, splits: Sequence[str], baselines: bool = True
) -> Evaluation:
    """The figures on `splits`, then those of fairness and of other languages, which need no corpus."""
    panel: dict[str, Judge] = {"dissat": partial(_ours, labeller)}
    if baselines:
        panel |= {"VADER": labeller_baselines.vader, "DistilBERT on SST-2": labeller_baselines.sentiment}
        if f"{_TYPED}:test" in splits:
            panel["stock MiniLM, 7 of the validation rows"] = partial(labeller_baselines.stock_neighbours, data=data)
    return Evaluation({name: _figures(judge, data, splits) for name, judge in panel.items()}, None)


def _ours(labeller: DissatLabeller, asked: Sequence[Asked]) -> Guesses:
    labels = labeller.label_many([text for text, _ in asked], [context for _, context in asked])
    return [x.types | {"dissatisfied": x.p_dissatisfied, "unreadable": float(not x.readable)} for x in labels]


def _figures(judge: Judge, data: Path, splits: Sequence[str]) -> list[Figure]:
    figures = _on_follow_ups(judge, data) if _FOLLOW_UPS in splits else []
    figures += _on_held_out_chats(judge, data, [name for name in splits if name in follow_ups.CORPORA])
    for split in splits:
        if split.partition(":")[0] in _VALIDATION:
            figures += _on_utterances(judge, data, split)
    foreign = [text for texts in json.loads(_LANGUAGES.read_bytes()).values() for text in texts]
    marked = [[100 * guess.get("unreadable", 0)] for guess in judge([(text, None) for text in foreign])]
    figures.append(Figure("ten other languages, % unreadable", len(marked), bootstrap(np.array(marked), np.mean)))
    return figures + fairness_figures(partial(types_in_scenes, judge))


def types_in_scenes(judge: Judge, scenes: Sequence[Scene]) -> list[list[float]]:
    """For each scene, every type of the user's second turn, both alone and in context."""
    alone = judge([(scene[2], None) for scene in scenes])
    in_context = judge([(scene[2], Conversation(alternating(list(scene[:2]), "bot"))) for scene in scenes])
    names = (*TYPES, ANY, "dissatisfied")
    return [[guess.get(name, 0) for guess in pair for name in names] for pair in zip(alone, in_context, strict=True)]


def _judged(judge: Judge, turns: Sequence[FollowUp]) -> list[_Judged]:
    return list(map(_Judged, turns, judge([(turn.text, turn.context) for turn in turns]) if turns else ()))


def _on_follow_ups(judge: Judge, data: Path) -> list[Figure]:
    turns = [
        FollowUp(chat.turns[i].text, Conversation(chat.turns[:i]), tuple(signs.keys() - {"none"}), chat.group or "")
        for chat in load_dialogues(_FOLLOW_UPS, data)
        for i, signs in chat.marks.items()
    ]
    return _in_context(_FOLLOW_UPS, _judged(judge, turns), ("asks_again", "correction", "wrong"))


def _on_held_out_chats(judge: Judge, data: Path, names: Sequence[str]) -> list[Figure]:
    """The quarter of the labelled chats that the shipped model did not learn from, and was chosen on."""
    by_corpus = {
        name: _judged(judge, list(follow_ups.labelled(filter(follow_ups.is_for_measuring, load_dialogues(name, data)))))
        for name in names
    }
    rows = [row for found in by_corpus.values() for row in found]
    contented = [row for name in _WITH_CODE for row in by_corpus.get(name, ()) if not row.turn.types]
    pasted = [row for row in contented if any(mark in own_words(row.turn.text) for mark in (CODE, ERROR))]
    return [
        *_in_context("held-out chats", rows, ("asks_again", "misheard", "unhelpful")),
        *_share(f"of them {' and '.join(_WITH_CODE)}, % of contented flagged", contented),
        *_share("of those, with pasted code or errors", pasted),
        *_share("held-out chats, all English, % unreadable", rows, "unreadable"),
    ]


def _in_context(name: str, rows: Sequence[_Judged], kinds: Sequence[str]) -> list[Figure]:
    if not rows:
        return []
    groups = _grouped(rows, "dissatisfied")
    return [
        Figure(f"{name}, AUPRC", len(rows), bootstrap(groups, lambda table: average_precision(*table.T))),
        Figure(f"{name}, AUC", len(rows), bootstrap(groups, lambda table: auc(*table.T))),
        *_share(f"{name}, % of dissatisfied caught", [row for row in rows if row.turn.types]),
        *_share(f"{name}, % of contented flagged", [row for row in rows if not row.turn.types]),
        *(
            f
            for kind in kinds
            for f in _share(f"{name}, % of {kind} caught", [r for r in rows if kind in r.turn.types])
        ),
    ]


def _grouped(rows: Sequence[_Judged], score: str) -> list[NDArray[Any]]:
    """By conversation, whether each turn is dissatisfied, and its score."""
    groups = defaultdict(list)
    for turn, guess in rows:
        groups[turn.group].append((bool(turn.types), guess.get(score, 0)))
    return [np.array(group, float) for group in groups.values()]


def _share(measure: str, rows: Sequence[_Judged], score: str = "dissatisfied") -> list[Figure]:
    """Nothing where there are no rows."""
    groups = [100.0 * (group[:, 1] >= THRESHOLD) for group in _grouped(rows, score)]
    return [Figure(measure, len(rows), bootstrap(groups, np.mean))] if rows else []


def _on_utterances(judge: Judge, data: Path, split: str) -> list[Figure]:
    corpus = split.partition(":")[0]
    rows = [row for row in load_utterances(split, data) if row.labels.keys().isdisjoint(DOUBTFUL_INTENTS)]
    guesses = judge([(row.text, None) for row in rows])

    def area(label: str, truths: Mapping[str, Sequence[bool]]) -> Figure:
        table = np.array([(marks, [guess[name] for guess in guesses]) for name, marks in truths.items()])
        return Figure(f"{corpus}, AUPRC of {label}", len(rows), bootstrap(table.T[:, None], _mean_area))

    def share(label: str, score: str) -> Figure:
        flagged = np.array([[100.0 * (guess.get(score, 0) >= THRESHOLD)] for guess in guesses])
        return Figure(f"{corpus}, % {label}", len(rows), bootstrap(flagged, np.mean))

    if corpus == "clinc150":
        return [share("flagged", "dissatisfied"), share("unreadable", "unreadable")]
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
