"""A transformers backbone with its head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dissat.engine.packing import Layout
from dissat_training.precision import mixed_precision
from dissat_training.predictor.critic import Critic, Words
from dissat_training.predictor.heads import LastStateHead, TurnHead
from dissat_training.predictor.unpadded import unpadded_states


def form_layer(config: Any) -> int:
    """How many layers lie below the states that give a turn's form."""
    return int(config.num_hidden_layers) // 2


class Predictor(nn.Module):
    def __init__(self, backbone: Any, layout: Layout, explains: bool = False) -> None:
        super().__init__()
        self.backbone, self.layout = backbone, layout
        backbone.pooler = None  # BERT's, which nothing here reads.
        hidden = backbone.config.hidden_size
        self.head = LastStateHead(hidden) if layout.causal else TurnHead(hidden, layout.turns)
        self.critic: Critic | None = None
        if explains:
            self.add_critic()
        # p_dissatisfied = sigmoid(gain * risk + offset)
        self.calibration: Tensor
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def add_critic(self) -> None:
        assert isinstance(self.head, TurnHead)
        self.critic = Critic(self.head)

    def forward(self, inputs: Mapping[str, Any]) -> Sequence[Tensor]:
        """Logits of fit, of risk and, with a critic, of the problems, for the inputs that `Collator` makes."""
        return self._from_rows(**inputs) if self.layout.causal else self._from_turns(**inputs)

    def probability(self, risk: Tensor) -> Tensor:
        return torch.sigmoid(self.calibration[0] * risk + self.calibration[1])

    def _from_turns(self, blocks: Sequence[Tensor], contexts: Tensor, replies: Tensor) -> Sequence[Tensor]:
        with mixed_precision(self.backbone):
            states = unpadded_states(self.backbone, blocks)
        top, middle = states[-1].float(), states[form_layer(self.backbone.config)].float()
        lengths = torch.cat([(block >= 0).sum(1) for block in blocks])
        members = torch.eye(len(lengths), device=lengths.device).repeat_interleave(lengths, 1)
        present = (contexts >= 0).float()
        vectors = members @ torch.cat([top, middle], 1)
        if self.critic:
            return list(self.critic(self.head, Words(top, middle, members, vectors), contexts, present, replies))
        fit, risk = self.head(vectors[contexts], present, vectors[replies])
        return fit, risk

    def _from_rows(self, token_ids: Tensor, positions: Tensor, owners: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        sees = ((owners[:, None, :] == 0) | (owners[:, None, :] == owners[:, :, None])).tril()
        mask = torch.where(sees, 0.0, -1e9)[:, None]
        with mixed_precision(self.backbone):
            states = self.backbone(token_ids, attention_mask=mask, position_ids=positions, use_cache=False)[0].float()
        fit, risk = self.head(states[torch.arange(len(ends), device=ends.device)[:, None], ends])
        return fit, risk
