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
from dissat_training.backbones.families import Layer, layer_states
from dissat_training.backbones.pretrained import keep_heads
from dissat_training.backbones.unpadded import BlockAttention, Unpadded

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
    narrow = copy.deepcopy(whole)
    keep_heads(narrow, heads)
    narrow.config.intermediate_size = feed_forward
    attention = BlockAttention(blocks)
    steps = Unpadded(whole, attention)
    embedded = steps.embedded(attention.token_ids, attention.positions)
    layer_states(steps.architecture, _Narrowing(steps, narrow, heads, feed_forward), (embedded, embedded))
    return narrow


# The whole model's states, and the narrow one's.
_Pair = tuple[Tensor, Tensor]


class _Narrowing:
    """A forward pass of both models, which narrows each block as it comes to it."""

    def __init__(self, whole: Unpadded, narrow: Any, heads: int, feed_forward: int) -> None:
        self._whole, self._narrow, self._heads, self._feed_forward = whole, narrow.get_submodule, heads, feed_forward

    def norm(self, x: _Pair, name: str) -> _Pair:
        return self._whole.norm(x[0], name), self._whole.norm(x[1], name)

    def add(self, x: _Pair, change: _Pair) -> _Pair:
        return x[0] + change[0], x[1] + change[1]

    def attend(self, x: _Pair, layer: Layer) -> _Pair:
        units = self._whole.heads(x[0], layer), self._whole.heads(x[1], layer)
        names, width = (*layer.attention_in, layer.attention_out), self._whole.architecture.head_width
        return self._narrowed(x, units, names, layer.attention_norm, self._heads * width, width)

    def feed(self, x: _Pair, layer: Layer) -> _Pair:
        units = self._whole.units(x[0], layer), self._whole.units(x[1], layer)
        return self._narrowed(x, units, (*layer.expand, layer.contract), layer.feed_forward_norm, self._feed_forward, 1)

    def _narrowed(self, x: _Pair, units: _Pair, names: Sequence[str], norm: str, keep: int, size: int) -> _Pair:
        """`names` are the layers that make the units, and last the one that reads them."""
        old, new = self._whole.part(names[-1]), self._narrow(names[-1])
        kept = _least_missed(units[1], old.weight * self._whole.part(norm).weight[:, None], keep, size)
        change = old(units[0])
        _refit(new, units[1][:, kept], change + x[0] - x[1], old.weight[:, kept])
        for name in names[:-1]:
            _assign(self._narrow(name), self._whole.part(name).weight[kept], self._whole.part(name).bias[kept])
        return change, new(units[1][:, kept])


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
