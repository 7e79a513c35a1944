"""Trains a tutor by a recipe, on the examples and with the objective of the scorer."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import set_seed

from dissat_training.loop import fit
from dissat_training.predictor.batching import Batches, scales_of, targets_in_context
from dissat_training.predictor.examples import Example, ExampleGroup
from dissat_training.predictor.in_context import is_compared, widened
from dissat_training.predictor.losses import Objective
from dissat_training.predictor.recipe import Recipe
from dissat_training.predictor.tutor.model import Tutor, TutorModel, untaught_tutor
from dissat_training.predictor.tutor.trees import Trees

_LONGEST_WORDS = 120


class _Learner(nn.Module):
    def __init__(self, tutor: TutorModel, scales: int) -> None:
        super().__init__()
        self.tutor, self.objective = tutor, Objective(scales, attends=True)

    def forward(self, inputs: Mapping[str, Any], targets: Mapping[str, Tensor]) -> dict[str, Tensor]:
        risk = self.tutor(**inputs).expand(targets["bad"].shape)
        return {"loss": self.objective([-risk, risk], targets)}


class _Collator:
    def __init__(self, trees: Trees, scales: Mapping[str, int]) -> None:
        self._trees, self._scales = trees, scales

    def batch(self, examples: Sequence[Example], rng: random.Random) -> dict[str, Any]:
        # The tutor judges no unfinished replies.
        wider = [replace(widened(example, examples, rng), openings=()) for example in examples]
        compared = [example for example in wider if is_compared(example)] or wider[:1]
        inputs, columns = self._trees(compared)
        return {
            "inputs": inputs,
            "targets": targets_in_context(compared, columns, self._scales, len(inputs["members"])),
        }


def _dealt(groups: Sequence[ExampleGroup], words: int) -> Iterator[list[ExampleGroup]]:
    """Batches of about `words` words. A group stays whole, as its examples share their passages."""
    batch: list[ExampleGroup] = []
    room = words
    for group in groups:
        # The turns that lead up to a case teach only beside a whole batch of others, which the tutor cannot afford.
        own = [example for example in group.examples if is_compared(example)]
        texts = {text for e in own for text in (e.system, *e.replies, *(turn.text for turn in e.context)) if text}
        texts |= {use.result for example in own for use in example.tools if use.result}
        if own:
            batch.append(replace(group, examples=tuple(own)))
            room -= sum(min(text.count(" ") + 1, _LONGEST_WORDS) for text in texts)
        if room <= 0:
            yield batch
            batch, room = [], words
    if batch:
        yield batch


def train_tutor(recipe: Recipe, groups: Sequence[ExampleGroup], out: Path) -> Tutor:
    """Train into the folder `out`, going on from the last step saved there."""
    set_seed(recipe.seed)
    tutor, scales = untaught_tutor(recipe.backbone, recipe.frozen_layers), scales_of(groups)
    batches = Batches([*_dealt(groups, recipe.batch_words)], _Collator(tutor.trees, scales), recipe.seed)
    if fit(_Learner(tutor.model, 1 + max(scales.values())), tutor.model.backbone, batches, recipe.schedule, out):
        tutor.save(out)
    return tutor
