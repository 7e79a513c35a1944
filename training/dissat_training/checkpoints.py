"""A checkpoint folder: a model's config, tokenizer and weights, and a description of the rest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file, save
from torch import Tensor
from transformers import AutoConfig

from dissat.errors import InputError, NotFoundError
from dissat.storage import staged_file
from dissat_training.backbones.pretrained import untrained

# The first release wrote no version, and no architecture.
FORMAT_VERSION = 1


class Saved(NamedTuple):
    backbone: Any
    tokenizer: str
    weights: dict[str, Tensor]
    description: dict[str, Any]


def save_model(folder: Path, kind: str, model: Any, tokenizer: str, description: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.backbone.config.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(tokenizer, encoding="utf-8")
    save_weights(folder, kind, model, description)


def save_weights(folder: Path, kind: str, model: Any, description: Mapping[str, Any]) -> None:
    with staged_file(folder / "model.safetensors") as staging:
        staging.write_bytes(save({name: t.contiguous().clone() for name, t in model.state_dict().items()}))
    # Written last: a folder that has it is complete.
    with staged_file(folder / f"{kind}.json") as staging:
        staging.write_text(json.dumps({"format_version": FORMAT_VERSION, **description}, indent=2))


def is_finished(folder: Path, kind: str) -> bool:
    return (folder / f"{kind}.json").is_file()


@contextmanager
def saved_weights(folder: Path, kind: str) -> Iterator[tuple[dict[str, Tensor], dict[str, Any]]]:
    """The weights and the description. An error within the block is put down to the checkpoint.

    The description's `"architecture"` says which optional parts the model has.
    """
    if not is_finished(folder, kind):
        raise NotFoundError(f"{folder} has no {kind}.json; give the --out of a finished `dissat train {kind}`")
    with _blamed(folder):
        description = json.loads((folder / f"{kind}.json").read_bytes())
        is_newer = (version := description.get("format_version", 0)) > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"{folder} is of format {version}, and this dissat reads up to {FORMAT_VERSION}; upgrade dissat"
        )
    with _blamed(folder):
        weights = load_file(folder / "model.safetensors")
        unversioned = {"critic": "critic.key.weight" in weights} if kind == "predictor" else {}
        yield weights, {"architecture": unversioned} | description


@contextmanager
def _blamed(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # safetensors, torch and JSON each fail in their own way.
        raise InputError(f"{folder}: the checkpoint is damaged: {error}") from error


@contextmanager
def saved_model(folder: Path, kind: str) -> Iterator[Saved]:
    with saved_weights(folder, kind) as saved:
        tokenizer = (folder / "tokenizer.json").read_text(encoding="utf-8")
        yield Saved(untrained(AutoConfig.from_pretrained(folder)), tokenizer, *saved)
