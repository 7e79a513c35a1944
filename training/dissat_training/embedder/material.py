"""The labelled utterances that the contrastive recipe learns from, beside a part of the label set."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dissat.labelling.label_set import Entry, read_label_set
from dissat_training.corpora.catalogue import load, load_utterances
from dissat_training.corpora.records import Dialogue, Utterance, fingerprint, letters
from dissat_training.corpora.utterances import DOUBTFUL_INTENTS

CHAT_CORPORA = ("dstc9", "ji2022", "convai2017", "ieval", "dbdc3:dev")
CORPORA = (*CHAT_CORPORA, "convabuse:train", "clinc150:train")
MEASURED = ("convabuse:test", "clinc150:test")

_RECIPES = Path(__file__).parent.parent / "recipes"
# A "no" that calls something wrong may be a complaint.
_VERDICT = re.compile("wrong|correct|right|true|false|fact|valid|accura|lie|fake|erro")


class Lesson(NamedTuple):
    entry: Entry
    # The one type that was judged, where the others were not.
    only: str | None = None
    # Plentiful and easy, so one pass over it will do.
    once: bool = False


def written() -> list[Lesson]:
    return [Lesson(entry) for entry in read_label_set(_RECIPES / "utterances.jsonl").entries.values()]


def from_corpora(data: Path) -> list[Lesson]:
    measured = list(MEASURED)
    if (data / "dissatisfaction-types").is_dir():  # It is not published.
        measured += ["dissatisfaction-types:validation", "dissatisfaction-types:test"]
    barred = {letters(utterance.text) for reference in measured for utterance in load_utterances(reference, data)}
    lessons = (*_abuse(load_utterances("convabuse:train", data)), *_requests(data), *_user_turns(data))
    return list({key: lesson for lesson in lessons if (key := letters(lesson.entry.text)) not in barred}.values())


def _user_turns(data: Path) -> Iterator[Lesson]:
    """Model-labelled turns of the chat corpora. The labels are kept by fingerprint, without the text."""
    types = json.loads((_RECIPES / "turn_types.json").read_bytes())
    dialogues = (record for name in CHAT_CORPORA for record in load(name, data) if isinstance(record, Dialogue))
    for turn in (turn for dialogue in dialogues for turn in dialogue.turns if turn.role == "user"):
        if (given := types.pop(fingerprint([turn.text]), None)) is not None:
            names = given.split()
            yield Lesson(Entry(turn.text, tuple(n for n in names if n != "annoyed"), {"annoyed": "annoyed" in names}))


def _abuse(rated: Iterable[Utterance]) -> Iterator[Lesson]:
    for utterance in rated:
        share = utterance.labels["abusive"]
        if utterance.text.strip() and (share == 0 or share > 0.5):
            yield Lesson(Entry(utterance.text, ("offensive",) if share else ()), "offensive")


def _requests(data: Path) -> Iterator[Lesson]:
    for request in load_utterances("clinc150:train", data):
        if request.labels.keys().isdisjoint(DOUBTFUL_INTENTS) and not (
            "no" in request.labels and _VERDICT.search(request.text)
        ):
            yield Lesson(Entry(request.text, ()), once=True)
