"""A smaller encoder from a trained one: pruned, then taught to give the same states."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.engine.packing import Ids, chunks
from dissat_training.backbones.pretrained import freeze
from dissat_training.backbones.pruning import pruned
from dissat_training.backbones.unpadded import BlockAttention, Unpadded
from dissat_training.loop import Schedule, fit
from dissat_training.precision import mixed_precision
from dissat_training.predictor.batching import padded
from dissat_training.predictor.model import form_layer, members_of

_BLOCK_SLOTS = 512
_BLOCKS_PER_STEP = 2
_PRUNING_BLOCKS = 90
_LEARNING_RATE = 2.5e-4
# Conversations use few of the words that the teacher knows, so this share is swapped for any word.
_SWAPPED = 0.07


class _Pupil(nn.Module):
    def __init__(self, student: Any, teacher: Any) -> None:
        super().__init__()
        # In a tuple, the teacher stays out of the optimiser and the saved steps.
        self.student, self._teacher = student, (teacher,)

    def forward(self, blocks: Sequence[Tensor]) -> dict[str, Tensor]:
        teacher, losses = self._teacher[0].to(self.student.device), []
        for block in blocks:
            rows, members = BlockAttention([block]), members_of((block >= 0).sum(1))
            with torch.no_grad():
                wanted = Unpadded(teacher, rows).states(rows.token_ids, rows.positions)
            with mixed_precision(self.student):
                found = Unpadded(self.student, rows).states(rows.token_ids, rows.positions)
            for ours, theirs in zip(found[1:], wanted[1:], strict=True):
                losses.append(functional.mse_loss(ours.float(), theirs) / theirs.var(0).mean())
            for layer in (-1, form_layer(teacher.config)):
                sums = [members @ states[layer].float() for states in (found, wanted)]
                losses.append(6 * (1 - functional.cosine_similarity(sums[0], sums[1]).mean()))
        return {"loss": torch.stack(losses).sum() / len(blocks)}


def distilled(teacher: Any, turns: Sequence[Ids], size: tuple[int, int], seed: int, steps: int, out: Path) -> Any:
    """`size` is the heads and feed-forward units to keep in each layer."""
    generator, blocks = torch.Generator().manual_seed(seed), []
    for chunk in chunks(turns, _BLOCK_SLOTS):
        block = padded(chunk, -1)
        swapped = (torch.rand(block.shape, generator=generator) < _SWAPPED) & (block >= 0)
        swapped[:, 0] = False
        anything = torch.randint(teacher.config.vocab_size, block.shape, generator=generator)
        blocks.append(torch.where(swapped, anything, block))
    random.Random(seed).shuffle(blocks)
    student = pruned(teacher.eval(), blocks[:_PRUNING_BLOCKS], *size)
    student.requires_grad_(True)
    freeze(student, 0)
    batches = [{"blocks": blocks[i : i + _BLOCKS_PER_STEP]} for i in range(0, len(blocks), _BLOCKS_PER_STEP)]
    fit(_Pupil(student, teacher), student, batches, Schedule(_LEARNING_RATE, 0, seed, steps), out, " of distilling")
    return student.cpu()
