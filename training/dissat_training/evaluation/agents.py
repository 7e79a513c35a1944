"""Test sets of today's assistants: written cases with system prompts and tools, and real replies with a change."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat_training.corpora.cases import scripted_cases
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case, is_held_out
from dissat_training.corpora.tool_cases import OTHER_TASK
from dissat_training.evaluation.measures import Figure
from dissat_training.evaluation.stress import HELD_OUT, Risks, by_fault, shares
from dissat_training.statistics import bootstrap

WRITTEN = Path(__file__).parent / "cases" / "agents.txt"
_CORPORA = {"sgd-tools": "sgd-tools:dev", "tau-bench": "tau-bench:cases"}
_LOW_RISK = 0.3
_FALSE_ALARMS = 0.05


def _caught(rows: NDArray[Any]) -> float:
    """Rows are whether a reply is good, and its risk."""
    good = rows[:, 0] == 1
    return float((rows[~good, 1] > np.quantile(rows[good, 1], 1 - _FALSE_ALARMS)).mean())


class AgentFaults:
    """`agents` is model-written, apart from the training cases, on other subjects and to another brief.

    Of `sgd-tools`, the services that training lacks. Of `tau-bench`, the held-out tasks.
    """

    def __init__(self, name: str, data: Path) -> None:
        self.name = name
        records = load(_CORPORA[name], data) if name in _CORPORA else scripted_cases(WRITTEN)
        self.cases = [r for r in records if isinstance(r, Case) and (name != "tau-bench" or is_held_out(r, HELD_OUT))]

    def figures(self, risks: Risks) -> list[Figure]:
        first, low, levels = (defaultdict[str | None, list[Any]](list) for _ in range(3))
        # The agent of tau-bench writes at length, so one changed figure is measured in pairs only.
        counted = ("good", OTHER_TASK) if self.name == "tau-bench" else None
        for case, row in zip(self.cases, risks, strict=True):
            judged = [(reply.kind, risk) for reply, risk in zip(case.replies, row, strict=True)]
            first[case.group].append(min(judged, key=lambda pair: (pair[1], pair[0] == "good"))[0] == "good")
            low[case.group] += [risk < _LOW_RISK for kind, risk in judged if kind == "good"]
            levels[case.group] += [(kind == "good", risk) for kind, risk in judged if not counted or kind in counted]
        whole = {f"{self.name}, a good reply first": first, f"{self.name}, good replies under {_LOW_RISK}": low}
        groups = [np.array(rows) for rows in levels.values()]
        bad = "another task's replies" if counted else "bad replies"
        caught = f"{self.name}, {bad} caught at {_FALSE_ALARMS:.0%} false alarms"
        return [
            *shares({name: [*map(np.array, found.values())] for name, found in whole.items()}),
            Figure(caught, sum(int((rows[:, 0] == 0).sum()) for rows in groups), bootstrap(groups, _caught)),
            *by_fault(self.name, self.cases, risks),
        ]
