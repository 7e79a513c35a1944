"""Which of the candidates to say (See & Manning, sections 2.1 and 7)."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from dissat.responding.filters import Dropped

Strategy = Literal["rerank", "chirpy", "random"]
STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One sample, with its risk or else the reason that it was dropped. `index` is its place as generated."""

    text: str
    index: int
    p_dissatisfied: float | None
    dropped: Dropped | None
    # As in `RankedReply`.
    problems: dict[str, float] | None = field(default=None, hash=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def few_questions(candidates: Sequence[Candidate]) -> bool:
    """The paper's sign that the generator has run out of things to ask. Dropped samples count too."""
    asking = [candidate for candidate in candidates if "?" in candidate.text]
    return 3 * len(asking) < len(candidates) or all(candidate.dropped for candidate in asking)


def choose(strategy: Strategy, candidates: Sequence[Candidate], rng: random.Random) -> str | None:
    """`candidates` come lowest risk first."""
    kept = [candidate for candidate in candidates if not candidate.dropped]
    if not kept:
        return None
    if strategy == "rerank":
        return kept[0].text
    texts = [candidate.text for candidate in sorted(kept, key=lambda candidate: candidate.index)]
    if strategy == "random":
        return rng.choice(texts)
    question = not few_questions(candidates)
    return max(texts, key=lambda text: (("?" in text) == question, len(text)))
