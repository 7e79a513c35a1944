"""Whether the scorer's probabilities mean what they say: calibration, and the AUC of each problem."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat import DissatScorer, RankedReply
from dissat.conversation import Conversation, merged
from dissat.scoring.problems import CONTRADICTS_CONTEXT, PAPER_PROBLEMS
from dissat_training.corpora.cases import scripted_cases
from dissat_training.corpora.catalogue import load_dialogues
from dissat_training.corpora.records import Dialogue, is_held_out
from dissat_training.evaluation.agents import WRITTEN
from dissat_training.evaluation.measures import Figure
from dissat_training.evaluation.stress import HELD_OUT
from dissat_training.predictor import faults
from dissat_training.statistics import auc, bootstrap

LABELLED = ("dstc9", "ji2022", "convai2017", "dbdc3:dev", "ieval")

_LABELS = Path(__file__).parent.parent / "recipes" / "turn_problems.json"
_BINS = 10
# abc-eval's behaviours for each problem. Its "redundant" is both saying again and asking again.
_BEHAVIOURS = {
    ("ignore",): "ignore",
    ("repetitive", "redundant_question"): "redundant",
    ("logical_error",): "commonsense contradiction",
    ("hallucination",): "partner contradiction",
}


def _judged(scorer: DissatScorer, dialogue: Dialogue, turns: Iterable[int]) -> dict[int, RankedReply]:
    spoken = [i for i in turns if dialogue.turns[i].text.strip()]
    contexts = [Conversation(tuple(merged(dialogue.turns[:i]))) for i in spoken]
    ranked = scorer.rank_many(contexts, [[dialogue.turns[i].text] for i in spoken])
    return {i: reply for i, [reply] in zip(spoken, ranked, strict=True)}


def calibration(scorer: DissatScorer, data: Path) -> Iterator[Figure]:
    """The mean gap between `p_dissatisfied` and the share of votes, over ten bins of equal width."""

    def error(rows: NDArray[Any]) -> float:
        bins = np.minimum(rows[:, 0] * _BINS, _BINS - 1).astype(int)
        return float(np.abs(np.bincount(bins, rows[:, 0] - rows[:, 1])).sum() / len(rows))

    for name in ("dbdc3:eval", "dbdc3:revised-eval"):
        groups = [
            np.array([(reply.p_dissatisfied, d.risks[i]) for i, reply in _judged(scorer, d, d.risks).items()])
            for d in load_dialogues(name, data)
        ]
        yield Figure(f"{name}, calibration error", sum(map(len, groups)), bootstrap(groups, error))


def _area(name: str, groups: Iterable[list[tuple[float, float]]]) -> Iterator[Figure]:
    if kept := [np.array(group) for group in groups if group]:
        positives = int(sum(group[:, 0].sum() for group in kept))
        yield Figure(f"{name} ({positives} have it)", sum(map(len, kept)), bootstrap(kept, lambda rows: auc(*rows.T)))


def _problems(scorer: DissatScorer, dialogue: Dialogue, turns: Iterable[int]) -> dict[int, Mapping[str, float]]:
    return {i: reply.problems for i, reply in _judged(scorer, dialogue, turns).items() if reply.problems}


def on_abc_eval(scorer: DissatScorer, data: Path) -> Iterator[Figure]:
    """A turn has a fault where both people marked it, and is clean where neither did."""
    judged = [(d.marks, _problems(scorer, d, d.marks)) for d in load_dialogues("abc-eval", data)]
    for names, behaviour in _BEHAVIOURS.items():
        groups = (
            [
                (marks[i][behaviour], max(p[name] for name in names))
                for i, p in found.items()
                if marks[i][behaviour] in (0, 1)
            ]
            for marks, found in judged
        )
        yield from _area(f"abc-eval, AUC of {' or '.join(names)} for {behaviour}", groups)


def on_contradictions(scorer: DissatScorer, data: Path) -> Iterator[Figure]:
    """The agents' cases: replies that contradict a tool or the system prompt, against the good ones."""
    groups = []
    for case in scripted_cases(WRITTEN):
        replies = [reply for reply in case.replies if reply.kind in ("good", "contradicts_tool", "contradicts_system")]
        ranked = scorer.rank(case.conversation, [reply.text for reply in replies])
        named = ((replies[r.index].quality, (r.problems or {}).get(CONTRADICTS_CONTEXT)) for r in ranked)
        groups.append([(1 - quality, p) for quality, p in named if p is not None])
    yield from _area(f"agents, AUC of {CONTRADICTS_CONTEXT}", groups)


def on_labelled_turns(scorer: DissatScorer, data: Path) -> Iterator[Figure]:
    """Model-labelled turns of real conversations that training held out."""
    codes, judged = json.loads(_LABELS.read_bytes()), []
    for dialogue in (d for name in LABELLED for d in load_dialogues(name, data) if is_held_out(d, HELD_OUT)):
        bot_turns = (i for i, turn in enumerate(dialogue.turns) if turn.role == "bot")
        targets = faults.of_turns(bot_turns, codes.pop(dialogue.key, ""))
        judged.append((targets, _problems(scorer, dialogue, targets)))
    for n, name in enumerate(PAPER_PROBLEMS):
        groups = ([(targets[i][n], p[name]) for i, p in found.items()] for targets, found in judged)
        yield from _area(f"labelled turns, AUC of {name}", groups)
