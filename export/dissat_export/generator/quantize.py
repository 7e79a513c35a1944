"""A generator's weights as int8. For each projection,

    y = ((x - centre) * smoothing) @ (weight * scale) + bias

and the graph gives each token's (x - centre) * smoothing its own step.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dissat_export.generator.parts import Parts
from dissat_export.graphs.quantize import EMBEDDING_LEVELS, coarse, rounded

# Without VNNI, x86 adds two u8 x s8 products in 16 bits. The scorer's 63 levels rule out overflow, but cost a language
# model 4% in perplexity. With these bounds on one weight and on the sum of two neighbours, it takes two large inputs
# side by side, which is rare. With 127 for one weight, a single large input will do, and SmolLM2-360M misses its check.
WEIGHT_LEVELS, PAIR_LEVELS = 96, 160
# Of each prompt. Its opening is the same every time, and its first token's states are far larger than any other's.
_LAST_TOKENS = 48


def inputs_seen(parts: Parts, run: Callable[[], object]) -> dict[str, Tensor]:
    """Each projection's inputs while `run` drives the model, as [tokens, channels]."""
    seen: dict[str, list[Tensor]] = {name: [] for name in parts.projections}

    def record(name: str, _: object, inputs: tuple[Tensor, ...]) -> None:
        seen[name].append(inputs[0].flatten(0, -2)[1:][-_LAST_TOKENS:].clone())

    hooks = [p.modules[0].register_forward_pre_hook(partial(record, name)) for name, p in parts.projections.items()]
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()
    return {name: torch.cat(seen.pop(name)) for name in parts.projections}


def _size(values: Tensor, axis: int) -> Tensor:
    """Between the typical value and the peak."""
    return coarse(values.square().square().mean(axis).pow(1 / 4))


def _rounded_in_pairs(matrix: Tensor) -> tuple[Tensor, Tensor]:
    pairs = matrix[:-1:2] + matrix[1::2]
    scale = (pairs.abs().amax(0) / PAIR_LEVELS).maximum(matrix.abs().amax(0) / WEIGHT_LEVELS).clamp(min=1e-7)
    return (matrix / scale).round().to(torch.int8), scale


def quantize(parts: Parts, seen: Mapping[str, Tensor]) -> dict[str, NDArray[Any]]:
    tensors = dict(parts.plain)
    tensors["words.weight"], tensors["words.scale"] = rounded(parts.words, 1, EMBEDDING_LEVELS)
    for name, projection in parts.projections.items():
        matrix, bias, centre = projection.matrix, projection.bias, seen[name].mean(0)
        if name == "head":  # What all words share is large, and the softmax ignores it.
            matrix = matrix - matrix.mean(1, keepdim=True)
        relative = matrix / matrix.square().mean(0).sqrt().clamp(min=1e-8)
        smoothing = (_size(relative, 1) / _size(seen[name] - centre, 0)).sqrt()
        tensors[f"{name}.centre"], tensors[f"{name}.smoothing"] = centre, smoothing
        tensors[f"{name}.bias"] = centre @ matrix + (0 if bias is None else bias)
        tensors[f"{name}.weight"], tensors[f"{name}.scale"] = _rounded_in_pairs(matrix / smoothing[:, None])
    return {name: np.asarray(tensor) for name, tensor in tensors.items()}


def largest_product(parts: Parts, tensors: Mapping[str, NDArray[Any]]) -> float:
    """Inputs lie within -1 to 1, so no text can make a product exceed this."""
    sums = (np.abs(tensors[f"{name}.weight"]).sum(0) * tensors[f"{name}.scale"] for name in parts.projections)
    return max(float(columns.max()) for columns in sums)
