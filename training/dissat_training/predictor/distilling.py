"""A smaller backbone from a trained one: narrowed, then taught to give the same states."""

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
from dissat_training.loop import fit
from dissat_training.precision import mixed_precision
from dissat_training.predictor.batching import padded
from dissat_training.predictor.model import form_layer, members_of
from dissat_training.schedule import Schedule

_BLOCK_SLOTS = 512
_BLOCKS_PER_STEP = 2
_PRUNING_BLOCKS = 90
_LEARNING_RATE = 2.5e-4
# Conversations use few of the words that the teacher knows, so this share is swapped for any word.
_SWAPPED = 0.07
_SUM_WEIGHT = 6


def swapped(ids: Tensor, swappable: Tensor, words: int, generator: torch.Generator | None = None) -> Tensor:
    chosen = (torch.rand(ids.shape, generator=generator).to(ids.device) < _SWAPPED) & swappable
    return torch.where(chosen, torch.randint(words, ids.shape, generator=generator).to(ids.device), ids)


def swapped_block(block: Tensor, words: int, generator: torch.Generator | None = None) -> Tensor:
    return swapped(block, (block >= 0) & (torch.arange(block.shape[1], device=block.device) > 0), words, generator)


def state_error(ours: Tensor, theirs: Tensor) -> Tensor:
    return functional.mse_loss(ours.float(), theirs.float()) / theirs.float().var(0).mean()


def sum_error(ours: Tensor, theirs: Tensor, members: Tensor) -> Tensor:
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
            losses += map(state_error, found[1:], wanted[1:])
            losses += [sum_error(found[layer], wanted[layer], members) for layer in (-1, form_layer(teacher.config))]
        return {"loss": torch.stack(losses).sum() / len(blocks)}


def narrowed(teacher: Any, turns: Sequence[Ids], size: tuple[int, int], seed: int, steps: int, out: Path) -> Any:
    """A backbone with `size` heads and feed-forward units in each layer."""
    generator, words = torch.Generator().manual_seed(seed), teacher.config.vocab_size
    blocks = [swapped_block(padded(chunk, -1), words, generator) for chunk in chunks(turns, _BLOCK_SLOTS)]
    random.Random(seed).shuffle(blocks)
    student = pruned(teacher.eval(), blocks[:_PRUNING_BLOCKS], *size)
    student.requires_grad_(True)
    freeze(student, 0)
    batches = [{"blocks": blocks[i : i + _BLOCKS_PER_STEP]} for i in range(0, len(blocks), _BLOCKS_PER_STEP)]
    fit(_Narrow(student, teacher), student, batches, Schedule(_LEARNING_RATE, 0, seed, steps), out, " of distilling")
    return student.cpu()
