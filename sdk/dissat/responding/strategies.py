"""Which of the candidates to say (See & Manning, sections 2.1 and 7)."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from dissat.escaping import well_formed

Strategy = Literal["rerank", "chirpy", "random"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One sample, with its risk or else the reason that it was dropped. `index` is its place as generated.

    `calls` has the name and the arguments of each tool that it calls. A call without words has no risk.
    """

    text: str
    index: int
    p_dissatisfied: float | None
    dropped: str | None
    # As in `RankedReply`.
    problems: dict[str, float] | None = field(default=None, hash=False)
    calls: tuple[tuple[str, str], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        calls = [[well_formed(name), well_formed(arguments)] for name, arguments in self.calls]
        dropped = self.dropped and well_formed(self.dropped)
        return asdict(self) | {"text": well_formed(self.text), "dropped": dropped, "calls": calls}


def described(candidate: Candidate) -> str:
    """Its words and its calls, for a person to read."""
    return " ".join([candidate.text, *(f"[{name}({arguments})]" for name, arguments in candidate.calls)]).strip()


def few_questions(candidates: Sequence[Candidate]) -> bool:
    """The paper's sign that the generator has run out of things to ask. Dropped samples count too."""
    asking = [candidate for candidate in candidates if "?" in candidate.text]
    return 3 * len(asking) < len(candidates) or all(candidate.dropped for candidate in asking)


def choose(strategy: Strategy, candidates: Sequence[Candidate], rng: random.Random) -> Candidate | None:
    """`candidates` come best first."""
    kept = [candidate for candidate in candidates if not candidate.dropped]
    if not kept:
        return None
    if strategy == "rerank":
        return kept[0]
    kept.sort(key=lambda candidate: candidate.index)
    if strategy == "random":
        return rng.choice(kept)
    question = not few_questions(candidates)
    return max(kept, key=lambda candidate: (("?" in candidate.text) == question, len(candidate.text)))
