"""Runs a recipe on the transformers `Trainer`."""

import json
import logging
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer, TrainingArguments, set_seed

from dissat.errors import InputError
from dissat_training.corpora.catalogue import look_up
from dissat_training.predictor import held_out
from dissat_training.predictor.batching import Batches, Collator
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone
from dissat_training.predictor.examples import PLAIN_SCALE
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


def train_predictor(recipe: Recipe, data: Path, out: Path) -> Checkpoint:
    """Train into the folder `out`. The same call again goes on from the last saved step."""
    state = out / "state"
    _check_folder(out, recipe)
    set_seed(recipe.seed)
    mixture = mix(recipe, data)
    checkpoint = from_backbone(recipe.backbone, recipe.limits)
    checkpoint.model.freeze(recipe.frozen_layers)
    named = {r.scale for stretch in mixture.train for example in stretch.examples for r in example.ratings}
    scales = [PLAIN_SCALE, *sorted(named - {PLAIN_SCALE})]
    dealt = deal(mixture.train, recipe.batch_words, checkpoint.model.layout.causal)
    learner = _Learner(checkpoint.model, len(scales))
    trainer = Trainer(
        learner,
        _arguments(recipe, state),
        data_collator=itemgetter(0),
        train_dataset=Batches(dealt, Collator(checkpoint.packer, scales), recipe.seed),
        optimizers=(_optimizer(learner, recipe), None),
    )
    (out / "recipe.json").write_text(_settings(recipe))
    with redirect_stdout(sys.stderr):  # The Trainer prints its progress.
        trainer.train(resume_from_checkpoint=_last_saved(state))
    if trainer.is_world_process_zero():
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


def _settings(recipe: Recipe) -> str:
    return json.dumps({k: v for k, v in asdict(recipe).items() if k not in ("folder", "save_every")}, indent=2)


def _check_folder(out: Path, recipe: Recipe) -> None:
    earlier = out / "recipe.json"
    if earlier.is_file():
        if earlier.read_text() != _settings(recipe):
            raise InputError(f"{out} holds a run with other settings (see {earlier}); choose another --out")
    elif out.exists() and (not out.is_dir() or any(path.name != "state" for path in out.iterdir())):
        raise InputError(f"{out} is not empty and holds no training run; choose another --out")


def _last_saved(state: Path) -> str | None:
    """The Trainer writes trainer_state.json last, so a save that was cut off is passed over."""
    complete = [path.parent for path in state.glob("checkpoint-*/trainer_state.json") if path.stat().st_size]
    return str(max(complete, key=lambda path: int(path.name.rpartition("-")[2]))) if complete else None


def _arguments(recipe: Recipe, state: Path) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(state),
        seed=recipe.seed,
        max_steps=recipe.steps or -1,
        num_train_epochs=1,
        per_device_train_batch_size=1,  # An item of `Batches` is a whole batch.
        warmup_ratio=0.04,
        max_grad_norm=5.0,
        logging_steps=25,
        save_steps=recipe.save_every,
        save_total_limit=2,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
    )
    # With several GPUs in one process, the Trainer would cut a batch's grid apart.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _optimizer(learner: _Learner, recipe: Recipe) -> torch.optim.Optimizer:
    backbone = [parameter for parameter in learner.predictor.backbone.parameters() if parameter.requires_grad]
    head = [*learner.predictor.head.parameters(), *learner.objective.parameters()]
    groups: list[dict[str, Any]] = [
        {"params": backbone, "lr": recipe.learning_rate},
        {"params": head, "lr": recipe.head_learning_rate},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)


def _credit(source: Source) -> dict[str, str]:
    if source.cases:
        return {"name": Path(source.cases).name, "licence": source.licence}
    corpus = look_up(source.corpus)[2]
    return {"name": source.corpus, "licence": corpus.licence, "credit": corpus.credit}
