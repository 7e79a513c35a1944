"""A checkpoint folder: a model's config, tokenizer and weights, and a description of the rest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import AutoConfig

from dissat.errors import InputError, NotFoundError
from dissat_training.backbones import untrained


class Saved(NamedTuple):
    backbone: Any
    tokenizer: str
    weights: dict[str, Tensor]
    description: dict[str, Any]


def save_model(folder: Path, kind: str, model: Any, tokenizer: str, description: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.backbone.config.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    save_file({name: t.contiguous() for name, t in model.state_dict().items()}, folder / "model.safetensors")
    # Written last: a folder that has it is complete.
    (folder / f"{kind}.json").write_text(json.dumps(description, indent=2))


@contextmanager
def saved_model(folder: Path, kind: str) -> Iterator[Saved]:
    if not (folder / f"{kind}.json").is_file():
        raise NotFoundError(f"{folder} has no {kind}.json; give the --out of a finished `dissat train {kind}`")
    try:
        yield Saved(
            untrained(AutoConfig.from_pretrained(folder)),
            (folder / "tokenizer.json").read_text(encoding="utf-8"),
            load_file(folder / "model.safetensors"),
            json.loads((folder / f"{kind}.json").read_bytes()),
        )
    except Exception as error:  # safetensors, torch and JSON each fail in their own way.
        raise InputError(f"{folder}: the checkpoint is damaged: {error}") from error
