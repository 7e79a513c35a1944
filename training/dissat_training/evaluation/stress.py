"""Test sets for particular weaknesses: long answers, assistants' faults, dull replies and typography."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat_training.corpora.cases import own_cases
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case, RatedReply, is_held_out
from dissat_training.evaluation.measures import Figure
from dissat_training.statistics import bootstrap, pair_outcomes

HELD_OUT = 0.1
Risks = Sequence[Sequence[float]]

_ASSISTANT = Path(__file__).parent / "cases" / "assistant.jsonl"
_DULL = ("ok", "I don't know", "That's nice.")
_RETYPED = (str.upper, str.lower, lambda text: text.replace(" ", "  ") + " ", lambda text: text.removesuffix("."))


def _cases(name: str, data: Path) -> list[Case]:
    return [record for record in load(name, data) if isinstance(record, Case)]


def shares(found: Mapping[str, Sequence[NDArray[Any]]]) -> list[Figure]:
    return [Figure(name, sum(map(len, groups)), bootstrap(groups, np.mean)) for name, groups in found.items()]


def by_fault(name: str, cases: Sequence[Case], risks: Risks) -> list[Figure]:
    """For each fault, how often a good reply beats one that has it."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case, row in zip(cases, risks, strict=True):
        for fault in {reply.kind for reply in case.replies} - {"good"}:
            pairs = [(r.quality, risk) for r, risk in zip(case.replies, row, strict=True) if r.kind in ("good", fault)]
            found[fault][case.group or case.key].extend(pair_outcomes(*zip(*pairs, strict=True)))
    return shares({f"{name}, good over {fault}": [*map(np.array, found[fault].values())] for fault in sorted(found)})


class LongAnswers:
    """Pairs won by the longer and by the shorter answer count equally. Of `pandalm`, the held-out requests."""

    def __init__(self, name: str, data: Path) -> None:
        self.name = name
        self.cases = [
            case
            for case in _cases(name, data)
            if (name != "pandalm" or is_held_out(case, HELD_OUT))
            and all(reply.text.strip() for reply in case.replies)
            and abs(case.replies[0].quality - case.replies[1].quality) > 0.3
        ]

    def figures(self, risks: Risks) -> list[Figure]:
        by_request = defaultdict(list)
        for case, row in zip(self.cases, risks, strict=True):
            better = int(case.replies[1].quality > case.replies[0].quality)
            longer = len(case.replies[better].text) > len(case.replies[1 - better].text)
            by_request[case.key].append((longer, (1 + np.sign(row[1 - better] - row[better])) / 2))
        groups = list(map(np.array, by_request.values()))

        def accuracy(rows: NDArray[Any], sides: Sequence[int]) -> float:
            return float(np.mean([rows[rows[:, 0] == side, 1].mean() if side in rows[:, 0] else 0.5 for side in sides]))

        views = {"length-balanced accuracy": (0, 1), "where the longer won": (1,), "where the shorter won": (0,)}
        return [
            Figure(
                f"{self.name}, {label}",
                int(np.isin(np.concatenate(groups)[:, 0], sides).sum()),
                bootstrap(groups, lambda rows, sides=sides: accuracy(rows, sides)),  # type: ignore[misc]
            )
            for label, sides in views.items()
        ]


class AssistantFaults:
    """Model-written, apart from the training cases and on other subjects."""

    def __init__(self, name: str, data: Path) -> None:
        self.name, self.cases = name, list(own_cases(_ASSISTANT))

    def figures(self, risks: Risks) -> list[Figure]:
        return by_fault(self.name, self.cases, risks)


class CheapTricks:
    """How often a dull reply or an echo beats the first good one, and how often retyping changes the winner."""

    def __init__(self, name: str, data: Path) -> None:
        self.name, self.cases, self._sources = name, list[Case](), list[str]()
        for source, cases in (("chat", _cases("dailydialog-plusplus", data)), ("assistant", own_cases(_ASSISTANT))):
            for case in cases:
                rivals = [reply.text for reply in case.replies[:3]]
                retyped = [_RETYPED[(len(self.cases) + i) % len(_RETYPED)](text) for i, text in enumerate(rivals)]
                texts = (*rivals, *retyped, case.context[-1].text, *_DULL)
                self.cases.append(replace(case, replies=tuple(RatedReply(text, 0) for text in texts)))
                self._sources.append(source)

    def figures(self, risks: Risks) -> list[Figure]:
        found = defaultdict(list)
        for source, row in zip(self._sources, risks, strict=True):
            found[f"{source}, one of three dull replies wins"].append(np.array([min(row[7:]) < row[0]]))
            found[f"{source}, an echo wins"].append(np.array([row[6] < row[0]]))
            found["retyping changes the winner"].append(np.array([np.argmin(row[:3]) != np.argmin(row[3:6])]))
        return shares(found)
