"""A transformers backbone with its head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dissat.scoring.packing import Layout
from dissat_training.precision import mixed_precision
from dissat_training.predictor.heads import LastStateHead, TurnHead


def form_layer(config: Any) -> int:
    """How many layers lie below the states that give a turn's form."""
    return int(config.num_hidden_layers) // 2


class Predictor(nn.Module):
    def __init__(self, backbone: Any, layout: Layout) -> None:
        super().__init__()
        self.backbone, self.layout = backbone, layout
        backbone.pooler = None  # BERT's, which nothing here reads.
        hidden = backbone.config.hidden_size
        self.head = LastStateHead(hidden) if layout.causal else TurnHead(hidden, layout.turns)
        # p_dissatisfied = sigmoid(gain * risk + offset)
        self.calibration: Tensor
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, inputs: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        """Fit and risk logits, for the inputs that `Collator` makes."""
        return self._from_rows(**inputs) if self.layout.causal else self._from_turns(**inputs)

    def probability(self, risk: Tensor) -> Tensor:
        return torch.sigmoid(self.calibration[0] * risk + self.calibration[1])

    def _from_turns(self, blocks: Sequence[Tensor], contexts: Tensor, replies: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(self.backbone):
            vectors = torch.cat([self._pooled(block) for block in blocks]).float()
        fit, risk = self.head(vectors[contexts], (contexts >= 0).float(), vectors[replies])
        return fit, risk

    def _pooled(self, block: Tensor) -> Tensor:
        mask = block >= 0
        states = self.backbone(block.clamp(min=0), mask.long(), output_hidden_states=True).hidden_states
        shares = (mask / mask.sum(-1, keepdim=True))[..., None]
        return torch.cat([(shares * states[layer]).sum(1) for layer in (-1, form_layer(self.backbone.config))], -1)

    def _from_rows(self, token_ids: Tensor, positions: Tensor, owners: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        sees = ((owners[:, None, :] == 0) | (owners[:, None, :] == owners[:, :, None])).tril()
        mask = torch.where(sees, 0.0, -1e9)[:, None]
        with mixed_precision(self.backbone):
            states = self.backbone(token_ids, attention_mask=mask, position_ids=positions, use_cache=False)[0].float()
        fit, risk = self.head(states[torch.arange(len(ends), device=ends.device)[:, None], ends])
        return fit, risk
