"""ModernBERT's forward pass over trees of passages, in which each passage sees itself and those that lead to it.

A conversation is then read once for all its replies, and once for all its turns. transformers' own pass takes no
such mask in version 4.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_UNSEEN = -1e4


def modern_states(
    backbone: Any, token_ids: Tensor, positions: Tensor, sees: Sequence[Tensor], added: Tensor, added_at: int
) -> Tensor:
    """The last states, as [tokens, hidden], of trees that lie end to end.

    Args:
        sees: For each tree, [tokens, tokens]: whether the row's token sees the column's.
        added: Joins the states below the layer `added_at`.
    """
    config, sizes = backbone.config, [len(mask) for mask in sees]
    width = config.hidden_size // config.num_attention_heads
    near = [(own[:, None] - own).abs() <= config.local_attention // 2 for own in positions.split(sizes)]
    masks = {
        "full_attention": [torch.where(mask, 0, _UNSEEN) for mask in sees],
        "sliding_attention": [torch.where(mask & close, 0, _UNSEEN) for mask, close in zip(sees, near, strict=True)],
    }
    steps = torch.arange(0, width, 2, device=positions.device) / width
    angles = {kind: (positions[:, None] / base**steps).repeat(1, 2) for kind, base in _rotary_bases(config).items()}
    turns = {kind: (angle.cos(), angle.sin()) for kind, angle in angles.items()}

    x = backbone.embeddings(token_ids[None])[0]
    for number, layer in enumerate(backbone.layers):
        kind = "sliding_attention" if number % getattr(config, "global_attn_every_n_layers", 3) else "full_attention"
        x = x + added if number == added_at else x
        projected = layer.attn.Wqkv(layer.attn_norm(x)).view(len(x), 3, -1, width).permute(1, 2, 0, 3)
        turned, values = projected.split([2, 1])
        first, second = turned.chunk(2, -1)
        cos, sin = (part.to(turned.dtype) for part in turns[kind])
        queries, keys = (turned * cos + torch.cat([-second, first], -1) * sin).unbind()
        trees = zip(*(part.split(sizes, 1) for part in (queries, keys, values[0])), masks[kind], strict=True)
        attended = [
            functional.softmax(torch.baddbmm(mask, q, k.mT, alpha=width**-0.5), -1) @ v for q, k, v, mask in trees
        ]
        x = x + layer.attn.Wo(torch.cat(attended, 1).transpose(0, 1).flatten(1))
        x = x + layer.mlp(layer.mlp_norm(x))
    states: Tensor = backbone.final_norm(x)
    return states


def _rotary_bases(config: Any) -> dict[str, float]:
    if parameters := getattr(config, "rope_parameters", None):  # As transformers 5 names them.
        return {kind: own["rope_theta"] for kind, own in parameters.items()}
    return {"full_attention": config.global_rope_theta, "sliding_attention": config.local_rope_theta}
