"""Supervised contrastive training: an utterance should lie nearest to others of its types."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.labelling.embedder import Vectors
from dissat.labelling.relation import FEATURES
from dissat.labelling.space import SUBJECT_WIDTH, TYPE_WIDTH, head_inputs, pieces
from dissat_training.embedder.material import Lesson
from dissat_training.embedder.model import EmbedderCheckpoint, Encoder, SplitHead, blocked

_TEMPERATURE = 0.1
_DOUBT = 0.02
_UNION_WEIGHT = 1.5
_SUBJECT_WEIGHT = 1.5
_TWIN_WEIGHT = 4.0
# A unit vector's products are too small to be logits.
_LOGIT_SCALE = 4.0
# The reply's subject has enough numbers to learn the few real conversations by heart.
_REPLY_DROPOUT = 0.4


class ContrastiveLearner(nn.Module):
    def __init__(self, encoder: Encoder, types: int) -> None:
        super().__init__()
        self.encoder = encoder
        # For each type and "any". With the gate, it lays the vectors out by how sure a label is.
        self.judge = nn.Linear(TYPE_WIDTH, types + 1)

    def forward(
        self,
        inputs: dict[str, Any],
        subjects: Tensor,
        passages: Tensor,
        twins: Tensor,
        related: Tensor,
        marks: Tensor,
        known: Tensor,
    ) -> dict[str, Tensor]:
        """`ContrastiveBatches` describes the arguments."""
        relation = self.encoder.relation
        assert relation is not None
        vectors = self.encoder.head(self.encoder.means(**inputs))
        types = functional.normalize(vectors[:, :TYPE_WIDTH])
        types = types[passages.gather(1, relation.gate(types)[passages, 0].argmax(1, keepdim=True))[:, 0]]
        in_context = related.any(1, keepdim=True)
        reply = functional.dropout(related[:, FEATURES:], _REPLY_DROPOUT, self.training)
        types = torch.where(in_context, relation(types, torch.cat([related[:, :FEATURES], reply], 1)), types)

        logits = _LOGIT_SCALE * torch.cat([self.judge(types), relation.gate(types)], 1)
        judged = functional.binary_cross_entropy_with_logits(logits, marks, known, reduction="none").mean(0)
        losses = (_disagreement(types, marks, known) + judged) / 2
        # The subject part keeps to what the pretrained encoder knew. An altered text has no such target.
        drift = subjects.norm(dim=1) - (functional.normalize(vectors[:, TYPE_WIDTH:]) * subjects).sum(1)
        apart = (1 - vectors[twins].prod(1).sum(1)).sum() / max(1, len(twins))
        loss = losses[:-2].sum() + _UNION_WEIGHT * losses[-2:].mean()
        return {"loss": loss + _SUBJECT_WEIGHT * drift.mean() + _TWIN_WEIGHT * apart}


def _disagreement(types: Tensor, marks: Tensor, known: Tensor) -> Tensor:
    """For each type, the share of an utterance's soft neighbourhood that agrees with it should be high."""
    nearness = ((types @ types.T - 1) / _TEMPERATURE).exp() * (1 - torch.eye(len(types), device=types.device))
    yes, no = marks * known, (1 - marks) * known
    agreeing = torch.where(marks > 0, nearness @ yes, nearness @ no)
    has_peer = torch.where(marks > 0, yes.sum(0), no.sum(0)) > 1
    share = ((agreeing + 1e-9) / (nearness @ known + 1e-9)).clamp(max=1 - 1e-6)
    # Labels err. Without allowing for that, every utterance lands deep in one cluster and no vote is ever split.
    doubt = functional.pad(torch.full_like(marks[:, -2:], _DOUBT), (marks.shape[1] - 2, 0))
    return (known * has_peer * -((1 - doubt) * share.log() + doubt * (1 - share).log())).mean(0)


def start_heads(checkpoint: EmbedderCheckpoint, lessons: Sequence[Lesson], trained: bool = False) -> dict[str, Vectors]:
    """Give each piece's subject. Unless `trained`, first point the subject part along the encoder's main directions."""
    head, relation = checkpoint.model.head, checkpoint.model.relation
    assert isinstance(head, SplitHead) and relation is not None
    parts = [pieces(lesson.utterance) for lesson in lessons]
    texts = list(dict.fromkeys(text for part in parts for texts in part for text in texts))
    means = _pretrained_means(checkpoint, texts)
    with torch.no_grad():
        if not trained:
            directions = torch.linalg.eigh(means.T.cov())[1].T[-SUBJECT_WIDTH:]
            head.subject.weight.zero_()[: len(directions)] = directions
            head.subject.bias.copy_(-head.subject.weight @ means.mean(0))
        subjects = dict(zip(texts, functional.normalize(head.subject(means)).numpy(), strict=True))
    related = [
        head_inputs(lesson.utterance, [np.array([subjects[text] for text in texts]) for texts in part])[:FEATURES]
        for lesson, part in zip(lessons, parts, strict=True)
        if lesson.entry.before
    ]
    relation.spread[:TYPE_WIDTH], relation.spread[-SUBJECT_WIDTH:] = TYPE_WIDTH**-0.5, 0.3
    if len(related) > 1:
        spread, centre = torch.std_mean(torch.tensor(np.array(related)), 0)
        relation.centre[TYPE_WIDTH:-SUBJECT_WIDTH] = centre
        relation.spread[TYPE_WIDTH:-SUBJECT_WIDTH] = spread.clamp(min=0.15)
    return subjects


@torch.no_grad()
def _pretrained_means(checkpoint: EmbedderCheckpoint, texts: Sequence[str]) -> Tensor:
    """In training mode, for the speed of mixed precision."""
    packer = checkpoint.packer
    return checkpoint.model.train().means(**blocked([packer.reply(text).ids for text in texts]))
