"""Compares a bundle's graphs with torch, through the code that the SDK runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dissat.bundle import GRAPHS, Bundle
from dissat.errors import DissatError
from dissat.runtime import Session
from dissat.scoring.packing import Packer
from dissat.scoring.scorer import packer_for, run_packed
from dissat_training.corpora.records import Case

MEAN_DRIFT = 0.01
LARGEST_DRIFT = 0.1
NEIGHBOUR_DRIFT = 0.003
LEAST_SPREAD = 0.001
FP16_RANGE = 65504 / 2  # Half, as other conversations may reach further.
_NEIGHBOURS = 19
_NEIGHBOUR_CASES = 20


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float
    at_least: bool = False

    @property
    def passed(self) -> bool:
        """Never for NaN."""
        return self.value >= self.limit if self.at_least else self.value <= self.limit


class VerificationError(DissatError, RuntimeError):
    """The exported graphs missed a check. `checks` has all of them."""

    def __init__(self, checks: Sequence[Check]) -> None:
        super().__init__(checks)
        self.checks = checks

    def __str__(self) -> str:
        return "no bundle was written; missed: " + "; ".join(c.name for c in self.checks if not c.passed)


def verify(bundle: Bundle, cases: Sequence[Case], expected: Sequence[Sequence[float]], largest: float) -> list[Check]:
    """`expected` holds torch's risks, and `largest` its largest activation."""
    packer = packer_for(bundle)
    checks = [Check("torch: spread of risk among one context's replies", _spread(expected), LEAST_SPREAD, True)]
    for graph in GRAPHS:
        # Both run on the CPU provider, so that the manifest does not depend on the machine having a GPU.
        session = Session(bundle, graph, "cpu")
        found = [_risks(session, packer, case, [reply.text for reply in case.replies]) for case in cases]
        drift = np.abs(np.concatenate(found) - np.concatenate(expected))
        checks += [
            Check(f"{graph}: mean difference from torch", float(drift.mean()), MEAN_DRIFT),
            Check(f"{graph}: largest difference from torch", float(drift.max()), LARGEST_DRIFT),
            Check(f"{graph}: a reply alone against among others", _crowding(session, packer, cases), NEIGHBOUR_DRIFT),
            Check(f"{graph}: spread of risk among one context's replies", _spread(found), LEAST_SPREAD, True),
        ]
    # The CPU provider computes fp16 graphs in fp32, and so hides overflow.
    return [*checks, Check("cuda: largest activation held in fp16", largest, FP16_RANGE)]


def _risks(session: Session, packer: Packer, case: Case, texts: Sequence[str]) -> list[float]:
    replies = [packer.reply(text).ids for text in texts]
    risks = run_packed(session, [turn.ids for turn in packer.context(case.context)], replies, packer.layout.causal)
    return [risks[reply] for reply in replies]


def _spread(risks: Sequence[Sequence[float]]) -> float:
    return float(np.mean([np.ptp(row) for row in risks]))


def _crowding(session: Session, packer: Packer, cases: Sequence[Case]) -> float:
    others = [case.replies[-1].text for case in cases[-_NEIGHBOURS:]]
    differences = []
    for case in cases[:_NEIGHBOUR_CASES]:
        text = case.replies[0].text
        differences.append(_risks(session, packer, case, [text])[0] - _risks(session, packer, case, [text, *others])[0])
    return float(np.abs(differences).mean())
