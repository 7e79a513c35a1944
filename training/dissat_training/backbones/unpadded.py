"""An encoder's steps in torch, with padding only inside attention, which saves a quarter of a step on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from dissat_training.backbones.families import Layer, describe, layer_states

# From [tokens, 3, heads, width] and the layer's number to [tokens, heads * width].
Attention = Callable[[Tensor, int], Tensor]


class BlockAttention:
    """Each row sees itself alone. `blocks` are token ids padded with -1, and the real tokens lie end to end."""

    def __init__(self, blocks: Sequence[Tensor]) -> None:
        self._masks = [block >= 0 for block in blocks]
        self._sizes = [int(mask.sum()) for mask in self._masks]
        self._places = [(mask.flatten().cumsum(0) - 1, mask.flatten().nonzero()[:, 0]) for mask in self._masks]
        self.token_ids = torch.cat([block[block >= 0] for block in blocks])
        self.positions = torch.cat([mask.nonzero()[:, 1] for mask in self._masks])

    def __call__(self, projected: Tensor, layer: int) -> Tensor:
        attended = []
        for part, mask, (into, back) in zip(projected.split(self._sizes), self._masks, self._places, strict=True):
            queries, keys, values = part.index_select(0, into).unflatten(0, mask.shape).permute(2, 0, 3, 1, 4).unbind()
            mixed = functional.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
            attended.append(mixed.transpose(1, 2).reshape(len(into), -1).index_select(0, back))
        return torch.cat(attended)


class Unpadded:
    """States are [tokens, hidden]."""

    def __init__(self, backbone: Any, attention: Attention) -> None:
        self.architecture, self.part, self._attention = describe(backbone.config, ""), backbone.get_submodule, attention

    def states(self, token_ids: Tensor, positions: Tensor, added: Tensor | int = 0) -> list[Tensor]:
        """`added` joins the embeddings."""
        return layer_states(self.architecture, self, self.embedded(token_ids, positions) + added)

    def embedded(self, token_ids: Tensor, positions: Tensor) -> Tensor:
        a = self.architecture
        x: Tensor = self.part(a.words)(token_ids) + self.part(a.segments).weight[0] + self.part(a.positions)(positions)
        return x

    def heads(self, x: Tensor, layer: Layer) -> Tensor:
        projected = torch.stack([self.part(name)(x) for name in layer.attention_in], 1)
        return self._attention(projected.unflatten(2, (-1, self.architecture.head_width)), layer.number)

    def units(self, x: Tensor, layer: Layer) -> Tensor:
        return functional.gelu(self.part(layer.expand[0])(x))

    def norm(self, x: Tensor, name: str) -> Tensor:
        return self._applied(name, x)

    def attend(self, x: Tensor, layer: Layer) -> Tensor:
        return self._applied(layer.attention_out, self.heads(x, layer))

    def feed(self, x: Tensor, layer: Layer) -> Tensor:
        return self._applied(layer.contract, self.units(x, layer))

    def add(self, x: Tensor, change: Tensor) -> Tensor:
        return x + change

    def _applied(self, name: str, x: Tensor) -> Tensor:
        output: Tensor = self.part(name)(x)
        return output
