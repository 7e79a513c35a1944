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
from dissat_training.backbones.causal import freeze_causal, top_states
from dissat_training.backbones.pretrained import DISTILGPT2
from dissat_training.from_logs.silver import Judged
from dissat_training.loop import fit
from dissat_training.predictor.checkpoint import Checkpoint, from_backbone
from dissat_training.predictor.model import Predictor
from dissat_training.schedule import Schedule

VIEWS = ("full", "context only", "reply only")

# Nine chats in ten fit whole, so a reply meets the same context in training as at run time.
_LIMITS = {"turns": 64, "context_tokens": 320}
_LEAD_IN_TURNS = 1
_BATCH_EXAMPLES = 32
_SAMPLE_BATCHES = 16
_LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Settings:
    backbone: str = DISTILGPT2
    frozen_layers: int = 0
    seed: int = 0
    steps: int = 0


@dataclass(frozen=True)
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
        # As at run time, an empty turn stands for the user before the bot's opener. Here the later replies see it too.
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

    def states(self, rows: Sequence[TokenRow]) -> Tensor:
        return top_states(self.predictor.backbone, [row.ids for row in rows], [row.ends for row in rows])

    def risks(self, rows: Sequence[TokenRow]) -> Tensor:
        return self.predictor.probability(self.predictor.head(self.states(rows))[1])

    def forward(self, rows: Sequence[TokenRow]) -> dict[str, Tensor]:
        risks = self.risks(rows)
        return {"loss": (risks - risks.new_tensor([target for row in rows for target in row.targets])).square().mean()}

    @torch.no_grad()
    def start(self, batches: Sequence[Sequence[TokenRow]]) -> None:
        """Begin at the base rate, as far from it a sigmoid under squared error learns slowly.

        A few constant channels also dwarf the rest of GPT-2's states, so the head's norm begins by standardising each.
        """
        base_rate = fmean(target for rows in batches for row in rows for target in row.targets)
        self.predictor.calibration[1] = torch.tensor(base_rate).logit(1e-3)
        norm = self.predictor.head.norm
        assert isinstance(norm, nn.LayerNorm)
        spread, mean = torch.std_mean(norm(torch.cat([self.states(rows) for rows in batches[:_SAMPLE_BATCHES]])), 0)
        norm.weight.copy_(1 / (spread + _LEAST_SPREAD))
        norm.bias.copy_(-mean * norm.weight)


def train_view(view: str, conversations: Sequence[Judged], settings: Settings, folder: Path) -> Checkpoint | None:
    """One pass, going on from the last step saved in `folder`. `None` in all but the first process under torchrun."""
    checkpoint = from_backbone(settings.backbone, _LIMITS)
    model = checkpoint.model
    model.layout = freeze_causal(model.backbone, model.layout, settings.backbone, settings.frozen_layers, folder)
    shuffled = random.Random(settings.seed).sample(conversations, len(conversations))
    learner, batches = _Learner(model).train(), _batches(shuffled, checkpoint.packer, view)
    learner.start(batches)
    items, schedule = [{"rows": rows} for rows in batches], Schedule(1e-4, 2e-4, settings.seed, settings.steps)
    return checkpoint if fit(learner, model.backbone, items, schedule, folder, f" {view}") else None


@torch.no_grad()
def predictions(checkpoint: Checkpoint, view: str, conversations: Sequence[Judged], exact: bool = False) -> list[float]:
    """For each reply that has a silver label, in order. Unless `exact`, in the faster precision of training."""
    learner = _Learner(checkpoint.model).train(not exact)
    return [p for batch in _batches(conversations, checkpoint.packer, view) for p in learner.risks(batch).tolist()]
