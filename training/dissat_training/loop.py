"""A seeded, resumable run on the transformers `Trainer`."""

import atexit
import gc
import math
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn
from transformers import Trainer, TrainingArguments

from dissat_training.schedule import Schedule

_WARM_UP = 0.04


def fit(learner: nn.Module, backbone: nn.Module, batches: Any, schedule: Schedule, out: Path, part: str = "") -> bool:
    """Train, going on from the last step saved in `out`. True in the first process under torchrun.

    An item of `batches` is a whole batch, and `learner(**item)` gives a dict with the loss.
    """
    state = out / f"state{part}"
    trainer = Trainer(
        learner,
        _arguments(schedule, len(batches), state),
        data_collator=itemgetter(0),
        train_dataset=batches,
        optimizers=(_optimizer(learner.parameters(), backbone, schedule), None),
    )
    with redirect_stdout(sys.stderr):  # The Trainer prints its progress.
        trainer.train(resume_from_checkpoint=last_saved(state))
    return bool(trainer.is_world_process_zero())


def place_among_processes() -> tuple[int, int]:
    """This process's number under torchrun, and how many there are."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def wait_for_all() -> None:
    if distributed.is_initialized():
        distributed.barrier()


@atexit.register
def _leave_the_processes() -> None:
    """A group whose threads outlive Python aborts this process, and torchrun then ends the one that is still saving."""
    if distributed.is_available() and distributed.is_initialized():
        gc.collect()  # A finished Trainer may still hold the group.
        distributed.destroy_process_group()


def last_saved(state: Path) -> str | None:
    """The Trainer writes trainer_state.json last, so a save that was cut off is passed over."""
    complete = [path.parent for path in state.glob("checkpoint-*/trainer_state.json") if path.stat().st_size]
    return str(max(complete, key=lambda path: int(path.name.rpartition("-")[2]))) if complete else None


def _arguments(schedule: Schedule, batches: int, state: Path) -> TrainingArguments:
    arguments = TrainingArguments(
        output_dir=str(state),
        seed=schedule.seed,
        max_steps=schedule.steps or -1,
        num_train_epochs=1,
        per_device_train_batch_size=1,
        max_grad_norm=5.0,
        logging_steps=25,
        save_steps=schedule.save_every,
        save_total_limit=2,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        report_to="none",
        # Without it, the processes of torchrun on a CPU would each train alone. Apple's GPU is left out, as
        # `mixed_precision` knows only CUDA and the CPU.
        use_cpu=not torch.cuda.is_available(),
    )
    # In steps, as transformers 4 and 5 spell a share of them differently.
    arguments.warmup_steps = math.ceil(_WARM_UP * (schedule.steps or math.ceil(batches / arguments.world_size)))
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
