"""A pretrained causal model, with its chat template turned into ids so that the SDK needs no Jinja."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM

from dissat.engine.manifests import Count
from dissat.errors import DissatError, InputError, NotFoundError
from dissat.reading.records import read_document
from dissat.responding.prompt import MOST_TOKENS, Prompter, Template
from dissat_training.backbones.pretrained import bare_definition, load_config, load_tokenizer, public_name

# Left to their own system text, instruction-tuned models answer small talk with essays.
SYSTEM = "You are a friendly assistant in a conversation. Reply in one or two short sentences."
PROVENANCE = "generator.json"

_MARK = "dissatmark"


class Language(NamedTuple):
    model: Any
    # transformers' tokenizer, and its definition for the SDK.
    tokenizer: Any
    definition: str
    prompter: Prompter
    name: str


def _loaded(load: Callable[..., Any], name: str, **options: Any) -> Any:
    try:
        return load(name, **options)
    except DissatError:
        raise
    except Exception as error:  # The hub, safetensors and JSON each fail in their own way.
        raise NotFoundError(f'cannot load the causal model "{name}": {error}') from error


def provenance(name: str) -> dict[str, Any]:
    """What `dissat train generator` noted in a model's folder."""
    path = Path(name, PROVENANCE)
    return dict(read_document(path)) if path.is_file() else {}


def load_language_model(name: str, check: Callable[[Any], None] = lambda config: None) -> Language:
    """`check` sees the config before any weights are fetched."""
    path = Path(name)
    if not (path / "config.json").is_file() and (path.exists() or (len(path.parts) > 1 and path.parent.is_dir())):
        raise NotFoundError(f"{name} has no config.json; give a causal model's folder or hub id")
    check(config := _loaded(load_config, name))
    tokenizer, options = _loaded(load_tokenizer, name), {"dtype": torch.float32, "trust_remote_code": False}
    model = _loaded(AutoModelForCausalLM.from_pretrained, name, config=config, **options).eval()
    definition = bare_definition(tokenizer)
    prompter = Prompter(definition, _template(model, tokenizer))
    return Language(model, tokenizer, definition, prompter, public_name(name))


def _template(model: Any, tokenizer: Any) -> Template:
    window = getattr(model.config, "sliding_window", None) or model.config.max_position_embeddings
    limit = Count(min(MOST_TOKENS, window // 2))
    if tokenizer.eos_token_id is None:
        raise InputError(f"the tokenizer of {tokenizer.name_or_path} has no end-of-text token to end a reply with")
    controls = sorted(i for i, token in tokenizer.added_tokens_decoder.items() if token.special)
    if not tokenizer.chat_template:
        end = [tokenizer.eos_token_id]
        return Template([], [], end, end, end, end, list(dict.fromkeys(end + controls)), "", limit, limit)
    try:
        start, after_user, after_bot, before_reply = _between(tokenizer, "user", "assistant", "user")
    except (TemplateError, ValueError) as error:
        raise InputError(f"the chat template of {tokenizer.name_or_path} is not supported: {error}") from error
    try:
        before_system, after_system, _ = _between(tokenizer, "system", "user")
    except (TemplateError, ValueError):  # It has no system role, so the user says that text first.
        before_system, after_system = start, tokenizer.encode("\n\n", add_special_tokens=False)
    ending = [i for i in after_bot if i in controls][:1]
    stops = list(dict.fromkeys([*ending, tokenizer.eos_token_id, *controls]))
    return Template(
        start, before_system, after_system, after_user, after_bot, before_reply, stops, SYSTEM, limit, limit
    )


def _between(tokenizer: Any, *roles: str) -> list[list[int]]:
    """The ids before, between and after messages of these roles."""
    messages = [{"role": role, "content": _MARK} for role in roles]
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    # A few dozen tokens leave no room to think. Some templates open a thought whatever they are told.
    pieces = (text + "\n</think>\n\n" if text.rstrip().endswith("<think>") else text).split(_MARK)
    return [tokenizer.encode(piece, add_special_tokens=False) for piece in pieces]
