"""A checkpoint's parameters as int8, under torch's names.

For a linear layer, `name.weight` is int8 [inputs, outputs], and
    y = (x * smoothing) @ (weight * scale) + bias
where a group of layers that read one input has its `smoothing` under the first one's name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dissat_export.architecture import Architecture
from dissat_training.corpora.records import Case
from dissat_training.predictor.checkpoint import Checkpoint

# Without VNNI, x86 adds two u8 x s8 products in 16 bits. Weights of 7 bits cannot overflow that.
_WEIGHT_LEVELS = 63
_EMBEDDING_LEVELS = 127
_TINY = 1e-5


class Activations:
    """What the linear layers see while torch scores `cases`."""

    def __init__(self, checkpoint: Checkpoint, architecture: Architecture, cases: Sequence[Case]) -> None:
        self._squares: dict[nn.Module, Tensor] = {}
        self._model = checkpoint.model
        # The largest value that the CUDA graph would have to hold in fp16.
        self.largest = 0.0
        names = [name for layer in architecture.layers for group in layer.groups for name in group]
        hooks = [self._model.get_submodule(name).register_forward_hook(self._record) for name in names]
        try:
            self.risks = checkpoint.score(cases)
        finally:
            for hook in hooks:
                hook.remove()

    def _record(self, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self._squares[module] = self._squares.get(module, 0) + inputs[0].flatten(0, -2).double().square().sum(
            0
        )
        self.largest = max(self.largest, inputs[0].abs().max().item(), output.abs().max().item())

    def spread(self, name: str) -> Tensor:
        """The size of each input channel, relative to the others."""
        size = self._squares[self._model.get_submodule(name)].sqrt().float()
        return size / size.median().clamp(min=_TINY)


def _rounded(matrix: Tensor, axis: int, levels: int) -> tuple[Tensor, Tensor]:
    scale = matrix.abs().amax(axis, keepdim=True).clamp(min=_TINY) / levels
    return (matrix / scale).round().to(torch.int8), scale.squeeze(axis)


def quantize(
    checkpoint: Checkpoint, architecture: Architecture, seen: Activations
) -> dict[str, NDArray[Any]]:
    tensors = dict(checkpoint.model.state_dict())
    words = f"{architecture.words}.weight"
    tensors[words], tensors[f"{architecture.words}.scale"] = _rounded(tensors[words], 1, _EMBEDDING_LEVELS)
    for group in (group for layer in architecture.layers for group in layer.groups):
        matrices = [
            tensors[f"{name}.weight"] if architecture.causal else tensors[f"{name}.weight"].T
            for name in group
        ]
        # A few channels are far larger than the rest, and would take the whole int8 range. Move half of
        # that into the weights, in steps coarse enough that another machine's sums give the same bytes.
        weight_size = torch.cat(matrices, 1).square().mean(1).sqrt().clamp(min=_TINY)
        imbalance = seen.spread(group[0]).clamp(min=0.25) / (weight_size / weight_size.median())
        smoothing = 2 ** (-imbalance.log2().round() / 2)
        tensors[f"{group[0]}.smoothing"] = smoothing
        for name, matrix in zip(group, matrices, strict=True):
            tensors[f"{name}.weight"], tensors[f"{name}.scale"] = _rounded(
                matrix / smoothing[:, None], 0, _WEIGHT_LEVELS
            )
    return {name: np.asarray(tensor) for name, tensor in tensors.items()}
