"""The contrastive recipe's batches, with each lesson varied as it might have come."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dissat.engine.packing import Packer
from dissat.labelling.embedder import Vectors
from dissat.labelling.label_set import ANY
from dissat.labelling.passages import MOST_PASSAGES, passages
from dissat.labelling.relation import FEATURES
from dissat.labelling.space import SUBJECT_WIDTH, SaidInContext, head_inputs, pieces
from dissat_training.embedder.material import Lesson
from dissat_training.embedder.model import blocked
from dissat_training.embedder.people import People

BATCH = 128
_TWINS = 7
_MARKS = re.compile(r"[.,!?']")
_NO_SUBJECT = np.zeros(SUBJECT_WIDTH, np.float32)


class ContrastiveBatches(torch.utils.data.Dataset[dict[str, Any]]):
    """Each batch depends only on the seed and its index, so a run resumes exactly.

    inputs, subjects  [texts]            the tokens, and the pretrained subject or zeros
    passages          [lessons, most]    each lesson's rows among the texts
    twins             [pairs, 2]         rows that differ only in who someone is
    related           [lessons, inputs]  what the relation head reads, or zeros with no context
    marks, known      [lessons, types]   the types, then "any" and "dissatisfied"; and which of them were judged
    """

    def __init__(
        self, packer: Packer, lessons: Sequence[Lesson], subjects: Mapping[str, Vectors], passes: int, seed: int
    ) -> None:
        self._packer, self._lessons, self._subjects, self._seed = packer, lessons, subjects, seed
        self.types = sorted({name for lesson in lessons for name in lesson.entry.types})
        calm = [x.entry for x in lessons if not (x.entry.types or x.only)]
        self._harmless = [entry.text for entry in calm if entry.before is None and len(entry.text) < 120]
        self._contexts = [entry.before for entry in calm if entry.before]
        self._people = People()
        self._order = [i for i, x in enumerate(lessons) for _ in range(1 if x.once else passes + x.extra_passes)]
        random.Random(seed).shuffle(self._order)

    def __len__(self) -> int:
        return max(1, len(self._order) // BATCH)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = random.Random(f"{self._seed} {index}")
        lessons = [self._lessons[i] for i in self._order[index * BATCH : (index + 1) * BATCH]]
        related = [self._related(lesson, rng) for lesson in lessons]
        own = [passages(self._varied(lesson, rng)) for lesson in lessons]
        twins = []
        for _ in range(_TWINS):
            lesson, other = self._people.twins(rng, rng.choice(lessons))
            twins.append([passages(text)[0] for text in (lesson.entry.text, other)])
            lessons.append(lesson)
            own.append(twins[-1][:1])
            related.append(self._related(lesson, rng))
        rows = {text: row for row, text in enumerate(dict.fromkeys(text for part in (*own, *twins) for text in part))}
        nothing = np.zeros(FEATURES + SUBJECT_WIDTH, np.float32)
        return {
            "inputs": blocked([self._packer.reply(text).ids for text in rows]),
            "subjects": torch.tensor(np.array([self._subject(text) for text in rows])),
            "passages": torch.tensor([[rows[text] for text in (part * MOST_PASSAGES)[:MOST_PASSAGES]] for part in own]),
            "twins": torch.tensor([[rows[text] for text in pair] for pair in twins], dtype=torch.long).view(-1, 2),
            "related": torch.tensor(np.array([nothing if row is None else row for row in related])),
            "marks": torch.tensor([self._marks(lesson) for lesson in lessons]).float(),
            "known": torch.tensor([self._known(lesson) for lesson in lessons]).float(),
        }

    def _subject(self, text: str) -> Vectors:
        return self._subjects.get(text, _NO_SUBJECT)

    def _marks(self, lesson: Lesson) -> list[bool]:
        entry = lesson.entry
        return [*(name in entry.types for name in self.types), entry.counts([ANY]), entry.counts(None)]

    def _known(self, lesson: Lesson) -> list[bool]:
        of_all = not lesson.only or bool(lesson.entry.types)
        return [*(lesson.only in (None, name) for name in self.types), of_all, of_all]

    def _related(self, lesson: Lesson, rng: random.Random) -> Vectors | None:
        """A label that needs no context holds in any, so now and then it is given someone else's."""
        utterance = lesson.utterance
        if utterance.before is None and self._contexts and rng.random() < (0.06 if lesson.once else 0.2):
            utterance = SaidInContext(utterance.text, rng.choice(self._contexts))
        if not utterance.before:
            return None
        return head_inputs(utterance, [np.array([self._subject(t) for t in texts]) for texts in pieces(utterance)])

    def _varied(self, lesson: Lesson, rng: random.Random) -> str:
        """Among harmless sentences, from a speech recogniser, or mistyped."""
        text = lesson.entry.text
        if len(text) > 200 or "\n" in text:
            return text
        if self._harmless and lesson.entry.before is None and rng.random() < (0.2 if lesson.entry.types else 0.08):
            sentences = [text, *rng.choices(self._harmless, k=rng.randint(1, 3))]
            rng.shuffle(sentences)
            text = " ".join(f"{s}." if s[-1].isalnum() and rng.random() < 0.8 else s for s in sentences)
        if rng.random() < 0.12 and len(text.split()) > 3:
            text = _MARKS.sub("", text)
        if rng.random() < 0.12 and len(text) > 12:
            at = rng.randrange(1, len(text) - 1)
            text = text[:at] + rng.choice(("", text[at] * 2)) + text[at + 1 :]
        return text
