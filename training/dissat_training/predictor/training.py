"""Trains a predictor by a recipe."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import set_seed

from dissat.errors import InputError
from dissat_training.backbones.pretrained import check_positions, freeze
from dissat_training.checkpoints import is_finished
from dissat_training.claims import claim_folder
from dissat_training.corpora.catalogue import credit
from dissat_training.loop import fit, place_among_processes, wait_for_all
from dissat_training.predictor import held_out
from dissat_training.predictor.batching import Batches, Collator, scales_of
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone, load_checkpoint
from dissat_training.predictor.distilling import narrowed
from dissat_training.predictor.examples import REHEARSAL_SCALE, ExampleGroup
from dissat_training.predictor.losses import Objective
from dissat_training.predictor.mixture import Mixture, fingerprints, into_batches, mix
from dissat_training.predictor.model import Predictor
from dissat_training.predictor.next_turns import with_silver
from dissat_training.predictor.recipe import Recipe, Source
from dissat_training.predictor.thinning import imitate, with_layers
from dissat_training.predictor.tutor.lessons import tutored
from dissat_training.predictor.tutor.model import TUTOR, Tutor, load_tutor
from dissat_training.predictor.tutor.training import train_tutor
from dissat_training.schedule import Schedule

_log = logging.getLogger(__name__)
_TEACHER = "state of the teacher"

# The model, the sources that it learned from, and whether this is the first process under torchrun.
_Trained = tuple[Checkpoint, Sequence[Source], bool]


class _Learner(nn.Module):
    def __init__(self, predictor: Predictor, scales: int) -> None:
        super().__init__()
        self.predictor, self.objective = predictor, Objective(scales, predictor.layout.attends)

    def forward(self, inputs: Mapping[str, Any], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"loss": self.objective(self.predictor(inputs), targets)}


def learn(
    checkpoint: Checkpoint,
    groups: Sequence[ExampleGroup],
    batch_words: int,
    schedule: Schedule,
    out: Path,
    plain: Sequence[str] = (),
    rehearsed: Checkpoint | None = None,
) -> bool:
    """True in the first process under torchrun. Ratings on the scales in `plain` are taken as they stand."""
    scales = scales_of(groups, plain, [REHEARSAL_SCALE] if rehearsed else [])
    dealt = into_batches(groups, batch_words, checkpoint.model.layout)
    batches = Batches(
        dealt,
        Collator(checkpoint.packer, scales, partial(rehearsed.risks, rough=True) if rehearsed else None),
        schedule.seed,
    )
    return fit(_Learner(checkpoint.model, 1 + max(scales.values())), checkpoint.model.backbone, batches, schedule, out)


def train_predictor(recipe: Recipe, data: Path, out: Path, begun: Checkpoint | None = None) -> Checkpoint:
    """Train into the folder `out`. The same call again goes on from the last saved step.

    `begun` is a model to go on from, in place of the recipe's backbone, teacher or start.
    """
    read = fingerprints(recipe, data, with_earlier=begun is None)
    claim_folder(out, recipe, read | {"the model to go on from": begun and begun.digest}, ("folder", "save_every"))
    mixture = mix(recipe, data)
    checkpoint, sources, is_first = (_thinned if recipe.layers else _taught)(recipe, mixture, data, out, begun)
    if is_first:
        _log.info("measuring on the held-out conversations")
        if recipe.calibrate_on:
            held_out.calibrate(checkpoint, {name: mixture.held_out[name] for name in recipe.calibrators})
        checkpoint.sample = held_out.sample(mixture.held_out)
        credits = [*checkpoint.provenance.get("training_data", ()), *map(_credit, sources)]
        checkpoint.provenance |= {
            "training_data": list({line["name"]: line for line in credits}.values()),
            "calibrated_on": recipe.calibrate_on or None,
            "held_out": held_out.figures(checkpoint, mixture.held_out),
        }
        checkpoint.save(out)
    return checkpoint


def _thinned(recipe: Recipe, mixture: Mixture, data: Path, out: Path, begun: Checkpoint | None) -> _Trained:
    """It sees no labels. Learning the task again would make it another model, better here and worse there."""
    if not begun and not recipe.teacher:
        raise InputError('a recipe with "layers" needs a "teacher", or --model')
    checkpoint = begun or _earlier(recipe, data, out / _TEACHER)
    teacher = checkpoint.model
    if not teacher.layout.attends:
        raise InputError('"layers" is for a teacher that attends')
    dealt = into_batches(mixture.train, recipe.batch_words, teacher.layout)
    batches = Batches(dealt[::-1], Collator(checkpoint.packer, scales_of(mixture.train)), recipe.seed)
    checkpoint.model = with_layers(teacher, recipe.layers)
    schedule = replace(recipe.schedule, steps=recipe.steps or recipe.distilling_steps)
    return checkpoint, recipe.sources, imitate(checkpoint.model, teacher, batches, schedule, out)


def _taught(recipe: Recipe, mixture: Mixture, data: Path, out: Path, begun: Checkpoint | None) -> _Trained:
    if recipe.silver_weight:
        mixture.train = with_silver(mixture.train, recipe.silver_weight, out / "state of silver labels.json")
    checkpoint = begun
    if checkpoint is None and recipe.teacher:
        checkpoint = _student(recipe, mixture.train, data, out)
    elif checkpoint is None and recipe.start:
        checkpoint = _earlier(recipe, data, out / "state of the start")
    set_seed(recipe.seed)
    checkpoint = checkpoint or from_backbone(recipe.backbone, recipe.limits)
    if recipe.explain and not checkpoint.model.layout.causal and not checkpoint.model.critic:
        checkpoint.model.add_critic()
    rehearsed = None
    if any(source.rehearsal for source in recipe.sources):
        rehearsed = load_checkpoint(out / _TEACHER) if recipe.teacher and not begun else copy.deepcopy(checkpoint)
    sources = recipe.sources
    if recipe.tutor:
        own, folder = recipe.stage(recipe.tutor), out / "state of the tutor"
        shares = {source.name: source.tutored for source in sources if source.tutored}
        judges = _tutor(own, data, folder), rehearsed or checkpoint
        if recipe.steps:  # The tutor is slow, so it labels no more than the run will read.
            dealt = into_batches(mixture.train, recipe.batch_words, checkpoint.model.layout)
            mixture.train = mixture.train[: math.ceil(len(mixture.train) * recipe.steps / len(dealt))]
        mixture.train = tutored(mixture.train, mixture.held_out, shares, judges, folder / "scores")
        sources, checkpoint.provenance["tutor"] = [*own.sources, *sources], judges[0].base_model
    if recipe.attends:
        _grow(checkpoint.model, recipe.limits)
    freeze(checkpoint.model.backbone, recipe.frozen_layers)
    start = {name: tensor.clone() for name, tensor in checkpoint.model.state_dict().items() if recipe.kept_start}
    # One calibration can suit several sources only if the model itself has learned their levels.
    plain = recipe.calibrators if len(recipe.calibrators) > 1 else []
    if is_first := learn(checkpoint, mixture.train, recipe.batch_words, recipe.schedule, out, plain, rehearsed):
        _move_back(checkpoint.model, start, recipe.kept_start)
    return checkpoint, sources, is_first


def _move_back(model: nn.Module, start: Mapping[str, Tensor], share: float) -> None:
    weights = model.cpu().state_dict()
    for name, tensor in start.items():
        weights[name].lerp_(tensor, share)


def _grow(model: Predictor, limits: Mapping[str, int]) -> None:
    if model.layout.causal:
        raise InputError("attends is for an encoder, such as MiniLM; a causal model sees its context anyway")
    layout = replace(model.layout, attends=True).within(limits)
    if layout.turns != model.layout.turns:
        raise InputError(f"[limits]: the model that this one goes on from reads {model.layout.turns} turns")
    check_positions(layout, model.backbone.config)
    model.grow(layout)


def _earlier(recipe: Recipe, data: Path, out: Path) -> Checkpoint:
    """The model of the recipe's teacher or start."""
    if not is_finished(out, "predictor"):
        train_predictor(recipe.stage(recipe.earlier), data, out)
        wait_for_all()
    checkpoint = load_checkpoint(out)
    checkpoint.provenance.pop("held_out", None)
    return checkpoint


