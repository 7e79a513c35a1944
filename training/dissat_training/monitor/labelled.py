"""Conversations as the monitor sees them, with whatever verdicts there are."""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

from dissat.conversation import Turn
from dissat.logs.entries import LoggedConversation
from dissat.monitoring.events import TEXT_REACH, Event, event, events_of, joined
from dissat.monitoring.features import TOPIC_SLOTS
from dissat.normalising import clipped
from dissat_training.corpora.catalogue import load_dialogues
from dissat_training.corpora.overlap import Overlap
from dissat_training.corpora.records import LOW_RATING, Dialogue, fingerprint
from dissat_training.from_logs.silver import with_verdicts

Part = Literal["train", "validation", "test"]
_Value = TypeVar("_Value")

RATED_CORPORA = ("ji2022", "dstc9", "convai2017")
MEASURED = ("dbdc3:eval", "uss", "follow-ups")

RECIPES = Path(__file__).parent.parent / "recipes"
# The chance that a user is dissatisfied, where a label says that they are not.
CONTENTED = 0.02

# In uss, a mean under this is dissatisfied.
_USS_LOW = 2.75
# The chance that a user is dissatisfied, for a model-labelled satisfaction from 1 to 5.
_DISSATISFIED = {"1": 1.0, "2": 0.9, "3": 0.1, "4": CONTENTED, "5": 0.0}


@dataclass
class Labelled:
    source: str
    events: list[Event]
    part: Part
    # The whole conversation, from 0 (worst) to 1 (best).
    rating: float | None = None
    # The rest are by index. People's votes on a reply: fine, possible breakdown, breakdown.
    votes: dict[int, tuple[float, ...]] = field(default_factory=dict)
    # A thumb or a rating of a reply, from 0 (fine) to 1 (bad).
    risks: dict[int, float] = field(default_factory=dict)
    # At a user's turn, the chance that they are dissatisfied.
    dissatisfied: dict[int, float] = field(default_factory=dict)
    # How much `dissatisfied` counts.
    weight: float = 1.0
    # Whether the shipped labeller has learned these very turns, and so does better on them than it ever will again.
    memorised: bool = False
    # A fingerprint of the words, by default those of `events`.
    key: str = ""

    def __post_init__(self) -> None:
        self.key = self.key or fingerprint(turn.text for turn in self.events)

    @property
    def low_rating(self) -> bool | None:
        return None if self.rating is None else self.rating <= LOW_RATING


def commonest_topics(conversations: Iterable[Labelled]) -> list[str]:
    """Those of the training part that get a feature of their own."""
    counts = Counter(turn.topic for c in conversations if c.part == "train" for turn in c.events if turn.topic)
    return [name for name, _ in counts.most_common(TOPIC_SLOTS)]


def words_fingerprint(conversations: Iterable[Labelled]) -> str:
    """Of the words and the final ratings."""
    return fingerprint(f"{c.key} {c.rating}" for c in conversations)


def details_fingerprint(conversations: Iterable[Labelled]) -> str:
    """Of all else too, such as thumbs, latencies and tool calls."""
    digest = hashlib.sha256()
    for conversation in conversations:
        digest.update(ascii(conversation).encode())
    return digest.hexdigest()[:12]


def part_of(key: str, tested: bool) -> Part:
    """The first tenth is what the scorer holds out. It is the test part, where a corpus has no other."""
    tenth = int(10 * zlib.crc32(key.encode()) / 2**32)
    parts: list[Part] = ["test", "validation"] if tested else ["validation"]
    return parts[tenth] if tenth < len(parts) else "train"


def _from_dialogue(dialogue: Dialogue, source: str, part: Part, replies: str = "", moods: str = "") -> Labelled:
    """`replies` has a model-labelled digit for each bot turn, and `moods` for each user turn."""
    events: list[Event] = []
    places = {}
    for i, turn in enumerate(dialogue.turns):
        if turn.role == "user" or turn.text.strip():
            said = event(turn.role, turn.text)
            events.append(joined(events.pop(), said) if events and events[-1].role == turn.role else said)
            places[i] = len(events) - 1

    def placed(values: Mapping[int, _Value]) -> dict[int, _Value]:
        return {places[i]: value for i, value in values.items() if i in places}

    def digits(role: str, given: str) -> Iterator[tuple[int, str]]:
        return zip((i for i, turn in enumerate(dialogue.turns) if turn.role == role), given, strict=False)

    marks = dialogue.marks.items()
    votes = {i: (mark["O"], mark["T"], mark["X"]) for i, mark in marks if "O" in mark}
    risks = {**dialogue.risks, **{i: (5 - int(digit)) / 4 for i, digit in digits("bot", replies)}}
    dissatisfied = {i: float(mark["satisfaction"] < _USS_LOW) for i, mark in marks if "satisfaction" in mark}
    dissatisfied |= {i: float("none" not in mark) for i, mark in marks if source == "follow-ups"}
    dissatisfied |= {i: _DISSATISFIED[digit] for i, digit in digits("user", moods)}
    return Labelled(source, events, part, dialogue.rating, placed(votes), placed(risks), placed(dissatisfied))


def from_corpora(references: Iterable[str], data: Path) -> Iterator[Labelled]:
    """Whatever shares an exchange with a measured part of dbdc3 is left out."""
    replies, moods = (json.loads((RECIPES / f"turn_{name}.json").read_bytes()) for name in ("ratings", "satisfaction"))
    for name in references:
        dialogues = load_dialogues(name, data)
        if name in MEASURED:
            yield from (_from_dialogue(dialogue, name, "test") for dialogue in dialogues)
            continue
        barred = load_dialogues("dbdc3:eval", data)
        if name == "convai2017":
            barred += load_dialogues("dbdc3:dev", data)
        overlap = Overlap(barred)
        for d in dialogues:
            if (name != "sgd" or d.key in moods) and d not in overlap:
                part = part_of(d.key, name in RATED_CORPORA)
                found = _from_dialogue(d, name, part, replies.get(d.key, ""), moods.get(d.key, ""))
                if any(turn.text for turn in found.events):
                    yield found


def written_tasks() -> Iterator[Labelled]:
    """Model-written conversations with task assistants, which the rated corpora lack."""
    for line in (RECIPES / "conversations.jsonl").read_bytes().splitlines():
        rows = json.loads(line)
        dialogue = Dialogue(tuple(Turn(role, text, i) for i, (role, _, text) in enumerate(rows)))
        replies, moods = ("".join(str(digit) for role, digit, _ in rows if role == side) for side in ("bot", "user"))
        yield _from_dialogue(dialogue, "written", part_of(dialogue.key, False), replies, moods)


def from_logs(logs: Iterable[LoggedConversation], rating_scale: Sequence[float], tested: bool) -> Iterator[Labelled]:
    """Those with a rating or a thumb."""
    conversations = list(logs)
    for conversation, judged in zip(conversations, with_verdicts(conversations, rating_scale), strict=True):
        if conversation.turns and (judged.rating is not None or judged.given):
            # Of the words before masking, so that a change in what is masked leaves a stored run its own.
            key = fingerprint(clipped(turn.text.strip(), TEXT_REACH) for turn in conversation.turns)
            part = part_of(judged.key, tested)
            yield Labelled("own logs", events_of(conversation), part, judged.rating, risks=judged.given, key=key)
