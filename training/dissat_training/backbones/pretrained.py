"""Pretrained BERT and GPT-2 models, with the tokenizer and layout that the SDK needs for them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedTokenizerFast
from transformers.models.auto.tokenization_auto import get_tokenizer_config

from dissat.engine.hub import silence_hub
from dissat.engine.packing import Layout
from dissat.errors import InputError, NotFoundError
from dissat_training.backbones.families import BERT, FAMILIES, GPT2, describe

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILGPT2 = "distilbert/distilgpt2"

# Eager GPT-2 attention fails on a packed row longer than its positions.
_ATTENTION = "sdpa"
_DROPOUTS = ("attn_pdrop", "embd_pdrop", "resid_pdrop", "hidden_dropout_prob", "attention_probs_dropout_prob")


class Pretrained(NamedTuple):
    backbone: Any
    tokenizer: str
    layout: Layout
    name: str


def load_config(name: str | Path) -> Any:
    """A model's config, whichever version of transformers saved it."""
    silence_hub()
    config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    # Version 5 saves rotary positions under this name. Version 4 keeps it unread, and takes its own default base.
    if transformers.__version__.startswith("4.") and (rotary := dict(getattr(config, "rope_parameters", None) or {})):
        if any(isinstance(value, dict) for value in rotary.values()):
            raise InputError(f"{name} has rotary positions for each kind of layer, which need transformers 5")
        config.rope_theta = rotary.pop("rope_theta", config.rope_theta)
        config.rope_scaling = None if rotary.get("rope_type", "default") == "default" else rotary
    return config


def load_tokenizer(name: str | Path) -> Any:
    """A model's tokenizer, whichever version of transformers saved it."""
    # Version 5 saves a class of this name, which 4 lacks. It is the plain tokenizer.json.
    if get_tokenizer_config(name).get("tokenizer_class") == "TokenizersBackend":
        return PreTrainedTokenizerFast.from_pretrained(name)
    return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def load_pretrained(name: str, limits: Mapping[str, int]) -> Pretrained:
    try:
        config = load_config(name)
        if FAMILIES.get(config.model_type) not in (BERT, GPT2):
            raise InputError(
                f'a backbone of type "{config.model_type}" is not supported; use "bert" (MiniLM) or "gpt2"'
            )
        causal = describe(config).family.decoder
        # On a CPU, drawing the dropout masks costs a large share of a step.
        config.update({setting: 0.0 for setting in _DROPOUTS if hasattr(config, setting)})
        backbone = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, attn_implementation=_ATTENTION)
        tokenizer = load_tokenizer(name)
    except OSError as error:
        raise NotFoundError(f'cannot load the backbone "{name}": {error}') from error
    control, unknown = (tokenizer.eos_token_id, None) if causal else (tokenizer.cls_token_id, tokenizer.unk_token_id)
    layout = Layout(causal, control, unknown).within(limits)
    check_positions(layout, config)
    return Pretrained(backbone, bare_definition(tokenizer), layout, public_name(name))


def check_positions(layout: Layout, config: Any) -> None:
    if layout.longest > (most := config.max_position_embeddings):
        raise InputError(f"the limits need {layout.longest} positions, and the backbone has {most}")


def bare_definition(tokenizer: Any) -> str:
    """We insert control tokens ourselves, so none can come from a message."""
    definition = json.loads(tokenizer.backend_tokenizer.to_str())
    definition.update(added_tokens=[], padding=None, truncation=None, post_processor=None)
    return json.dumps(definition, separators=(",", ":"))


def public_name(model: str) -> str:
    """A manifest holds no path of the machine that made it."""
    return Path(model).resolve().name if Path(model).exists() else model


def untrained(config: Any) -> Any:
    """A backbone to load saved weights into."""
    backbone = AutoModel.from_config(config, attn_implementation=_ATTENTION)
    if hasattr(config, "heads_kept"):
        keep_heads(backbone, config.heads_kept)
    return backbone


def keep_heads(backbone: Any, heads: int) -> None:
    """Give an encoder untrained attention with fewer heads, each as wide as before."""
    backbone.config.heads_kept = heads
    a = describe(backbone.config, "")
    for layer in a.layers:
        for name in layer.attention_in:
            backbone.set_submodule(name, torch.nn.Linear(a.hidden, heads * a.head_width))
        # For transformers' own forward pass.
        own = backbone.get_submodule(layer.attention_in[0].rpartition(".")[0])
        own.num_attention_heads, own.all_head_size = heads, heads * a.head_width
        backbone.set_submodule(layer.attention_out, torch.nn.Linear(heads * a.head_width, a.hidden))


def freeze(backbone: Any, layers: int) -> None:
    """Fix the embeddings and the lowest layers. A short run would move only the words it happens to see."""
    f = FAMILIES[backbone.config.model_type]
    embeddings = filter(None, (f.words, f.positions, f.segments, "" if f.norm_first else f.outer_norm))
    for part in (*map(backbone.get_submodule, embeddings), *backbone.get_submodule(f.layers)[:layers]):
        part.requires_grad_(False)
