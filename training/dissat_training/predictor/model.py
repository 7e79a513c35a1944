"""A transformers backbone with its head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.engine.level import Level
from dissat.engine.packing import Layout
from dissat.scoring.problems import PAPER_PROBLEMS, PROBLEMS
from dissat_training.backbones.families import describe
from dissat_training.backbones.unpadded import BlockAttention, Unpadded
from dissat_training.precision import mixed_precision
from dissat_training.predictor.adapter import AdaptedCritic
from dissat_training.predictor.critic import Critic, Words
from dissat_training.predictor.grounding import Grounding, InContext, ReplyAttention
from dissat_training.predictor.heads import LastStateHead, TurnHead


def form_layer(config: Any) -> int:
    """How many layers lie below the states that give a turn's form."""
    return int(config.num_hidden_layers) // 2


def members_of(lengths: Tensor) -> Tensor:
    """[rows, tokens] for rows laid end to end: 1 where the token is of that row."""
    return torch.eye(len(lengths), device=lengths.device).repeat_interleave(lengths, 1)


class Predictor(nn.Module):
    def __init__(self, backbone: Any, layout: Layout, explains: bool = False) -> None:
        super().__init__()
        self.backbone, self.layout = backbone, layout
        backbone.pooler = None  # BERT's, which nothing here reads.
        hidden = backbone.config.hidden_size
        self.head = LastStateHead(hidden) if layout.causal else TurnHead(hidden, layout.turns)
        self.critic: Critic | None = None
        self.grounding: Grounding | None = None
        if explains:
            self.add_critic()
        if layout.attends:
            self.grow(layout)
        # p_dissatisfied = sigmoid(gain * risk + offset)
        self.calibration: Tensor
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def add_critic(self) -> None:
        assert isinstance(self.head, TurnHead)
        self.critic = Critic(self.head)

    def adapt(self) -> None:
        """Add the terms that a team's own data trains, if the model has a critic to hold them. They start at 0."""
        if self.critic and not isinstance(self.critic, AdaptedCritic):
            assert isinstance(self.head, TurnHead)
            self.critic = AdaptedCritic(self.head, self.critic).train(self.training)

    def relevel(self, level: Level) -> None:
        """Make `level` part of the calibration."""
        self.calibration *= level.slope
        self.calibration[1] += level.shift

    def grow(self, layout: Layout) -> None:
        """Take a layout that attends. The new parts start where they change little."""
        self.layout = layout
        if not self.critic:
            self.add_critic()
        if not self.grounding:
            self.grounding = Grounding(describe(self.backbone.config), layout.turns)

    @property
    def problems(self) -> tuple[str, ...]:
        """In the order of the logits."""
        return PROBLEMS if self.grounding else PAPER_PROBLEMS if self.critic else ()

    def forward(self, inputs: Mapping[str, Any]) -> Sequence[Tensor]:
        """Logits of fit, of risk and, with a critic, of the problems, for the inputs that `Collator` makes."""
        if self.layout.attends:
            return self._in_context(**inputs)
        return self._from_rows(**inputs) if self.layout.causal else self._from_turns(**inputs)

    def probability(self, risk: Tensor) -> Tensor:
        return torch.sigmoid(self.calibration[0] * risk + self.calibration[1])

    def _from_turns(self, blocks: Sequence[Tensor], contexts: Tensor, replies: Tensor) -> Sequence[Tensor]:
        rows = BlockAttention(blocks)
        with mixed_precision(self.backbone):
            states = Unpadded(self.backbone, rows).states(rows.token_ids, rows.positions)
        top, middle = states[-1].float(), states[form_layer(self.backbone.config)].float()
        members = members_of(torch.cat([(block >= 0).sum(1) for block in blocks]))
        present = (contexts >= 0).float()
        vectors = members @ torch.cat([top, middle], 1)
        if self.critic:
            return list(self.critic(self.head, Words(top, middle, members, vectors), contexts, present, replies))
        fit, risk = self.head(vectors[contexts], present, vectors[replies])
        return fit, risk

    def states_in_context(self, blocks: Sequence[Tensor], own: InContext) -> list[Tensor]:
        """The states before the first layer and after each: of the passages' tokens, and then of the replies'."""
        assert self.grounding
        rows = BlockAttention(blocks)
        ids, positions = torch.cat([rows.token_ids, own.token_ids]), torch.cat([rows.positions, own.positions])
        added = functional.pad(own.marks @ self.grounding.marks, (0, 0, len(rows.token_ids), 0))
        with mixed_precision(self.backbone):
            attention = ReplyAttention(rows, own, self.grounding.bias)
            return Unpadded(self.backbone, attention).states(ids, positions, added)

    def _in_context(self, blocks: Sequence[Tensor], given: Mapping[str, Any], **rows: Any) -> Sequence[Tensor]:
        own = InContext(**given)
        return self.from_states(self.states_in_context(blocks, own), blocks, own, **rows)

    def from_states(
        self,
        states: Sequence[Tensor],
        blocks: Sequence[Tensor],
        own: InContext,
        turns: int,
        contexts: Tensor,
        alone: Tensor,
    ) -> Sequence[Tensor]:
        """The columns are the replies that were read in a context, and then the rows `alone`.

        The first `turns` rows of `blocks` are turns. The others are prompts and results, which the heads do not read.
        """
        assert self.critic and self.grounding
        lengths = torch.cat([(block >= 0).sum(1) for block in blocks])[:turns]
        first, count = int(lengths.sum()), len(own.lengths)
        top, middle = (
            torch.cat([states[layer][:first], states[layer][-len(own.token_ids) :]]).float()
            for layer in (-1, form_layer(self.backbone.config))
        )
        members = members_of(torch.cat([lengths, own.lengths]))
        words = Words(top, middle, members, members @ torch.cat([top, middle], 1))
        replies = torch.cat([turns + torch.arange(count, device=alone.device), alone])
        fit, risk, problems = self.critic(self.head, words, contexts, (contexts >= 0).float(), replies)
        found = self.grounding(top[first:], middle[first:], own.marks, members[turns:, first:])
        return self.grounding.joined(fit, risk, problems, functional.pad(found, (0, 0, 0, len(alone))))

    def _from_rows(self, token_ids: Tensor, positions: Tensor, owners: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        sees = ((owners[:, None, :] == 0) | (owners[:, None, :] == owners[:, :, None])).tril()
        mask = torch.where(sees, 0.0, -1e9)[:, None]
        with mixed_precision(self.backbone):
            states = self.backbone(token_ids, attention_mask=mask, position_ids=positions, use_cache=False)[0].float()
        fit, risk = self.head(states[torch.arange(len(ends), device=ends.device)[:, None], ends])
        return fit, risk
