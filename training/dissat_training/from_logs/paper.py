"""See & Manning's own predictor (section 6.1): a causal model, its last state, a sigmoid and squared error.

A causal model's state after a reply does not depend on what follows, so one row serves every reply in it.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from dissat.engine.packing import Ids, Packer
from dissat.errors import InputError
from dissat_training.backbones.pretrained import freeze
from dissat_training.from_logs.silver import Judged
from dissat_training.loop import Schedule, fit
from dissat_training.precision import mixed_precision
from dissat_training.predictor.batching import padded
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone
from dissat_training.predictor.model import Predictor

VIEWS = ("full", "context only", "reply only")

_LEAD_IN_TURNS = 1
_BATCH_EXAMPLES = 32
_BLOCK_SLOTS = 512


@dataclass(frozen=True, order=True)
class TokenRow:
    ids: Ids
    # For each reply: the place whose state is read, and its silver label.
    ends: tuple[int, ...]
    targets: tuple[float, ...]


def _rows(conversation: Judged, packer: Packer, view: str) -> Iterator[TokenRow]:
    turns = [packer.turn(turn.text).ids for turn in conversation.turns]
    silent, waiting = packer.turn("").ids, sorted(conversation.silver)
    while waiting:
        start = max(0, waiting[0] - _LEAD_IN_TURNS)
        # As at run time, an empty turn stands for the user before the bot's opener.
        ids = list(silent if waiting[0] == 0 else ())
        ends: list[int] = []
        targets = []
        for i in range(start, len(turns)):
            if ends and (not waiting or len(ids) + len(turns[i]) > packer.layout.context_tokens):
                break
            before = len(ids)
            ids += turns[i]
            if i == waiting[0]:
                ends.append((before if view == "context only" else len(ids)) - 1)
                targets.append(conversation.silver[waiting.pop(0)])
                if view == "reply only":
                    ids, ends = list(turns[i]), [len(turns[i]) - 1]
                    break
        yield TokenRow(tuple(ids[: ends[-1] + 1]), tuple(ends), tuple(targets))


def _batches(conversations: Sequence[Judged], packer: Packer, view: str) -> list[list[TokenRow]]:
    """Each view has the same conversations in the same batch."""
    batches: list[list[TokenRow]] = []
    room = 0
    for conversation in conversations:
        if room <= 0 and conversation.silver:
            batches.append([])
            room = _BATCH_EXAMPLES
        if conversation.silver:
            batches[-1] += _rows(conversation, packer, view)
            room -= len(conversation.silver)
    return batches


class _Learner(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def risks(self, rows: Sequence[TokenRow]) -> Tensor:
        backbone = self.predictor.backbone
        states: dict[TokenRow, Tensor] = {}
        waiting = sorted(set(rows), key=lambda row: (-len(row.ids), row))
        while waiting:
            size = max(1, _BLOCK_SLOTS // len(waiting[0].ids))
            block, waiting = waiting[:size], waiting[size:]
            with mixed_precision(backbone):  # Padding comes last, so no real token sees it.
                top = backbone(padded([row.ids for row in block], 0).to(backbone.device), use_cache=False)[0]
            states |= {row: top[i, list(row.ends)].float() for i, row in enumerate(block)}
        return self.predictor.probability(self.predictor.head(torch.cat([states[row] for row in rows]))[1])

    def forward(self, rows: Sequence[TokenRow]) -> dict[str, Tensor]:
        risks = self.risks(rows)
        return {"loss": (risks - risks.new_tensor([target for row in rows for target in row.targets])).square().mean()}


def train_view(
    view: str, backbone: str, conversations: Sequence[Judged], seed: int, steps: int, folder: Path
) -> Checkpoint | None:
    """`None` in all but the first process under torchrun."""
    checkpoint = from_backbone(backbone, {})
    model = checkpoint.model
    if not model.layout.causal:
        raise InputError(f"the paper's recipe needs a causal backbone, such as GPT-2 or DialoGPT, and not {backbone}")
    freeze(model.backbone, 0)
    # Start from the base rate: far from it, a sigmoid under squared error learns slowly.
    model.calibration[1] = torch.tensor(fmean(p for c in conversations for p in c.silver.values())).logit(1e-3)
    batches = _batches(random.Random(seed).sample(conversations, len(conversations)), checkpoint.packer, view)
    items = [{"rows": batch} for batch in batches]
    schedule = Schedule(5e-5, 2e-4, seed, steps, 100)
    return checkpoint if fit(_Learner(model), model.backbone, items, schedule, folder, f" {view}") else None


@torch.no_grad()
def predictions(checkpoint: Checkpoint, view: str, conversations: Sequence[Judged]) -> list[float]:
    """For each reply that has a silver label, in order."""
    learner = _Learner(checkpoint.model).eval()
    return [p for batch in _batches(conversations, checkpoint.packer, view) for p in learner.risks(batch).tolist()]
