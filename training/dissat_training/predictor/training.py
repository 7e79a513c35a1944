"""Trains a predictor by a recipe."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import set_seed

from dissat_training.backbones import freeze
from dissat_training.corpora.catalogue import credit
from dissat_training.loop import Schedule, claim_folder, fit
from dissat_training.predictor import held_out
from dissat_training.predictor.batching import Batches, Collator
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone
from dissat_training.predictor.examples import PLAIN_SCALE, Stretch
from dissat_training.predictor.losses import Objective
from dissat_training.predictor.mixture import deal, mix
from dissat_training.predictor.model import Predictor
from dissat_training.predictor.recipe import Recipe, Source

_log = logging.getLogger(__name__)


class _Learner(nn.Module):
    def __init__(self, predictor: Predictor, scales: int) -> None:
        super().__init__()
        self.predictor, self.objective = predictor, Objective(scales)

    def forward(self, inputs: Mapping[str, Any], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"loss": self.objective(*self.predictor(inputs), targets)}


def learn(
    checkpoint: Checkpoint, stretches: Sequence[Stretch], batch_words: int, schedule: Schedule, out: Path
) -> bool:
    """True in the first process under torchrun."""
    named = {r.scale for stretch in stretches for example in stretch.examples for r in example.ratings}
    scales = [PLAIN_SCALE, *sorted(named - {PLAIN_SCALE})]
    dealt = deal(stretches, batch_words, checkpoint.model.layout.causal)
    batches = Batches(dealt, Collator(checkpoint.packer, scales), schedule.seed)
    return fit(_Learner(checkpoint.model, len(scales)), checkpoint.model.backbone, batches, schedule, out)


def train_predictor(recipe: Recipe, data: Path, out: Path) -> Checkpoint:
    """Train into the folder `out`. The same call again goes on from the last saved step."""
    claim_folder(out, {name: value for name, value in asdict(recipe).items() if name not in ("folder", "save_every")})
    set_seed(recipe.seed)
    mixture = mix(recipe, data)
    checkpoint = from_backbone(recipe.backbone, recipe.limits)
    freeze(checkpoint.model.backbone, recipe.frozen_layers)
    schedule = Schedule(recipe.learning_rate, recipe.head_learning_rate, recipe.seed, recipe.steps, recipe.save_every)
    if learn(checkpoint, mixture.train, recipe.batch_words, schedule, out):
        _log.info("measuring on the held-out conversations")
        if recipe.calibrate_on:
            held_out.calibrate(checkpoint, recipe.calibrate_on, mixture.held_out[recipe.calibrate_on])
        checkpoint.sample = held_out.sample(mixture.held_out)
        checkpoint.provenance |= {
            "training_data": [_credit(source) for source in recipe.sources],
            "calibrated_on": recipe.calibrate_on or None,
            "held_out": held_out.figures(checkpoint, mixture.held_out),
        }
        checkpoint.save(out)
    return checkpoint


def _credit(source: Source) -> dict[str, str]:
    return {"name": Path(source.cases).name, "licence": source.licence} if source.cases else credit(source.corpus)
