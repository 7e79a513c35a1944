"""Where each supported backbone keeps its parts, by torch's names."""

from dataclasses import dataclass
from typing import Any

from dissat.errors import InputError


@dataclass(frozen=True)
class Layer:
    # Projections that read one input are a group: they share its quantization.
    attention_in: tuple[str, ...]
    attention_out: str
    attention_norm: str
    expand: str
    contract: str
    feed_forward_norm: str

    @property
    def smoothed(self) -> tuple[tuple[str, ...], ...]:
        return (self.attention_in, (self.attention_out,), (self.expand,))

    @property
    def linears(self) -> tuple[str, ...]:
        return (*self.attention_in, self.attention_out, self.expand, self.contract)


@dataclass(frozen=True)
class Architecture:
    # GPT-2: causal, norms before each block and one at the end, weights stored [inputs, outputs].
    # BERT: norms after each block and one on the embeddings, weights stored [outputs, inputs].
    causal: bool
    words: str
    positions: str
    outer_norm: str
    layers: tuple[Layer, ...]
    hidden: int
    heads: int
    head_width: int
    epsilon: float


def describe(config: Any) -> Architecture:
    count = range(config.num_hidden_layers)
    heads = config.num_attention_heads
    sizes = (config.hidden_size, getattr(config, "heads_kept", heads), config.hidden_size // heads)
    if config.model_type == "gpt2":
        _require(config, activation_function="gelu_new", scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
        layers = tuple(_gpt2_layer(f"backbone.h.{i}") for i in count)
        names = ("backbone.wte", "backbone.wpe", "backbone.ln_f")
        return Architecture(True, *names, layers, *sizes, config.layer_norm_epsilon)
    _require(config, hidden_act="gelu", position_embedding_type="absolute")
    layers = tuple(_bert_layer(f"backbone.encoder.layer.{i}") for i in count)
    at = "backbone.embeddings"
    names = (f"{at}.word_embeddings", f"{at}.position_embeddings", f"{at}.LayerNorm")
    return Architecture(False, *names, layers, *sizes, config.layer_norm_eps)


def _require(config: Any, **settings: object) -> None:
    for name, value in settings.items():
        if getattr(config, name) != value:
            raise InputError(f"export needs a backbone with {name}={value!r}, not {getattr(config, name)!r}")


def _gpt2_layer(at: str) -> Layer:
    return Layer(
        (f"{at}.attn.c_attn",), f"{at}.attn.c_proj", f"{at}.ln_1", f"{at}.mlp.c_fc", f"{at}.mlp.c_proj", f"{at}.ln_2"
    )


def _bert_layer(at: str) -> Layer:
    return Layer(
        tuple(f"{at}.attention.self.{part}" for part in ("query", "key", "value")),
        f"{at}.attention.output.dense",
        f"{at}.attention.output.LayerNorm",
        f"{at}.intermediate.dense",
        f"{at}.output.dense",
        f"{at}.output.LayerNorm",
    )
