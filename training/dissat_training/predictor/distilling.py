"""A smaller model from a trained one: narrowed or with fewer layers, then taught to give the same states."""

import copy
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.engine.packing import Ids, chunks
from dissat.errors import InputError
from dissat_training.backbones.pretrained import freeze
from dissat_training.backbones.pruning import pruned
from dissat_training.backbones.unpadded import BlockAttention, Unpadded
from dissat_training.loop import Schedule, fit
from dissat_training.precision import mixed_precision
from dissat_training.predictor.batching import Batches, padded
from dissat_training.predictor.grounding import InContext
from dissat_training.predictor.model import Predictor, form_layer, members_of

_BLOCK_SLOTS = 512
_BLOCKS_PER_STEP = 2
_PRUNING_BLOCKS = 90
_LEARNING_RATE = 2.5e-4
# Dropping a layer is a larger loss than narrowing one.
_THINNING_RATE = 5e-4
# Conversations use few of the words that the teacher knows, so this share is swapped for any word.
_SWAPPED = 0.07
_SUM_WEIGHT = 6


def _swapped(ids: Tensor, swappable: Tensor, words: int, generator: torch.Generator | None = None) -> Tensor:
    chosen = (torch.rand(ids.shape, generator=generator).to(ids.device) < _SWAPPED) & swappable
    return torch.where(chosen, torch.randint(words, ids.shape, generator=generator).to(ids.device), ids)


def _swapped_block(block: Tensor, words: int, generator: torch.Generator | None = None) -> Tensor:
    return _swapped(block, (block >= 0) & (torch.arange(block.shape[1], device=block.device) > 0), words, generator)


def _state_error(ours: Tensor, theirs: Tensor) -> Tensor:
    return functional.mse_loss(ours.float(), theirs.float()) / theirs.float().var(0).mean()


def _sum_error(ours: Tensor, theirs: Tensor, members: Tensor) -> Tensor:
    """The heads read each turn as the sum of its states."""
    return _SUM_WEIGHT * (1 - functional.cosine_similarity(members @ ours.float(), members @ theirs.float()).mean())


class _Narrow(nn.Module):
    def __init__(self, student: Any, teacher: Any) -> None:
        super().__init__()
        # In a tuple, the teacher stays out of the optimiser and the saved steps.
        self.student, self._teacher = student, (teacher,)

    def forward(self, blocks: Sequence[Tensor]) -> dict[str, Tensor]:
        teacher = self._teacher[0].to(self.student.device)
        losses: list[Tensor] = []
        for block in blocks:
            rows, members = BlockAttention([block]), members_of((block >= 0).sum(1))
            with torch.no_grad():
                wanted = Unpadded(teacher, rows).states(rows.token_ids, rows.positions)
            with mixed_precision(self.student):
                found = Unpadded(self.student, rows).states(rows.token_ids, rows.positions)
            losses += map(_state_error, found[1:], wanted[1:])
            losses += [_sum_error(found[layer], wanted[layer], members) for layer in (-1, form_layer(teacher.config))]
        return {"loss": torch.stack(losses).sum() / len(blocks)}


def narrowed(teacher: Any, turns: Sequence[Ids], size: tuple[int, int], seed: int, steps: int, out: Path) -> Any:
    """A backbone with `size` heads and feed-forward units in each layer."""
    generator, words = torch.Generator().manual_seed(seed), teacher.config.vocab_size
    blocks = [_swapped_block(padded(chunk, -1), words, generator) for chunk in chunks(turns, _BLOCK_SLOTS)]
    random.Random(seed).shuffle(blocks)
    student = pruned(teacher.eval(), blocks[:_PRUNING_BLOCKS], *size)
    student.requires_grad_(True)
    freeze(student, 0)
    batches = [{"blocks": blocks[i : i + _BLOCKS_PER_STEP]} for i in range(0, len(blocks), _BLOCKS_PER_STEP)]
    fit(_Narrow(student, teacher), student, batches, Schedule(_LEARNING_RATE, 0, seed, steps), out, " of distilling")
    return student.cpu()


class _Thin(nn.Module):
    def __init__(self, student: Predictor, teacher: Predictor) -> None:
        super().__init__()
        self.student, self._teacher = student, (teacher.train(),)

    def forward(self, inputs: Mapping[str, Any], targets: object) -> dict[str, Tensor]:
        student, teacher = self.student, self._teacher[0].to(self.student.backbone.device)
        words, own = student.backbone.config.vocab_size, InContext(**inputs["given"])
        blocks = [_swapped_block(block, words) for block in inputs["blocks"]]
        own = own._replace(token_ids=_swapped(own.token_ids, own.positions > 0, words))
        with torch.no_grad():
            wanted = teacher.states_in_context(blocks, own)
        found = student.states_in_context(blocks, own)
        members = members_of(torch.cat([*((block >= 0).sum(1) for block in blocks), own.lengths]))
        middles = found[form_layer(student.backbone.config)], wanted[form_layer(teacher.backbone.config)]
        errors = [_state_error(*pair) + _sum_error(*pair, members) for pair in (middles, (found[-1], wanted[-1]))]
        return {"loss": errors[0] + 2 * errors[1]}


def with_layers(teacher: Predictor, layers: Sequence[int]) -> Predictor:
    """A copy with only these layers, counted from 0."""
    count = teacher.backbone.config.num_hidden_layers
    known = all(isinstance(layer, int) and 0 <= layer < count for layer in layers)
    if not known or len(layers) < 2 or [*layers] != sorted({*layers}):
        raise InputError(f"layers names two or more of the teacher's layers, from 0 to {count - 1}, in order")
    student = copy.deepcopy(teacher)
    assert student.grounding
    student.backbone.encoder.layer = nn.ModuleList(student.backbone.encoder.layer[layer] for layer in layers)
    student.backbone.config.num_hidden_layers = len(layers)
    student.grounding.attention = nn.Parameter(student.grounding.attention[[*layers]].detach())
    return student


def thinned(teacher: Predictor, layers: Sequence[int], batches: Batches, seed: int, steps: int, out: Path) -> Predictor:
    """A model that attends, with only these layers. It learns the two states that the heads read."""
    student = with_layers(teacher, layers).requires_grad_(False)
    assert student.grounding
    for part in (student.backbone, student.grounding.marks, student.grounding.attention):
        part.requires_grad_(True)
    freeze(student.backbone, 0)
    schedule = Schedule(_THINNING_RATE, _THINNING_RATE, seed, steps)
    fit(_Thin(student, teacher), student.backbone, batches, schedule, out, " of distilling")
    return student.cpu()
