"""Trains an embedder by either recipe, then chooses k."""

import logging
import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn
from transformers import set_seed

from dissat.conversation import Turn
from dissat.engine.bundle import LABELS, SHIPPED
from dissat.errors import InputError
from dissat.labelling.label_set import Entry, LabelSet, read_label_set
from dissat.labelling.space import SaidInContext
from dissat_training.backbones.causal import freeze_causal, turn_ends
from dissat_training.backbones.pretrained import DISTILGPT2, MINILM, freeze, load_pretrained
from dissat_training.claims import claim_folder
from dissat_training.corpora.catalogue import credit, load
from dissat_training.corpora.records import Dialogue, fingerprint, letters
from dissat_training.embedder import material, migration
from dissat_training.embedder.batches import ContrastiveBatches
from dissat_training.embedder.choosing_k import FEWEST_K, choose_k
from dissat_training.embedder.contrastive import ContrastiveLearner, start_heads
from dissat_training.embedder.language_model import LanguageLearner, language_batches
from dissat_training.embedder.model import EmbedderCheckpoint, Encoder
from dissat_training.loop import fit
from dissat_training.schedule import Schedule

_log = logging.getLogger(__name__)
# An utterance is read as a reply without a context, so only the last of these matters.
_LIMITS = {"context_tokens": 6, "turn_tokens": 3, "reply_tokens": 64}
_FEWEST_HELD_OUT = 10
_CONTRASTIVE_ONLY = ("passes", "learning_rate", "held_out")


@dataclass(frozen=True)
class Settings:
    """The defaults make the shipped embedder."""

    recipe: str = "contrastive"
    backbone: str | None = None
    labels: Path = SHIPPED / "embedder" / LABELS
    corpora: bool = True
    seed: int = 0
    steps: int = 0
    # The paper's recipe only.
    frozen_layers: int = 0
    # The rest are the contrastive recipe's.
    passes: int = 3
    learning_rate: float = 2e-4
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
    entries = list(labels.entries.values())
    unseen = [paper or zlib.crc32(letters(entry.text).encode()) / 2**32 < settings.held_out for entry in entries]
    asked = [row for row, flag in enumerate(unseen) if flag]
    if len(asked) < _FEWEST_HELD_OUT or not any(entries[row].types for row in asked):
        raise InputError(f"{settings.labels} is too small: choosing k takes {_FEWEST_HELD_OUT} held-out utterances")
    read = fingerprint([*map(repr, entries), *(turn.text for turns in conversations for turn in turns)])
    lessons = [] if paper else _lessons(settings, data, labels, [entries[row] for row in asked])
    inputs = {"labels": read, **(turn_ends(out) if paper else {"lessons": fingerprint(map(repr, lessons))})}
    outdated = migration.outdated(out, settings, with_logs=bool(conversations))
    claim_folder(out, settings, inputs, _CONTRASTIVE_ONLY if paper else (), outdated)
    set_seed(settings.seed)
    start = load_pretrained(settings.backbone or (DISTILGPT2 if paper else MINILM), _LIMITS)
    freeze(start.backbone, 0)
    layout = start.layout
    if paper:
        layout = freeze_causal(start.backbone, layout, settings.backbone or DISTILGPT2, settings.frozen_layers, out)
    model = Encoder(start.backbone, layout, split=not paper, relation=not paper)
    checkpoint = EmbedderCheckpoint(model, start.tokenizer, labels, {})
    used = settings.needs if paper or not settings.corpora else (*material.CORPORA, *material.unpublished(data))
    sources = [credit(name) for name in used]
    migrated = not paper and migration.load_last_step(model, out)
    if paper:
        learner, batches = _paper(checkpoint, settings, data, conversations)
        sources += [{"name": "own logs"}] * bool(conversations)
    else:
        subjects = start_heads(checkpoint, lessons, trained=migrated)
        batches = ContrastiveBatches(checkpoint.packer, lessons, subjects, settings.passes, settings.seed)
        learner = ContrastiveLearner(checkpoint.model, len(batches.types))
        sources += [{"name": "written turns", "licence": "Apache-2.0; model-written"}, {"name": "the label set"}]
    schedule = Schedule(5e-5 if paper else settings.learning_rate, 3e-3, settings.seed, settings.steps)
    if fit(learner, start.backbone, batches, schedule, out, migration.PART if migrated else ""):
        _log.info("choosing k on %d utterances that were not trained on", len(asked))
        vectors = checkpoint.centre() if paper else checkpoint.place([SaidInContext(e.text, e.before) for e in entries])
        chosen = choose_k(entries, vectors, asked, 1 if paper else FEWEST_K)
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


def _lessons(settings: Settings, data: Path, labels: LabelSet, held_out: Sequence[Entry]) -> list[material.Lesson]:
    lessons = [*(material.from_corpora(data) if settings.corpora else ()), *material.written()]
    lessons += (material.Lesson(entry, extra_passes=int(entry.before is None)) for entry in labels.entries.values())
    barred, measured = set(map(material.identity, held_out)), material.measured(data) if settings.corpora else set()
    distinct = {material.identity(lesson.entry): lesson for lesson in lessons}
    lessons = [x for key, x in distinct.items() if key not in barred and letters(x.entry.text) not in measured]
    _log.info("learning from %d labelled utterances", len(lessons))
    return lessons
