"""Every measure for a bundle and its baselines."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dissat import DissatScorer
from dissat_training.evaluation import judges
from dissat_training.evaluation.measures import MEASURED, Figure, Judge, MeasuredSet
from dissat_training.evaluation.statistics import Estimate, bootstrap

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    # By judge.
    figures: dict[str, list[Figure]]
    # Mean difference in p_dissatisfied between the bundle and its checkpoint, if one was given.
    drift: Estimate | None


def evaluate(
    scorer: DissatScorer,
    data: Path,
    corpora: Sequence[str] = tuple(MEASURED),
    baselines: bool = True,
    checkpoint: Path | None = None,
) -> Report:
    """The pretrained baselines and a checkpoint need the `train` extra."""
    panel: dict[str, Judge] = {"dissat": judges.through(scorer)}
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
    for test_set in [MeasuredSet(name, data) for name in corpora]:
        risks = {}
        for name, judge in panel.items():
            _log.info("%s: %s", test_set.name, name)
            risks[name] = judge(test_set.cases)
            figures[name] += test_set.figures(risks[name])
        if checkpoint:
            pairs = zip(risks["dissat"], risks["dissat in fp32"], strict=True)
            differences += [np.abs(np.subtract(int8, fp32)) for int8, fp32 in pairs]
    return Report(figures, bootstrap(differences, np.mean) if checkpoint else None)
