"""Compares a predictor's graphs with torch, through the code that the SDK runs."""

from collections.abc import Sequence

import numpy as np

from dissat.engine.bundle import GRAPHS, Bundle
from dissat.engine.runtime import Session
from dissat.scoring.model import ScorerModel
from dissat_export.checks import Check, fp16_check
from dissat_training.corpora.records import Case

MEAN_DRIFT = 0.01
LARGEST_DRIFT = 0.1
NEIGHBOUR_DRIFT = 0.003
LEAST_SPREAD = 0.001
_NEIGHBOURS = 19
_NEIGHBOUR_CASES = 20


def verify(bundle: Bundle, cases: Sequence[Case], expected: Sequence[Sequence[float]], largest: float) -> list[Check]:
    """`expected` holds torch's risks, and `largest` its largest activation."""
    checks = [Check("torch: spread of risk among one context's replies", _spread(expected), LEAST_SPREAD, True)]
    if not checks[0].passed or not fp16_check(largest).passed:  # The graphs might give no numbers to compare.
        return [*checks, fp16_check(largest)]
    for graph in GRAPHS:
        # Both run on the CPU provider, so that the manifest does not depend on the machine having a GPU.
        model = ScorerModel(bundle, Session(bundle, graph, "cpu"))
        found = [model.risks(case.conversation, [reply.text for reply in case.replies]) for case in cases]
        drift = np.abs(np.concatenate(found) - np.concatenate(expected))
        checks += [
            Check(f"{graph}: mean difference from torch", float(drift.mean()), MEAN_DRIFT, is_drift=True),
            Check(f"{graph}: largest difference from torch", float(drift.max()), LARGEST_DRIFT),
            Check(f"{graph}: a reply alone against among others", _crowding(model, cases), NEIGHBOUR_DRIFT),
            Check(f"{graph}: spread of risk among one context's replies", _spread(found), LEAST_SPREAD, True),
        ]
    return [*checks, fp16_check(largest)]


def _spread(risks: Sequence[Sequence[float]]) -> float:
    return float(np.mean([np.ptp(row) for row in risks]))


def _crowding(model: ScorerModel, cases: Sequence[Case]) -> float:
    others = [case.replies[-1].text for case in cases[-_NEIGHBOURS:]]
    differences = []
    for case in cases[:_NEIGHBOUR_CASES]:
        text = case.replies[0].text
        differences.append(
            model.risks(case.conversation, [text])[0] - model.risks(case.conversation, [text, *others])[0]
        )
    return float(np.abs(differences).mean())