def _student(recipe: Recipe, groups: Sequence[ExampleGroup], data: Path, out: Path) -> Checkpoint:
    """The teacher, trained and cut down. Each stage is kept in `out`."""
    small = out / "state of the student"
    if not is_finished(small, "predictor"):
        checkpoint = _earlier(recipe, data, out / _TEACHER)
        model, steps = checkpoint.model, recipe.steps or recipe.distilling_steps
        if model.layout.causal:
            raise InputError("a teacher needs an encoder as its backbone, such as MiniLM")
        if model.layout.attends:
            raise InputError('a teacher that attends is cut down by "layers"')
        texts = {text for group in groups for example in group.examples for text in example.replies}
        turns = list({tokens.ids for tokens in map(checkpoint.packer.reply, texts)})
        size = recipe.heads, recipe.feed_forward
        model.backbone = narrowed(model.backbone, turns, size, recipe.seed, steps, out)
        if place_among_processes()[0] == 0:
            checkpoint.save(small)
        wait_for_all()
    return load_checkpoint(small)


def _tutor(recipe: Recipe, data: Path, out: Path) -> Tutor:
    if not is_finished(out, TUTOR):
        train_tutor(recipe, mix(recipe, data).train, out)
        wait_for_all()
    return load_tutor(out)


def _credit(source: Source) -> dict[str, str]:
    if source.corpus:
        return credit(source.corpus)
    path = Path(source.cases)
    # A manifest holds no path of the machine that made it, but a glob alone says nothing.
    return {"name": "/".join(path.parts[-2:]) if path.name.startswith("*") else path.name, "licence": source.licence}
