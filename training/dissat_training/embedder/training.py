"""Trains an embedder by either recipe, then chooses k."""

import logging
import random
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import nn
from transformers import set_seed

from dissat.conversation import Turn
from dissat.engine.bundle import LABELS, SHIPPED
from dissat.errors import InputError
from dissat.labelling.label_set import Entry, read_label_set
from dissat_training.backbones.pretrained import DISTILGPT2, MINILM, freeze, load_pretrained
from dissat_training.corpora.catalogue import credit, load
from dissat_training.corpora.records import Dialogue, fingerprint, letters
from dissat_training.embedder import material
from dissat_training.embedder.choosing_k import choose_k
from dissat_training.embedder.contrastive import ContrastiveBatches, ContrastiveLearner, start_head
from dissat_training.embedder.language_model import LanguageLearner, language_batches
from dissat_training.embedder.model import EmbedderCheckpoint, Encoder
from dissat_training.loop import Schedule, claim_folder, fit

_log = logging.getLogger(__name__)
# An utterance is read as a reply without a context, so only the last of these matters.
_LIMITS = {"context_tokens": 6, "turn_tokens": 3, "reply_tokens": 64}
_FEWEST_HELD_OUT = 10


@dataclass(frozen=True)
class Settings:
    """The defaults make the shipped embedder."""

    recipe: str = "contrastive"
    backbone: str | None = None
    labels: Path = SHIPPED / "embedder" / LABELS
    corpora: bool = True
    seed: int = 0
    steps: int = 0
    # The rest are the contrastive recipe's.
    passes: int = 4
    learning_rate: float = 1.5e-4
    # The share of the label set that is not trained on. k is chosen on it.
    held_out: float = 0.5

    @property
    def needs(self) -> Sequence[str]:
        """The corpora that it reads."""
        if not self.corpora:
            return ()
        return material.CHAT_CORPORA if self.recipe == "paper" else (*material.CORPORA, *material.MEASURED)


def train_embedder(
    settings: Settings, data: Path, out: Path, conversations: Sequence[Sequence[Turn]] = ()
) -> EmbedderCheckpoint:
    """Train into the folder `out`, or go on from its last saved step. The paper's recipe reads `conversations`."""
    paper = settings.recipe == "paper"
    labels = read_label_set(settings.labels)
    keys, entries = list(labels.entries), list(labels.entries.values())
    unseen = [paper or zlib.crc32(letters(key).encode()) / 2**32 < settings.held_out for key in keys]
    asked = [row for row, flag in enumerate(unseen) if flag]
    if len(asked) < _FEWEST_HELD_OUT or not any(entries[row].types for row in asked):
        raise InputError(f"{settings.labels} is too small: choosing k takes {_FEWEST_HELD_OUT} held-out utterances")
    read = fingerprint([*map(repr, entries), *(turn.text for turns in conversations for turn in turns)])
    claim_folder(out, asdict(settings) | {"labels": read})
    set_seed(settings.seed)
    start = load_pretrained(settings.backbone or (DISTILGPT2 if paper else MINILM), _LIMITS)
    if paper and not start.layout.causal:
        raise InputError(f"the paper's recipe needs a causal backbone, such as {DISTILGPT2} or DialoGPT")
    checkpoint = EmbedderCheckpoint(Encoder(start.backbone, start.layout, not paper), start.tokenizer, labels, {})
    freeze(start.backbone, 0)
    sources = [credit(name) for name in settings.needs if name not in material.MEASURED]
    if paper:
        learner, batches = _paper(checkpoint, settings, data, conversations)
        sources += [{"name": "own logs"}] * bool(conversations)
    else:
        learner, batches = _contrastive(checkpoint, settings, data, [entries[row] for row in asked])
        sources += [{"name": "utterances.jsonl", "licence": "Apache-2.0; model-written"}, {"name": "the label set"}]
    schedule = Schedule(5e-5 if paper else settings.learning_rate, 1e-3, settings.seed, settings.steps)
    if fit(learner, start.backbone, batches, schedule, out):
        _log.info("choosing k on %d utterances that were not trained on", len(asked))
        chosen = choose_k(entries, checkpoint.embed(keys).numpy(), asked)
        checkpoint.provenance = {
            "base_model": start.name,
            "recipe": settings.recipe,
            "training_data": sources,
            "k": {name: k for name, (k, _) in chosen.items()},
            "leave_one_out_auprc": {name: round(area, 3) for name, (_, area) in chosen.items()},
        }
        checkpoint.save(out)
    return checkpoint


def _paper(
    checkpoint: EmbedderCheckpoint, settings: Settings, data: Path, own: Sequence[Sequence[Turn]]
) -> tuple[nn.Module, Any]:
    conversations = [*own, *(r.turns for name in settings.needs for r in load(name, data) if isinstance(r, Dialogue))]
    random.Random(settings.seed).shuffle(conversations)
    positions = checkpoint.model.backbone.config.max_position_embeddings
    return LanguageLearner(checkpoint.model), language_batches(conversations, checkpoint.packer, positions)


def _contrastive(
    checkpoint: EmbedderCheckpoint, settings: Settings, data: Path, held_out: Sequence[Entry]
) -> tuple[nn.Module, Any]:
    lessons = [*(material.from_corpora(data) if settings.corpora else ()), *material.written()]
    lessons += map(material.Lesson, checkpoint.labels.entries.values())
    barred = {letters(entry.text) for entry in held_out}
    lessons = [lesson for lesson in lessons if letters(lesson.entry.text) not in barred]
    _log.info("learning from %d labelled utterances", len(lessons))
    batches = ContrastiveBatches(checkpoint, lessons, start_head(checkpoint, lessons), settings.passes, settings.seed)
    return ContrastiveLearner(checkpoint.model), batches
