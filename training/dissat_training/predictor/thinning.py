"""A model that attends, with fewer layers. It keeps its teacher's heads, and learns to give the same verdicts."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.errors import InputError
from dissat_training.backbones.pretrained import freeze
from dissat_training.loop import fit
from dissat_training.predictor.batching import Batches
from dissat_training.predictor.distilling import state_error, sum_error, swapped, swapped_block
from dissat_training.predictor.grounding import InContext
from dissat_training.predictor.model import Predictor, form_layer, members_of
from dissat_training.schedule import Schedule

_VERDICT_WEIGHT = 3


class _Thin(nn.Module):
    def __init__(self, student: Predictor, teacher: Predictor) -> None:
        super().__init__()
        self.student, self._teacher = student, (teacher.train(),)

    def forward(self, inputs: Mapping[str, Any], targets: object) -> dict[str, Tensor]:
        student, teacher = self.student, self._teacher[0].to(self.student.backbone.device)
        words, own = student.backbone.config.vocab_size, InContext(**inputs["given"])
        blocks = [swapped_block(block, words) for block in inputs["blocks"]]
        own = own._replace(token_ids=swapped(own.token_ids, own.positions > 0, words))
        rows = inputs["turns"], inputs["contexts"], inputs["alone"]
        with torch.no_grad():
            wanted, wanted_verdicts = _read(teacher, blocks, own, rows)
        found, verdicts = _read(student, blocks, own, rows)
        members = members_of(torch.cat([*((block >= 0).sum(1) for block in blocks), own.lengths]))
        middle, top = (state_error(*pair) + sum_error(*pair, members) for pair in zip(found, wanted, strict=True))
        errors = functional.smooth_l1_loss(verdicts, wanted_verdicts, reduction="none").sum(0) / max(1, len(verdicts))
        return {"loss": middle + 2 * top + _VERDICT_WEIGHT * (errors[0] + errors[1:].mean())}


def _read(model: Predictor, blocks: Sequence[Tensor], own: InContext, rows: Any) -> tuple[Sequence[Tensor], Tensor]:
    """The two states that the heads read, and the logits of each reply's risk and problems in its own context."""
    model.head.eval()  # Its dropout would give the two models different verdicts on the same states.
    states = model.states_in_context(blocks, own)
    _, risk, problems = model.from_states(states, blocks, own, *rows)
    contexts = [row for row, lengths in enumerate(own.own_lengths) for _ in lengths]
    verdicts = torch.cat([risk[..., None], problems], -1)[contexts, range(len(contexts))]
    return (states[form_layer(model.backbone.config)], states[-1]), verdicts


def with_layers(teacher: Predictor, layers: Sequence[int]) -> Predictor:
    """A copy with only these layers, counted from 0."""
    count = teacher.backbone.config.num_hidden_layers
    known = all(isinstance(layer, int) and 0 <= layer < count for layer in layers)
    if not known or len(layers) < 2 or [*layers] != sorted({*layers}):
        raise InputError(f"layers names two or more of the teacher's layers, from 0 to {count - 1}, in order")
    student = copy.deepcopy(teacher)
    assert student.grounding
    student.backbone.encoder.layer = nn.ModuleList(student.backbone.encoder.layer[layer] for layer in layers)
    student.backbone.config.num_hidden_layers = len(layers)
    student.grounding.attention = nn.Parameter(student.grounding.attention[[*layers]].detach())
    return student


def imitate(student: Predictor, teacher: Predictor, batches: Batches, schedule: Schedule, out: Path) -> bool:
    """True in the first process under torchrun."""
    assert student.grounding
    student.requires_grad_(False)
    for part in (student.backbone, student.grounding.marks, student.grounding.attention):
        part.requires_grad_(True)
    freeze(student.backbone, 0)
    is_first = fit(_Thin(student, teacher), student.backbone, batches, schedule, out, " of imitating")
    student.cpu()
    return is_first
