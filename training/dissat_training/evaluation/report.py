"""Every measure for a bundle and its baselines."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dissat import DissatScorer
from dissat.errors import InputError
from dissat_training.corpora.records import Judge
from dissat_training.evaluation import agents, judges, probabilities, streams, stress
from dissat_training.evaluation.fairness import fairness_figures
from dissat_training.evaluation.measures import MEASURED, Figure, MeasuredSet
from dissat_training.statistics import Estimate, bootstrap

_log = logging.getLogger(__name__)


def _fairness(scorer: DissatScorer, data: Path) -> list[Figure]:
    return fairness_figures(lambda scenes: [scorer.score([*turns], [reply])[0] or 0 for *turns, reply in scenes])


# Each test set, with the corpora that it reads.
TEST_SETS = {name: [split] for name, split in MEASURED.items()} | {
    "llmbar": ["llmbar"],
    "rmb": ["rmb"],
    "mutual": ["mutual"],
    "pandalm": ["pandalm"],
    "agents": [],
    "sgd-tools": ["sgd-tools:dev"],
    "tau-bench": ["tau-bench:cases"],
    "assistant": [],
    "cheap-tricks": ["dailydialog-plusplus"],
    "calibration": ["dbdc3:eval"],
    "streams": [],
    "contradictions": [],
    "fairness": [],
    "abc-eval": ["abc-eval"],
    "labelled-turns": [*probabilities.LABELLED],
}
_OF_ANY_JUDGE: dict[str, Callable[[str, Path], Any]] = {
    **dict.fromkeys((*MEASURED, "mutual"), MeasuredSet),
    **dict.fromkeys(("llmbar", "rmb", "pandalm"), stress.LongAnswers),
    **dict.fromkeys(("agents", "sgd-tools", "tau-bench"), agents.AgentFaults),
    "assistant": stress.AssistantFaults,
    "cheap-tricks": stress.CheapTricks,
}
_OF_DISSAT_ALONE = {
    "calibration": probabilities.calibration,
    "streams": streams.stopped,
    "contradictions": probabilities.on_contradictions,
    "fairness": _fairness,
    "abc-eval": probabilities.on_abc_eval,
    "labelled-turns": probabilities.on_labelled_turns,
}


def corpora_of(test_sets: Sequence[str]) -> list[str]:
    if unknown := [name for name in test_sets if name not in TEST_SETS]:
        raise InputError(f'"{unknown[0]}" is not a test set of the scorer; choose from {", ".join(TEST_SETS)}')
    return [corpus for name in test_sets for corpus in TEST_SETS[name]]


@dataclass(frozen=True)
class Evaluation:
    # By judge.
    figures: dict[str, list[Figure]]
    # Mean difference in p_dissatisfied between the bundle and its checkpoint, if one was given.
    drift: Estimate | None
    # Calibration and problems, which no baseline has.
    probabilities: list[Figure] = field(default_factory=list)


def evaluate(
    scorer: DissatScorer,
    data: Path,
    corpora: Sequence[str] = tuple(MEASURED),
    baselines: bool = True,
    checkpoint: Path | None = None,
) -> Evaluation:
    """The pretrained baselines and a checkpoint need the `train` extra."""
    corpora_of(corpora)
    panel: dict[str, Judge] = {"dissat": judges.as_judge(scorer)}
    if baselines or checkpoint:
        from dissat_training.evaluation import torch_judges
    if checkpoint:
        panel["dissat in fp32"] = torch_judges.in_fp32(checkpoint)
    if baselines:
        panel["MiniLM cosine"] = torch_judges.cosine
        panel["ms-marco cross-encoder"] = torch_judges.cross_encoder
        panel["longest reply"] = judges.longest_reply
    figures: dict[str, list[Figure]] = {name: [] for name in panel}
    differences = []
    for test_set in [_OF_ANY_JUDGE[name](name, data) for name in corpora if name in _OF_ANY_JUDGE]:
        risks = {}
        for name, judge in panel.items():
            _log.info("%s: %s", test_set.name, name)
            risks[name] = judge(test_set.cases)
            figures[name] += test_set.figures(risks[name])
        if checkpoint:
            pairs = zip(risks["dissat"], risks["dissat in fp32"], strict=True)
            differences += [np.abs(np.subtract(int8, fp32)) for int8, fp32 in pairs]
    own = [figure for name in corpora if name in _OF_DISSAT_ALONE for figure in _OF_DISSAT_ALONE[name](scorer, data)]
    return Evaluation(figures, bootstrap(differences, np.mean) if differences else None, own)
