"""Where each projection's inputs lie, and how much of their imbalance moves into its weights: see `rounding`."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dissat.responding.rounding import Floats
from dissat_export.generator.parts import Parts
from dissat_export.graphs.quantize import coarse

# Of each prompt. Its opening is the same every time, and its first token's states are far larger than any other's.
_LAST_TOKENS = 48


def calibrate(parts: Parts, run: Callable[[], object]) -> dict[str, Floats]:
    """Each projection's `centre` and `smoothing`, from its inputs while `run` drives the model."""
    seen: dict[str, list[Tensor]] = {name: [] for name in parts.modules}

    def record(name: str, _: object, inputs: tuple[Tensor, ...]) -> None:
        seen[name].append(inputs[0].flatten(0, -2)[1:][-_LAST_TOKENS:].clone())

    hooks = [module.register_forward_pre_hook(partial(record, name)) for name, module in parts.modules.items()]
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()
    found = {}
    for name, projection in parts.sources.projections.items():
        inputs, matrix = torch.cat(seen.pop(name)), torch.from_numpy(projection.matrix(parts.read))
        centre, relative = inputs.mean(0), matrix / matrix.square().mean(1, keepdim=True).sqrt().clamp(min=1e-8)
        found[f"{name}.centre"] = np.asarray(centre)
        found[f"{name}.smoothing"] = np.asarray((_size(relative) / _size(inputs - centre)).sqrt())
    return found


def _size(rows: Tensor) -> Tensor:
    """For each column, between the typical value and the peak."""
    return coarse(rows.square().square().mean(0).pow(1 / 4))
