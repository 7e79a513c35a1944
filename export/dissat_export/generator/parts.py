"""The weights of a GPT-2 or a Llama, in one form for both."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dissat.errors import InputError

LLAMAS = ("llama", "mistral", "qwen2")


@dataclass(frozen=True)
class Projection:
    """Linear layers that read one input, with their outputs side by side."""

    modules: tuple[Any, ...]

    @property
    def matrix(self) -> Tensor:
        """[inputs, outputs]. GPT-2's layers are stored that way, and torch's own the other."""
        return torch.cat([m.weight.T if isinstance(m, nn.Linear) else m.weight for m in self.modules], 1).detach()

    @property
    def bias(self) -> Tensor | None:
        return None if self.modules[0].bias is None else torch.cat([m.bias for m in self.modules]).detach()


@dataclass(frozen=True)
class Shape:
    # A Llama has rotary positions, RMS norms and a gated feed-forward layer.
    llama: bool
    layers: int
    heads: int
    cached_heads: int
    width: int
    epsilon: float


@dataclass(frozen=True)
class Parts:
    shape: Shape
    words: Tensor
    projections: dict[str, Projection]
    # Norms and positions, which stay in fp32.
    plain: dict[str, Tensor]


def check_supported(config: Any) -> None:
    settings: dict[str, object]
    if config.model_type == "gpt2":
        settings = {"activation_function": "gelu_new", "scale_attn_weights": True}
        settings |= {"scale_attn_by_inverse_layer_idx": False}
    elif config.model_type in LLAMAS:
        settings = {"hidden_act": "silu"}
    else:
        raise InputError(
            f'a generator of type "{config.model_type}" cannot be exported; use gpt2, {", ".join(LLAMAS)}, or serve it '
            "and use dissat.ChatServer"
        )
    for name, value in settings.items():
        if getattr(config, name) != value:
            raise InputError(f"export needs a generator with {name}={value!r}, not {getattr(config, name)!r}")


@torch.no_grad()
def parts_of(model: Any, positions: int) -> Parts:
    config, base = model.config, model.base_model
    heads, llama = config.num_attention_heads, config.model_type in LLAMAS
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    groups: dict[str, tuple[Any, ...]] = {"head": (model.lm_head,)}
    if llama:
        shape = Shape(True, len(base.layers), heads, config.num_key_value_heads, width, config.rms_norm_eps)
        cos, sin = base.rotary_emb(torch.zeros(1), torch.arange(positions)[None])
        plain, norms = {"cos": cos[0, :, : width // 2], "sin": sin[0, :, : width // 2]}, {"norm": base.norm}
        for i, layer in enumerate(base.layers):
            a, m = layer.self_attn, layer.mlp
            norms |= {f"{i}.attention_norm": layer.input_layernorm, f"{i}.feed_norm": layer.post_attention_layernorm}
            groups |= {f"{i}.attention_in": (a.q_proj, a.k_proj, a.v_proj), f"{i}.attention_out": (a.o_proj,)}
            groups |= {f"{i}.expand": (m.gate_proj, m.up_proj), f"{i}.contract": (m.down_proj,)}
    else:
        shape = Shape(False, len(base.h), heads, heads, width, config.layer_norm_epsilon)
        plain, norms = {"places": base.wpe.weight[:positions].detach()}, {"norm": base.ln_f}
        for i, layer in enumerate(base.h):
            norms |= {f"{i}.attention_norm": layer.ln_1, f"{i}.feed_norm": layer.ln_2}
            groups |= {f"{i}.attention_in": (layer.attn.c_attn,), f"{i}.attention_out": (layer.attn.c_proj,)}
            groups |= {f"{i}.expand": (layer.mlp.c_fc,), f"{i}.contract": (layer.mlp.c_proj,)}
    plain |= {f"{name}.{part}": tensor for name, norm in norms.items() for part, tensor in norm.state_dict().items()}
    projections = {name: Projection(modules) for name, modules in groups.items()}
    return Parts(shape, model.get_input_embeddings().weight.detach(), projections, plain)
