"""Each family of transformers: where it keeps its parts, and in what order they run. The mask is a separate choice."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from dissat.errors import InputError


@dataclass(frozen=True)
class Family:
    """Parts go by torch's names, within transformers' base model."""

    # Whether it was pretrained to see only the tokens before.
    decoder: bool
    # Norms before each block and one at the end, or else after each block and one on the embeddings.
    norm_first: bool
    rms_norm: bool
    activation: Literal["gelu", "gelu_tanh", "gated_silu"]
    # Linear weights are stored as [inputs, outputs], where torch's own are [outputs, inputs].
    transposed: bool
    words: str
    # Empty for rotary positions, and for a family without segment embeddings.
    positions: str
    segments: str
    outer_norm: str
    layers: str
    # Within a layer. Projections that read one input are a group.
    attention_in: tuple[str, ...]
    attention_out: str
    attention_norm: str
    expand: tuple[str, ...]
    contract: str
    feed_forward_norm: str
    # Names in the config: of the norms' epsilon, and of settings that our graphs take for granted.
    epsilon: str
    assumed: Mapping[str, object]


BERT = Family(
    decoder=False, norm_first=False, rms_norm=False, activation="gelu", transposed=False,
    words="embeddings.word_embeddings", positions="embeddings.position_embeddings",
    segments="embeddings.token_type_embeddings", outer_norm="embeddings.LayerNorm", layers="encoder.layer",
    attention_in=("attention.self.query", "attention.self.key", "attention.self.value"),
    attention_out="attention.output.dense", attention_norm="attention.output.LayerNorm",
    expand=("intermediate.dense",), contract="output.dense", feed_forward_norm="output.LayerNorm",
    epsilon="layer_norm_eps", assumed={"hidden_act": "gelu", "position_embedding_type": "absolute"},
)  # fmt: skip
GPT2 = Family(
    decoder=True, norm_first=True, rms_norm=False, activation="gelu_tanh", transposed=True,
    words="wte", positions="wpe", segments="", outer_norm="ln_f", layers="h",
    attention_in=("attn.c_attn",), attention_out="attn.c_proj", attention_norm="ln_1",
    expand=("mlp.c_fc",), contract="mlp.c_proj", feed_forward_norm="ln_2", epsilon="layer_norm_epsilon",
    assumed={"activation_function": "gelu_new", "scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
)  # fmt: skip
LLAMA = Family(
    decoder=True, norm_first=True, rms_norm=True, activation="gated_silu", transposed=False,
    words="embed_tokens", positions="", segments="", outer_norm="norm", layers="layers",
    attention_in=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_out="self_attn.o_proj", attention_norm="input_layernorm",
    expand=("mlp.gate_proj", "mlp.up_proj"), contract="mlp.down_proj", feed_forward_norm="post_attention_layernorm",
    epsilon="rms_norm_eps", assumed={"hidden_act": "silu"},
)  # fmt: skip
# By the config's `model_type`.
FAMILIES = {"bert": BERT, "gpt2": GPT2, "llama": LLAMA, "mistral": LLAMA, "qwen2": LLAMA}


@dataclass(frozen=True)
class Layer:
    number: int
    attention_in: tuple[str, ...]
    attention_out: str
    attention_norm: str
    expand: tuple[str, ...]
    contract: str
    feed_forward_norm: str

    @property
    def smoothed(self) -> tuple[tuple[str, ...], ...]:
        """The groups whose inputs have a fixed scale in int8."""
        return (self.attention_in, (self.attention_out,), self.expand)

    @property
    def linears(self) -> tuple[str, ...]:
        return (*self.attention_in, self.attention_out, *self.expand, self.contract)


@dataclass(frozen=True)
class Architecture:
    """One model of a family, with the full names of its parts."""

    family: Family
    words: str
    positions: str
    segments: str
    outer_norm: str
    layers: tuple[Layer, ...]
    hidden: int
    heads: int
    # The heads of keys and values, which several heads of queries may share.
    cached_heads: int
    head_width: int
    epsilon: float


def describe(config: Any, at: str = "backbone.") -> Architecture:
    """`at` leads to the base model from the module that holds it. Raises `InputError` for what we cannot run."""
    if config.model_type not in FAMILIES:
        raise InputError(f'a model of type "{config.model_type}" is not supported; use {", ".join(FAMILIES)}')
    f = FAMILIES[config.model_type]
    for name, value in f.assumed.items():
        if getattr(config, name, value) != value:
            raise InputError(f"the model needs {name}={value!r}, not {getattr(config, name)!r}")

    def layer(number: int) -> Layer:
        def named(part: str) -> str:
            return f"{at}{f.layers}.{number}.{part}"

        attention = tuple(map(named, f.attention_in)), named(f.attention_out), named(f.attention_norm)
        return Layer(number, *attention, tuple(map(named, f.expand)), named(f.contract), named(f.feed_forward_norm))

    heads = getattr(config, "heads_kept", config.num_attention_heads)
    return Architecture(
        f,
        words=at + f.words,
        positions=f.positions and at + f.positions,
        segments=f.segments and at + f.segments,
        outer_norm=at + f.outer_norm,
        layers=tuple(map(layer, range(config.num_hidden_layers))),
        hidden=config.hidden_size,
        heads=heads,
        cached_heads=getattr(config, "num_key_value_heads", None) or heads,
        head_width=getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads,
        epsilon=getattr(config, f.epsilon),
    )


State = TypeVar("State")


class Steps(Protocol[State]):
    """The steps of a forward pass: on tensors in training and pruning, and on a graph's values in export."""

    def norm(self, x: State, name: str) -> State: ...

    def attend(self, x: State, layer: Layer) -> State: ...

    def feed(self, x: State, layer: Layer) -> State: ...

    def add(self, x: State, change: State) -> State: ...


def layer_states(architecture: Architecture, steps: Steps[State], embedded: State) -> list[State]:
    """The forward pass: the states before the first layer and after each, as transformers numbers them."""
    norm_first = architecture.family.norm_first
    states = [embedded if norm_first else steps.norm(embedded, architecture.outer_norm)]
    for layer in architecture.layers:
        x = states[-1]
        for block, norm in ((steps.attend, layer.attention_norm), (steps.feed, layer.feed_forward_norm)):
            if norm_first:
                x = steps.add(x, block(steps.norm(x, norm), layer))
            else:
                x = steps.norm(steps.add(x, block(x, layer)), norm)
        states.append(x)
    if norm_first:
        states[-1] = steps.norm(states[-1], architecture.outer_norm)
    return states
