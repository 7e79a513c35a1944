"""The paper's generator: a causal model fine-tuned on the listener's turns (See & Manning, section 2.1)."""

import hashlib
import json
import logging
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import set_seed

from dissat import Logs
from dissat.conversation import Conversation, merged
from dissat.errors import InputError
from dissat.storage import checksum, is_system_file
from dissat_training.backbones.pretrained import DISTILGPT2
from dissat_training.claims import claim_folder
from dissat_training.corpora.catalogue import credit, load
from dissat_training.corpora.records import Dialogue, fingerprint
from dissat_training.generator.empathetic import is_empathetic, read_empathetic
from dissat_training.generator.loading import PROVENANCE, load_language_model
from dissat_training.generator.sequences import UNLEARNED, batches_of
from dissat_training.loop import fit
from dissat_training.precision import mixed_precision
from dissat_training.schedule import Schedule
from dissat_training.statistics import Estimate, bootstrap

EMPATHETIC = "empathetic-dialogues"

_log = logging.getLogger(__name__)
_MOST_HELD_OUT = 200


@dataclass(frozen=True)
class Settings:
    backbone: str = DISTILGPT2
    seed: int = 0
    steps: int = 0
    learning_rate: float = 1e-4


class Material(NamedTuple):
    train: list[Conversation]
    held_out: list[Conversation]
    sources: list[dict[str, str]]


def from_corpus(data: Path) -> Material:
    dialogues = (record for record in load(EMPATHETIC, data) if isinstance(record, Dialogue))
    return Material(*_split([Conversation(tuple(merged(d.turns))) for d in dialogues]), [credit(EMPATHETIC)])


def from_files(logs: Logs, encoding: str | None) -> Material:
    """Beside the publisher's train.csv, its valid.csv is the held-out part and its test.csv is left alone."""
    corpus = [path for path in logs.files if is_empathetic(path, encoding)]
    logs.files = [path for path in logs.files if path not in corpus]
    sources = [credit(EMPATHETIC)] * bool(corpus) + [{"name": "own logs", "licence": "not stated"}] * bool(logs.files)
    valid: list[Conversation] = []
    if any(path.name == "train.csv" for path in corpus):
        valid = [c for path in corpus if path.name == "valid.csv" for c in read_empathetic(path, encoding)]
        corpus = [path for path in corpus if path.name not in ("valid.csv", "test.csv")]
    conversations = [*logs, *(c for path in corpus for c in read_empathetic(path, encoding))]
    return Material(conversations, _by_hash(valid), sources) if valid else Material(*_split(conversations), sources)


def _key(conversation: Conversation) -> str:
    return fingerprint(turn.text for turn in conversation.turns)


def _by_hash(conversations: Sequence[Conversation]) -> list[Conversation]:
    return sorted(conversations, key=_key)


def _split(conversations: Sequence[Conversation]) -> tuple[list[Conversation], list[Conversation]]:
    parts: tuple[list[Conversation], list[Conversation]] = [], []
    for conversation in conversations:
        parts[zlib.crc32(_key(conversation).encode()) % 10 == 0].append(conversation)
    return parts[0], _by_hash(parts[1])


def _fingerprints(settings: Settings, material: Material) -> dict[str, Any]:
    """The first is as released runs have it, which overlooks typography, system prompts and tools."""

    def exact(conversations: Sequence[Conversation]) -> str:
        digest = hashlib.sha256()
        for c in conversations:
            tools = [(use.name, use.arguments, use.result, use.after) for use in c.tools]
            digest.update(json.dumps([c.system, [(turn.role, turn.text) for turn in c.turns], tools]).encode())
        return digest.hexdigest()[:12]

    files = (path for path in Path(settings.backbone).glob("*") if path.is_file() and not is_system_file(path))
    return {
        "data": fingerprint(map(_key, material.train)),
        "the conversations' text": exact(material.train),
        "the held-out part": exact(material.held_out),
        "the backbone's folder": {path.name: checksum(path) for path in files},
    }


class _Learner(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.body = model.base_model
        # Outside the module tree if it is the table of embeddings, as a saved state may hold no tensor twice.
        self._head = [model.lm_head]
        self.own_head = None if model.lm_head.weight is model.get_input_embeddings().weight else model.lm_head

    def losses(self, token_ids: Tensor, labels: Tensor) -> Tensor:
        """For each token. Logits are most of the work, so only the learned tokens get them."""
        learned = labels[:, 1:] != UNLEARNED
        with mixed_precision(self.body):
            logits = self._head[0](self.body(token_ids[:, :-1], use_cache=False)[0][learned])
        losses = functional.cross_entropy(logits.float(), labels[:, 1:][learned], reduction="none")
        return losses.new_zeros(learned.shape).masked_scatter(learned, losses)

    def forward(self, token_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"loss": self.losses(token_ids, labels).sum() / (labels != UNLEARNED).sum()}


@torch.no_grad()
def _perplexity(learner: _Learner, batches: Sequence[Mapping[str, Tensor]]) -> Estimate:
    learner.eval()
    rows = []
    for batch in batches:
        token_ids, labels = (batch[name].to(learner.body.device) for name in ("token_ids", "labels"))
        rows.append(torch.stack([learner.losses(token_ids, labels).sum(1), (labels != UNLEARNED).sum(1)], 1).cpu())
    return bootstrap(np.asarray(torch.cat(rows))[:, None], lambda sums: math.exp(sums[:, 0].sum() / sums[:, 1].sum()))


def train_generator(settings: Settings, material: Material, out: Path) -> dict[str, Estimate] | None:
    """Train into `out`, or go on from its last saved step. Gives the held-out perplexity before and after.

    `None` in all but the first process under torchrun.
    """
    set_seed(settings.seed)
    language = load_language_model(settings.backbone)
    batches = batches_of(material.train, language.prompter, settings.seed)
    held_out = batches_of(material.held_out[:_MOST_HELD_OUT], language.prompter, 0)
    if not batches or not held_out:
        raise InputError(
            f"too few data: {len(material.train):,} conversations to learn from and {len(material.held_out):,} held "
            "out, which is about one in ten. Each part needs a reply of the bot's to a turn of the user's"
        )
    claim_folder(out, settings, _fingerprints(settings, material))
    _log.info("learning from %d conversations; one pass is %d steps", len(material.train), len(batches))
    learner = _Learner(language.model)
    # A short run would move only the words that it happens to see.
    for table in (language.model.get_input_embeddings(), language.model.lm_head):
        table.requires_grad_(False)
    before = _perplexity(learner, held_out)
    schedule = Schedule(settings.learning_rate, settings.learning_rate, settings.seed, settings.steps)
    if not fit(learner, learner.body, batches, schedule, out):
        return None
    figures = {"before": before, "after": _perplexity(learner, held_out)}
    language.model.save_pretrained(out)
    language.tokenizer.save_pretrained(out)
    perplexities = {name: round(figure.value, 2) for name, figure in figures.items()}
    learned = {"base_model": language.name, "training_data": material.sources, "held_out_perplexity": perplexities}
    (out / PROVENANCE).write_text(json.dumps(learned, indent=2))
    return figures
