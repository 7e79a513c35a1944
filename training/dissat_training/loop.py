"""A seeded, resumable run on the transformers `Trainer`."""

import json
import sys
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import Trainer, TrainingArguments

from dissat.errors import InputError
from dissat.storage import staged_file

_SETTINGS = "recipe.json"
_STATE = "state"


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    head_learning_rate: float
    seed: int = 0
    # 0 goes through the batches once.
    steps: int = 0
    save_every: int = 200


def claim_folder(out: Path, settings: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but a run with these settings."""
    record, described = out / _SETTINGS, json.dumps(settings, indent=2, default=str)
    if any(out.glob(f"{_STATE}*/checkpoint-*")) and record.is_file():
        if record.read_text() != described:
            raise InputError(f"{out} holds a run with other settings (see {record}); choose another --out")
    elif out.exists() and not (out.is_dir() and all(map(_is_ours, out.iterdir()))):
        raise InputError(f"{out} is not empty and holds no training run; choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    with staged_file(record) as staging:
        staging.write_text(described)


def _is_ours(path: Path) -> bool:
    """Under torchrun, another process may be writing the settings just now."""
    return path.name == _SETTINGS or path.name.startswith((_STATE, f".{_SETTINGS}"))


def fit(learner: nn.Module, backbone: nn.Module, batches: Any, schedule: Schedule, out: Path, part: str = "") -> bool:
    """Train, going on from the last step saved in `out`. True in the first process under torchrun.

    An item of `batches` is a whole batch, and `learner(**item)` gives a dict with the loss.
    """
    state = out / f"{_STATE}{part}"
    trainer = Trainer(
        learner,
        _arguments(schedule, state),
        data_collator=itemgetter(0),
        train_dataset=batches,
        optimizers=(_optimizer(learner.parameters(), backbone, schedule), None),
    )
    with redirect_stdout(sys.stderr):  # The Trainer prints its progress.
        trainer.train(resume_from_checkpoint=_last_saved(state))
    return bool(trainer.is_world_process_zero())


def _last_saved(state: Path) -> str | None:
    """The Trainer writes trainer_state.json last, so a save that was cut off is passed over."""
    complete = [path.parent for path in state.glob("checkpoint-*/trainer_state.json") if path.stat().st_size]
    return str(max(complete, key=lambda path: int(path.name.rpartition("-")[2]))) if complete else None


def _arguments(schedule: Schedule, state: Path) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(state),
        seed=schedule.seed,
        max_steps=schedule.steps or -1,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        warmup_ratio=0.04,
        max_grad_norm=5.0,
        logging_steps=25,
        save_steps=schedule.save_every,
        save_total_limit=2,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
        # Without it, the processes of torchrun on a CPU would each train alone.
        use_cpu=not torch.accelerator.is_available(),
    )
    # With several GPUs in one process, the Trainer would cut a batch apart.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments


def _optimizer(parameters: Iterable[nn.Parameter], backbone: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    inner, trained = set(backbone.parameters()), [parameter for parameter in parameters if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p in inner], "lr": schedule.learning_rate},
        {"params": [p for p in trained if p not in inner], "lr": schedule.head_learning_rate},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
