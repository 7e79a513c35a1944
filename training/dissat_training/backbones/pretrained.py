"""Pretrained BERT and GPT-2 models, with the tokenizer and layout that the SDK needs for them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from dissat.engine.packing import Layout
from dissat.errors import InputError, NotFoundError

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


def is_causal(config: Any) -> bool:
    if config.model_type not in ("bert", "gpt2"):
        raise InputError(f'a backbone of type "{config.model_type}" is not supported; use "bert" (MiniLM) or "gpt2"')
    return bool(config.model_type == "gpt2")


def load_pretrained(name: str, limits: Mapping[str, int]) -> Pretrained:
    try:
        config = AutoConfig.from_pretrained(name)
        causal = is_causal(config)
        # On a CPU, drawing the dropout masks costs a large share of a step.
        config.update({setting: 0.0 for setting in _DROPOUTS if hasattr(config, setting)})
        backbone = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, attn_implementation=_ATTENTION)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except OSError as error:
        raise NotFoundError(f'cannot load the backbone "{name}": {error}') from error
    control, unknown = (tokenizer.eos_token_id, None) if causal else (tokenizer.cls_token_id, tokenizer.unk_token_id)
    layout = Layout(causal, control, unknown, **limits)
    longest = layout.context_tokens + layout.reply_tokens if causal else max(layout.turn_tokens, layout.reply_tokens)
    if longest > config.max_position_embeddings:
        raise InputError(f"the limits need {longest} positions, and {name} has {config.max_position_embeddings}")
    return Pretrained(backbone, bare_definition(tokenizer), layout, public_name(name))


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
    """Give a BERT untrained attention with fewer heads, each as wide as before."""
    hidden, backbone.config.heads_kept = backbone.config.hidden_size, heads
    for layer in backbone.encoder.layer:
        own = layer.attention.self
        own.num_attention_heads, own.all_head_size = heads, heads * own.attention_head_size
        own.query, own.key, own.value = (torch.nn.Linear(hidden, own.all_head_size) for _ in range(3))
        layer.attention.output.dense = torch.nn.Linear(own.all_head_size, hidden)


def freeze(backbone: Any, layers: int) -> None:
    """Fix the embeddings and the lowest layers. A short run would move only the words it happens to see."""
    b = backbone
    for part in [b.wte, b.wpe, *b.h[:layers]] if is_causal(b.config) else [b.embeddings, *b.encoder.layer[:layers]]:
        part.requires_grad_(False)
