"""Supervised contrastive training: an utterance should lie nearest to others of its types."""

import random
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.labelling.label_set import ANY
from dissat_training.embedder.material import Lesson
from dissat_training.embedder.model import SUBJECT_WIDTH, TYPE_WIDTH, EmbedderCheckpoint, Encoder, SplitHead, blocked

BATCH = 128
_TEMPERATURE = 0.1
_DOUBT = 0.02
_UNION_WEIGHT = 1.5
_SUBJECT_WEIGHT = 1.0
_MARKS = re.compile(r"[.,!?']")


class ContrastiveLearner(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: dict[str, Any], marks: Tensor, known: Tensor, subjects: Tensor) -> dict[str, Tensor]:
        """For each type, the share of an utterance's soft neighbourhood that agrees with it should be high."""
        vectors = self.encoder.head(self.encoder.means(**inputs))
        types = functional.normalize(vectors[:, :TYPE_WIDTH])
        nearness = ((types @ types.T - 1) / _TEMPERATURE).exp() * (1 - torch.eye(len(types), device=types.device))
        yes, no = marks * known, (1 - marks) * known
        agreeing = torch.where(marks > 0, nearness @ yes, nearness @ no)
        has_peer = torch.where(marks > 0, yes.sum(0), no.sum(0)) > 1
        share = ((agreeing + 1e-9) / (nearness @ known + 1e-9)).clamp(max=1 - 1e-6)
        # Labels err. Without allowing for that, every utterance lands deep in one cluster and no vote is ever split.
        doubt = functional.pad(torch.full_like(marks[:, -2:], _DOUBT), (marks.shape[1] - 2, 0))
        losses = (known * has_peer * -((1 - doubt) * share.log() + doubt * (1 - share).log())).mean(0)
        # The subject part keeps to what the pretrained encoder knew. An altered text has no such target.
        drift = subjects.norm(dim=1) - (functional.normalize(vectors[:, TYPE_WIDTH:]) * subjects).sum(1)
        return {"loss": losses[:-2].sum() + _UNION_WEIGHT * losses[-2:].mean() + _SUBJECT_WEIGHT * drift.mean()}


def start_head(checkpoint: EmbedderCheckpoint, lessons: Sequence[Lesson]) -> Tensor:
    """Point the subject part along the pretrained encoder's main directions, and give each lesson's subject."""
    head = checkpoint.model.head
    assert isinstance(head, SplitHead)
    means = checkpoint.means([lesson.entry.text for lesson in lessons])
    directions = torch.linalg.eigh(means.T.cov())[1].T[-SUBJECT_WIDTH:]
    with torch.no_grad():
        head.subject.weight.zero_()[: len(directions)] = directions
        head.subject.bias.copy_(-head.subject.weight @ means.mean(0))
        return functional.normalize(head.subject(means))


class ContrastiveBatches(torch.utils.data.Dataset[dict[str, Any]]):
    """Each batch depends only on the seed and its index, so a run resumes exactly."""

    def __init__(
        self, checkpoint: EmbedderCheckpoint, lessons: Sequence[Lesson], subjects: Tensor, passes: int, seed: int
    ) -> None:
        self._packer, self._lessons, self._subjects, self._seed = checkpoint.packer, lessons, subjects, seed
        self._types = sorted({name for lesson in lessons for name in lesson.entry.types})
        self._harmless = [x.entry.text for x in lessons if not (x.entry.types or x.only or x.once)]
        self._order = [i for i, lesson in enumerate(lessons) for _ in range(1 if lesson.once else passes)]
        random.Random(seed).shuffle(self._order)

    def __len__(self) -> int:
        return max(1, len(self._order) // BATCH)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng, chosen = random.Random(f"{self._seed} {index}"), self._order[index * BATCH : (index + 1) * BATCH]
        lessons = [(self._lessons[i].entry, self._lessons[i].only) for i in chosen]
        texts = [self._varied(entry.text, rng) for entry, _ in lessons]
        marks = [[*(name in e.types for name in self._types), e.counts([ANY]), e.counts(None)] for e, _ in lessons]
        known = [
            [*(only in (None, name) for name in self._types), *[not only or bool(entry.types)] * 2]
            for entry, only in lessons
        ]
        unaltered = torch.tensor([text == entry.text for text, (entry, _) in zip(texts, lessons, strict=True)])
        return {
            "inputs": blocked([self._packer.reply(text).ids for text in texts]),
            "marks": torch.tensor(marks).float(),
            "known": torch.tensor(known).float(),
            "subjects": self._subjects[chosen] * unaltered[:, None],
        }

    def _varied(self, text: str, rng: random.Random) -> str:
        """As it might have come: beside something harmless, from a speech recogniser, or mistyped."""
        if self._harmless and rng.random() < 0.12:
            text = " ".join(rng.sample([text, rng.choice(self._harmless)], 2))
        if rng.random() < 0.15 and len(text.split()) > 3:
            text = _MARKS.sub("", text)
        if rng.random() < 0.15 and len(text) > 12:
            at = rng.randrange(1, len(text) - 1)
            text = text[:at] + rng.choice(("", text[at] * 2)) + text[at + 1 :]
        return text
