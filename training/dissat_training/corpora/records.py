"""What the loaders return."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from dissat.conversation import Conversation, ToolUse, Turn
from dissat.normalising import normalise

# A rating of 3.5 or less, of 5, as in ConvSAT. The margin allows for rounding.
LOW_RATING = 0.625 + 1e-9

_NOT_A_WORD = re.compile(r"[\W_]+")


@lru_cache(1 << 19)
def letters(text: str) -> str:
    """A text without its typography, to recognise it in another corpus."""
    return _NOT_A_WORD.sub("", normalise(text))


def fingerprint(texts: Iterable[str]) -> str:
    return hashlib.sha256("|".join(map(letters, texts)).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Dialogue:
    turns: tuple[Turn, ...]
    # By turn index: people's verdict, from 0 (fine) to 1 (bad).
    risks: Mapping[int, float] = field(default_factory=dict)
    # The whole conversation, from 0 (worst) to 1 (best).
    rating: float | None = None
    # By turn index: the corpus's own named labels.
    marks: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    bot: str | None = None
    # Dialogues that share an opening share a group, and stay on one side of a split.
    group: str | None = None
    system: str | None = None
    tools: tuple[ToolUse, ...] = ()

    @property
    def key(self) -> str:
        return fingerprint(turn.text for turn in self.turns)


@dataclass(frozen=True)
class RatedReply:
    text: str
    # Higher is better, on the corpus's own scale.
    quality: float
    kind: str = ""


@dataclass(frozen=True)
class Case:
    """One context with replies to compare."""

    context: tuple[Turn, ...]
    replies: tuple[RatedReply, ...]
    # Cases of one group stay on one side of a split, and neighbours among them train in one batch.
    group: str | None = None
    system: str | None = None
    tools: tuple[ToolUse, ...] = ()

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.context, self.system, tools=self.tools)

    @property
    def key(self) -> str:
        return fingerprint(turn.text for turn in self.context)


@dataclass(frozen=True)
class Utterance:
    text: str
    labels: Mapping[str, float]


Record = Dialogue | Case | Utterance
# For each case, a risk per reply: lower is better.
Judge = Callable[[Sequence[Case]], list[list[float]]]


def is_held_out(record: Dialogue | Case, share: float) -> bool:
    """Decided by the text alone, so a conversation is on the same side under every seed and recipe."""
    return zlib.crc32((record.group or record.key).encode()) / 2**32 < share
