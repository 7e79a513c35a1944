"""How a run learns. It needs no torch, so that a recipe can be read without it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    head_learning_rate: float
    seed: int = 0
    # 0 goes through the batches once.
    steps: int = 0
    save_every: int = 200
