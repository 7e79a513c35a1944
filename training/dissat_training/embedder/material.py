"""The labelled utterances that the contrastive recipe learns from, beside a part of the label set."""

import json
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dissat.conversation import Turn, merged
from dissat.labelling.context import Before, turns_before
from dissat.labelling.label_set import BEFORE, Entry, read_label_set
from dissat.labelling.passages import passages
from dissat.labelling.space import SaidInContext
from dissat.readability import readable
from dissat_training.corpora import follow_ups
from dissat_training.corpora.catalogue import load, load_dialogues, load_utterances
from dissat_training.corpora.follow_ups import FollowUp
from dissat_training.corpora.records import Dialogue, Utterance, fingerprint, letters
from dissat_training.corpora.utterances import DOUBTFUL_INTENTS

CHAT_CORPORA = ("dstc9", "ji2022", "convai2017", "ieval", "dbdc3:dev")
CORPORA = (*CHAT_CORPORA, "convabuse:train", "clinc150:train", *follow_ups.PUBLISHED)
MEASURED = ("convabuse:test", "clinc150:test")
RECIPES = Path(__file__).parent.parent / "recipes"

# A "no" that calls something wrong may be a complaint.
_VERDICT = re.compile("wrong|correct|right|true|false|fact|valid|accura|lie|fake|erro")
_ASKING_AGAIN = (
    "{}",
    "{}",
    "{}",
    "{}",
    "again: {}",
    "I asked: {}",
    "please {}",
    "{} Please answer.",
    "so {}",
    "ok but {}",
)
_REPEATS = 400
_OPENINGS = 2500
_REPLIES = 1000


class Lesson(NamedTuple):
    entry: Entry
    # The one type that was judged, where the others were not.
    only: str | None = None
    # Plentiful and easy, so one pass over it will do.
    once: bool = False
    # For what is scarce.
    extra_passes: int = 0

    @property
    def utterance(self) -> SaidInContext:
        return SaidInContext(self.entry.text, self.entry.before)


def identity(entry: Entry) -> tuple[str, ...]:
    """Entries with one identity stay on one side of a split."""
    return tuple(letters(text) or text for text in (entry.text, *(entry.before or ())[-2:]))


def unpublished(data: Path) -> list[str]:
    """Those corpora that cannot be downloaded, but are there."""
    return [name for name in follow_ups.present(data) if name not in CORPORA]


def written() -> list[Lesson]:
    files = (RECIPES / "utterances.jsonl", RECIPES / "utterances_in_context.jsonl")
    entries = [entry for path in files for entry in read_label_set(path).entries.values()]
    for path in sorted((RECIPES / "follow_ups").glob("*.jsonl")):
        entries += (entry for line in path.read_bytes().splitlines() for entry in _user_entries(json.loads(line)))
    return [Lesson(entry, extra_passes=2 if entry.before is None else 0) for entry in entries]


def _user_entries(rows: Iterable[Sequence[Any]]) -> Iterator[Entry]:
    turns: list[Turn] = []
    for role, types, text in rows:
        if role == "user" and text.strip():
            yield _entry(text, types.split(), turns_before(list(merged(turns))) or None)
        if role != "tool":
            turns.append(Turn(role, text))


def _entry(text: str, types: Sequence[str], before: Before | None) -> Entry:
    """In conversations, only an annoyed goodbye is labelled `stop`."""
    notes = {"annoyed": "stop" in types} | ({} if before is None else {BEFORE: list(before)})
    return Entry(text, tuple(types), notes)


def measured(data: Path) -> set[str]:
    """The `letters` of every utterance that the labeller is measured on. None of them may be learned."""
    splits = list(MEASURED)
    if (data / "dissatisfaction-types").is_dir():  # It is not published.
        splits += ["dissatisfaction-types:validation", "dissatisfaction-types:test"]
    return {letters(utterance.text) for split in splits for utterance in load_utterances(split, data)} - {""}


def from_corpora(data: Path) -> list[Lesson]:
    chats = [chat for name in follow_ups.present(data) for chat in load_dialogues(name, data)]
    chats = [chat for chat in chats if not follow_ups.is_for_measuring(chat)]
    lessons = (
        *_abuse(load_utterances("convabuse:train", data)),
        *_requests(data),
        *_user_turns(data),
        *_unlabelled(chats),
        *map(_follow_up, follow_ups.labelled(chats)),
    )
    return list(lessons)


def _follow_up(turn: FollowUp) -> Lesson:
    return Lesson(_entry(turn.text, turn.types, turns_before(turn.context.turns)), extra_passes=1)


def _unlabelled(chats: Sequence[Dialogue]) -> Iterator[Lesson]:
    """What needs no label: an opening is no complaint, a reply is polite, and a request made twice is asked again."""
    rng = random.Random(0)
    exchanges = sorted({chat.turns[0].text: turns_before(chat.turns[:2]) for chat in chats}.values())
    exchanges = [pair for pair in exchanges if len(pair) == 2 and all(t.strip() and readable(t) for t in pair)]
    rng.shuffle(exchanges)
    short = [pair for pair in exchanges if len(passages(pair[0])) <= 2]
    for request, _ in short[:_OPENINGS]:
        yield Lesson(Entry(request, ()), once=True)
    for _, reply in exchanges[:_REPLIES]:
        if passage := rng.choice(passages(reply)):
            yield Lesson(Entry(passage, ()), "offensive", once=True)
    for request, reply in [pair for pair in short if len(pair[0].split()) > 5][:_REPEATS]:
        words = request.split(" ")
        if rng.random() < 0.4:
            del words[rng.randrange(len(words))]
        again = rng.choice(_ASKING_AGAIN).format(" ".join(words))
        yield Lesson(_entry(again, ["asks_again"], (request, reply)), once=True)


def _user_turns(data: Path) -> Iterator[Lesson]:
    """Model-labelled turns of the chat corpora. The labels are kept by fingerprint, without the text."""
    types = json.loads((RECIPES / "turn_types.json").read_bytes())
    dialogues = (record for name in CHAT_CORPORA for record in load(name, data) if isinstance(record, Dialogue))
    for turn in (turn for dialogue in dialogues for turn in dialogue.turns if turn.role == "user"):
        if (given := types.pop(fingerprint([turn.text]), None)) is not None:
            names = given.split()
            yield Lesson(Entry(turn.text, tuple(n for n in names if n != "annoyed"), {"annoyed": "annoyed" in names}))


def _abuse(rated: Iterable[Utterance]) -> Iterator[Lesson]:
    for utterance in rated:
        share = utterance.labels["abusive"]
        abusive = share > 0.5
        if utterance.text.strip() and share != 0.5:
            yield Lesson(Entry(utterance.text, ("offensive",) if abusive else ()), "offensive", False, int(abusive))


def _requests(data: Path) -> Iterator[Lesson]:
    for request in load_utterances("clinc150:train", data):
        if request.labels.keys().isdisjoint(DOUBTFUL_INTENTS) and not (
            "no" in request.labels and _VERDICT.search(request.text)
        ):
            yield Lesson(Entry(request.text, ()), once=True)
