"""Trains a predictor by a recipe."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import Tensor, distributed, nn
from transformers import set_seed

from dissat.errors import InputError
from dissat_training.backbones.pretrained import freeze
from dissat_training.checkpoints import is_finished
from dissat_training.corpora.catalogue import credit
from dissat_training.loop import Schedule, claim_folder, fit
from dissat_training.predictor import held_out
from dissat_training.predictor.batching import Batches, Collator
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone, load_checkpoint
from dissat_training.predictor.distilling import distilled
from dissat_training.predictor.examples import PLAIN_SCALE, ExampleGroup
from dissat_training.predictor.losses import Objective
from dissat_training.predictor.mixture import into_batches, mix
from dissat_training.predictor.model import Predictor
from dissat_training.predictor.next_turns import with_silver
from dissat_training.predictor.recipe import Recipe, Source, read_recipe

_log = logging.getLogger(__name__)


class _Learner(nn.Module):
    def __init__(self, predictor: Predictor, scales: int) -> None:
        super().__init__()
        self.predictor, self.objective = predictor, Objective(scales)

    def forward(self, inputs: Mapping[str, Any], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"loss": self.objective(self.predictor(inputs), targets)}


def learn(
    checkpoint: Checkpoint, groups: Sequence[ExampleGroup], batch_words: int, schedule: Schedule, out: Path
) -> bool:
    """True in the first process under torchrun."""
    named = {r.scale for group in groups for example in group.examples for r in example.ratings}
    scales = [PLAIN_SCALE, *sorted(named - {PLAIN_SCALE})]
    dealt = into_batches(groups, batch_words, checkpoint.model.layout.causal)
    batches = Batches(dealt, Collator(checkpoint.packer, scales), schedule.seed)
    return fit(_Learner(checkpoint.model, len(scales)), checkpoint.model.backbone, batches, schedule, out)


def train_predictor(recipe: Recipe, data: Path, out: Path) -> Checkpoint:
    """Train into the folder `out`. The same call again goes on from the last saved step."""
    claim_folder(out, {name: value for name, value in asdict(recipe).items() if name not in ("folder", "save_every")})
    mixture = mix(recipe, data)
    if recipe.silver_weight:
        mixture.train = with_silver(mixture.train, recipe.silver_weight, out / "state of silver labels.json")
    checkpoint = _student(recipe, mixture.train, data, out) if recipe.teacher else None
    set_seed(recipe.seed)
    checkpoint = checkpoint or from_backbone(recipe.backbone, recipe.limits)
    if recipe.explain and not checkpoint.model.layout.causal and not checkpoint.model.critic:
        checkpoint.model.add_critic()
    freeze(checkpoint.model.backbone, recipe.frozen_layers)
    schedule = Schedule(recipe.learning_rate, recipe.head_learning_rate, recipe.seed, recipe.steps, recipe.save_every)
    start = {name: tensor.clone() for name, tensor in checkpoint.model.state_dict().items() if recipe.kept_start}
    if learn(checkpoint, mixture.train, recipe.batch_words, schedule, out):
        move_back(checkpoint.model, start, recipe.kept_start)
        _log.info("measuring on the held-out conversations")
        if recipe.calibrate_on:
            held_out.calibrate(checkpoint, recipe.calibrate_on, mixture.held_out[recipe.calibrate_on])
        checkpoint.sample = held_out.sample(mixture.held_out)
        credits = [*checkpoint.provenance.get("training_data", ()), *map(_credit, recipe.sources)]
        checkpoint.provenance |= {
            "training_data": list({line["name"]: line for line in credits}.values()),
            "calibrated_on": recipe.calibrate_on or None,
            "held_out": held_out.figures(checkpoint, mixture.held_out),
        }
        checkpoint.save(out)
    return checkpoint


def move_back(model: nn.Module, start: Mapping[str, Tensor], share: float) -> None:
    weights = model.cpu().state_dict()
    for name, tensor in start.items():
        weights[name].lerp_(tensor, share)


def _student(recipe: Recipe, groups: Sequence[ExampleGroup], data: Path, out: Path) -> Checkpoint:
    """The teacher, trained and cut down. Each stage is kept in `out`."""
    small, large = out / "state of the student", out / "state of the teacher"
    if not is_finished(small, "predictor"):
        if not is_finished(large, "predictor"):
            taught = read_recipe(recipe.folder / recipe.teacher)
            train_predictor(replace(taught, seed=recipe.seed, steps=recipe.steps or taught.steps), data, large)
            _wait_for_all()
        checkpoint = load_checkpoint(large)
        checkpoint.provenance.pop("held_out", None)
        if checkpoint.model.layout.causal:
            raise InputError("a teacher needs an encoder as its backbone, such as MiniLM")
        texts = {text for group in groups for example in group.examples for text in example.replies}
        turns, size = (
            {tokens.ids for tokens in map(checkpoint.packer.reply, texts)},
            (recipe.heads, recipe.feed_forward),
        )
        steps = recipe.steps or recipe.distilling_steps
        checkpoint.model.backbone = distilled(checkpoint.model.backbone, list(turns), size, recipe.seed, steps, out)
        if not distributed.is_initialized() or distributed.get_rank() == 0:
            checkpoint.save(small)
        _wait_for_all()
    return load_checkpoint(small)


def _wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


def _credit(source: Source) -> dict[str, str]:
    if source.corpus:
        return credit(source.corpus)
    path = Path(source.cases)
    # A manifest holds no path of the machine that made it, but a glob alone says nothing.
    return {"name": "/".join(path.parts[-2:]) if path.name.startswith("*") else path.name, "licence": source.licence}
