"""Compares a predictor's graphs with torch, through the code that the SDK runs."""

from collections.abc import Sequence

import numpy as np

from dissat.engine.bundle import GRAPHS, Bundle
from dissat.engine.packing import Packer, packer_for
from dissat.engine.runtime import Session
from dissat.scoring.runs import risks_of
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
    packer = packer_for(bundle)
    checks = [Check("torch: spread of risk among one context's replies", _spread(expected), LEAST_SPREAD, True)]
    for graph in GRAPHS:
        # Both run on the CPU provider, so that the manifest does not depend on the machine having a GPU.
        session = Session(bundle, graph, "cpu")
        found = [risks_of(session, packer, case.context, [reply.text for reply in case.replies]) for case in cases]
        drift = np.abs(np.concatenate(found) - np.concatenate(expected))
        checks += [
            Check(f"{graph}: mean difference from torch", float(drift.mean()), MEAN_DRIFT, is_drift=True),
            Check(f"{graph}: largest difference from torch", float(drift.max()), LARGEST_DRIFT),
            Check(f"{graph}: a reply alone against among others", _crowding(session, packer, cases), NEIGHBOUR_DRIFT),
            Check(f"{graph}: spread of risk among one context's replies", _spread(found), LEAST_SPREAD, True),
        ]
    return [*checks, fp16_check(largest)]


def _spread(risks: Sequence[Sequence[float]]) -> float:
    return float(np.mean([np.ptp(row) for row in risks]))


def _crowding(session: Session, packer: Packer, cases: Sequence[Case]) -> float:
    others = [case.replies[-1].text for case in cases[-_NEIGHBOURS:]]
    differences = []
    for case in cases[:_NEIGHBOUR_CASES]:
        text = case.replies[0].text
        differences.append(
            risks_of(session, packer, case.context, [text])[0]
            - risks_of(session, packer, case.context, [text, *others])[0]
        )
    return float(np.abs(differences).mean())
