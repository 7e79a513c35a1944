"""A model's parameters, sorted into those that are rounded and those that stay in fp32."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from dissat.responding.rounding import Floats, Projection, Sources
from dissat_training.backbones.families import Architecture

HEAD = "head"


@dataclass(frozen=True)
class Parts:
    sources: Sources
    # By projection, a module that reads its input.
    modules: Mapping[str, nn.Module]
    parameters: Mapping[str, nn.Parameter]

    def read(self, name: str) -> Floats:
        return np.asarray(self.parameters[name].detach())


def parts_of(model: Any, groups: Iterable[tuple[str, ...]], with_biases: bool) -> Parts:
    """Each group names linear layers of the base model that read one input. Its projection is named for the first."""
    parameters = dict(model.named_parameters())
    names = {parameter: name for name, parameter in parameters.items()}
    layers = {group[0]: [model.base_model.get_submodule(name) for name in group] for group in groups}
    layers[HEAD] = [model.get_output_embeddings()]
    # A model that caps its logits does not ignore what they share.
    is_capped = bool(getattr(model.config, "final_logit_softcapping", None))
    projections = {
        name: Projection(
            tuple(names[layer.weight] for layer in group),
            tuple(names[layer.bias] for layer in group if with_biases and layer.bias is not None),
            transposed=not isinstance(group[0], nn.Linear),
            centred=name == HEAD and not is_capped,
        )
        for name, group in layers.items()
    }
    sources = Sources(names[model.get_input_embeddings().weight], projections)
    return Parts(sources, {name: group[0] for name, group in layers.items()}, parameters)


@torch.no_grad()
def norms_and_positions(model: Any, architecture: Architecture, positions: int) -> dict[str, Floats]:
    base, layers = model.base_model, architecture.layers
    if architecture.positions:
        found = {"places": base.get_submodule(architecture.positions).weight[:positions]}
    else:
        cos, sin = base.rotary_emb(torch.zeros(1), torch.arange(positions)[None])
        found = {"cos": cos[0, :, : architecture.head_width // 2], "sin": sin[0, :, : architecture.head_width // 2]}
    for norm in (architecture.outer_norm, *(n for one in layers for n in (one.attention_norm, one.feed_forward_norm))):
        found |= base.get_submodule(norm).state_dict(prefix=f"{norm}.")
    return {name: np.asarray(tensor.detach()) for name, tensor in found.items()}
