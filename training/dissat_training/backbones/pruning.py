"""Narrows a BERT in one pass: fewer attention heads and feed-forward units, in every layer.

Units are dropped by the error that their loss would cause (Optimal Brain Surgeon). The layer that read them is then
refitted by least squares to the whole model's states, which also takes up the error of the layers below.
"""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dissat.errors import InputError
from dissat_training.backbones.pretrained import keep_heads

_UNITS_AT_ONCE = 32
_DAMPING = 1e-4
_RIDGE = 1e-3


@torch.no_grad()
def pruned(whole: Any, blocks: Sequence[Tensor], heads: int, feed_forward: int) -> Any:
    """`blocks` are sample turns as token ids, padded with -1."""
    config = whole.config
    most_heads = getattr(config, "heads_kept", config.num_attention_heads)
    if not (0 < heads <= most_heads and 0 < feed_forward <= config.intermediate_size):
        most = f"{most_heads} and {config.intermediate_size}"
        raise InputError(f"heads and feed_forward are from 1 up to the teacher's {most}")
    narrow, width = copy.deepcopy(whole), config.hidden_size // config.num_attention_heads
    keep_heads(narrow, heads)
    narrow.config.intermediate_size = feed_forward

    def tokens(states: Sequence[Tensor]) -> Tensor:
        return torch.cat([state[block >= 0] for state, block in zip(states, blocks, strict=True)])

    def attended(layer: Any, states: Sequence[Tensor]) -> list[Tensor]:
        masks = (torch.where(block >= 0, 0.0, -1e9)[:, None, None] for block in blocks)
        return [layer.attention.self(state, mask)[0] for state, mask in zip(states, masks, strict=True)]

    def narrowed(
        old: Any, new: Any, units: tuple[list[Tensor], list[Tensor]], states: list[list[Tensor]], keep: int, size: int
    ) -> Tensor:
        """For one output block: refit it, move both models' `states` past it, and say which units stay."""
        read = tokens(units[1])
        kept = _least_missed(read, old.dense.weight * old.LayerNorm.weight[:, None], keep, size)
        wanted = old.dense(tokens(units[0])) + tokens(states[0]) - tokens(states[1])
        _refit(new.dense, read[:, kept], wanted, old.dense.weight[:, kept])
        states[0] = list(map(old, units[0], states[0]))
        states[1] = list(map(new, [unit[..., kept] for unit in units[1]], states[1]))
        return kept

    states = [[whole.embeddings(block.clamp(min=0)) for block in blocks]] * 2
    for old, new in zip(whole.encoder.layer, narrow.encoder.layer, strict=True):
        units = attended(old, states[0]), attended(old, states[1])
        kept = narrowed(old.attention.output, new.attention.output, units, states, heads * width, width)
        for part in ("query", "key", "value"):
            source = getattr(old.attention.self, part)
            _assign(getattr(new.attention.self, part), source.weight[kept], source.bias[kept])
        units = list(map(old.intermediate, states[0])), list(map(old.intermediate, states[1]))
        kept = narrowed(old.output, new.output, units, states, feed_forward, 1)
        _assign(new.intermediate.dense, old.intermediate.dense.weight[kept], old.intermediate.dense.bias[kept])
    return narrow


def _least_missed(inputs: Tensor, weight: Tensor, keep: int, size: int) -> Tensor:
    """The `keep` input channels to keep, in whole groups of `size`."""
    inverse = torch.linalg.inv(inputs.T.cov().double() + _DAMPING * torch.eye(inputs.shape[1])).float()
    alive = torch.arange(inputs.shape[1])
    while len(alive) > keep:
        groups = torch.arange(len(alive)).view(-1, size)
        columns = weight[:, groups].transpose(0, 1)
        errors = (columns @ inverse[groups[:, :, None], groups[:, None]].inverse() * columns).sum((1, 2))
        gone = groups[errors.argsort()[: max(1, min(_UNITS_AT_ONCE, len(alive) - keep) // size)]].flatten()
        left = ~torch.isin(torch.arange(len(alive)), gone)
        share = torch.linalg.solve(inverse[gone][:, gone], inverse[gone][:, left])
        weight = weight[:, left] - weight[:, gone] @ share
        inverse, alive = inverse[left][:, left] - inverse[left][:, gone] @ share, alive[left]
    return alive


def _refit(layer: nn.Linear, inputs: Tensor, wanted: Tensor, start: Tensor) -> None:
    """Least squares, drawn towards `start`."""
    centred = inputs - inputs.mean(0)
    ridge = _RIDGE * len(inputs) * centred.square().mean()
    gram = centred.T @ centred + ridge * torch.eye(inputs.shape[1])
    weight = torch.linalg.solve(gram.double(), (centred.T @ wanted + ridge * start.T).double()).float().T
    _assign(layer, weight, wanted.mean(0) - weight @ inputs.mean(0))


def _assign(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight, layer.bias = nn.Parameter(weight.contiguous()), nn.Parameter(bias.clone())
    layer.out_features, layer.in_features = weight.shape
