"""How many replies a watch would stop before their end."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dissat import DissatScorer
from dissat_training.corpora.cases import scripted_cases
from dissat_training.evaluation.agents import WRITTEN
from dissat_training.evaluation.measures import Figure
from dissat_training.evaluation.stress import shares

_LEVELS = (0.5, 0.6, 0.8)
_CHUNK = 4


def stopped(scorer: DissatScorer, data: Path) -> Iterator[Figure]:
    """On the written agents' cases: the share of replies whose risk passes a level at any sentence."""
    found = defaultdict(list)
    for case in scripted_cases(WRITTEN):
        peaks = defaultdict(list)
        for reply in case.replies:
            watch = scorer.watch(case.conversation)
            fed = (watch.feed(reply.text[i : i + _CHUNK]) for i in range(0, len(reply.text), _CHUNK))
            peaks["good" if reply.kind == "good" else "bad"].append(
                max((r.p_dissatisfied or 0 for r in fed if r), default=0)
            )
        for kind, risks in peaks.items():
            for level in _LEVELS:
                found[f"streams, {kind} replies stopped at {level}"].append(np.array(risks) > level)
    yield from shares(found)
