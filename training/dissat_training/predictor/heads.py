"""From the backbone's vectors to two logits per reply: how well it fits, and its risk.

Fit is learned from every conversation, by telling the real reply from others. Risk starts from fit,
and is learned from ratings and from comparisons. Only risk is exported.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDTH = 256
_PAIR_WIDTH = 128
_COSINES = 12


def zeroed(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class TurnHead(nn.Module):
    """Compares replies with contexts, from one vector per turn.

    A turn's vector is the mean of the top layer (its subject) beside the mean of a middle layer (its
    form). Untrained, the head gives the encoder's own cosines, so learning starts from what that knows.
    """

    def __init__(self, hidden: int, depth: int) -> None:
        super().__init__()
        self.hidden, self.comparison_width = hidden, 2 + _COSINES + _PAIR_WIDTH
        self.turn = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * hidden, _WIDTH), nn.LayerNorm(_WIDTH), nn.GELU())
        self.context = nn.Sequential(nn.Linear(3 * _WIDTH, _WIDTH), nn.GELU())
        # Half of each projection is multiplied across the pair, and half is added.
        self.from_context = nn.Linear(_WIDTH, 2 * _PAIR_WIDTH)
        self.from_reply = nn.Linear(_WIDTH, 2 * _PAIR_WIDTH)
        self.from_product = nn.Linear(_PAIR_WIDTH, _PAIR_WIDTH)
        self.from_cosines = nn.Linear(_COSINES, _PAIR_WIDTH)
        self.out = zeroed(nn.Linear(_PAIR_WIDTH, 2))
        self.cosine_fit = nn.Parameter(torch.tensor([0.6, 0.1, 0.6] + [0.0] * (_COSINES - 3)))
        self.fit_to_risk = nn.Parameter(torch.tensor(-0.3))
        # Turns by age: the last, the one before, the user's earlier ones, the bot's, and all, fading.
        ages = torch.arange(depth)
        groups = [ages == 0, ages == 1, (ages > 0) & (ages % 2 == 0), ages % 2 == 1]
        self.groups: Tensor
        self.fading: Tensor
        self.register_buffer("groups", torch.stack(groups).float(), persistent=False)
        self.register_buffer("fading", 0.7 ** ages.float(), persistent=False)

    def _read(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        subject = functional.normalize(vectors[..., : self.hidden], dim=-1)
        form = functional.normalize(vectors[..., self.hidden :], dim=-1)
        return subject, form, self.turn(torch.cat([subject, form], -1) * self.hidden**0.5)

    def forward(self, turns: Tensor, present: Tensor, replies: Tensor) -> tuple[Tensor, Tensor]:
        """[contexts, depth, vector], [contexts, depth] and [replies, vector] to two [contexts, replies]."""
        fit, risk, *_ = self.compare(turns, present, replies)
        return fit[..., 0], risk[..., 0]

    def compare(self, turns: Tensor, present: Tensor, replies: Tensor) -> tuple[Tensor, ...]:
        """Fit and risk, then the cosines and the hidden layer behind them, each [contexts, replies, some]."""
        subjects, forms, features = self._read(turns * present[..., None])
        subject, form, reply = self._read(replies)
        features = features * present[..., None]
        fading = (self.fading * present)[..., None]
        context = self.context(
            torch.cat([features[:, 0], features[:, 1], (features * fading).sum(1) / fading.sum(1)], -1)
        )
        cosines = torch.cat([self._cosines(subjects, subject, fading), self._cosines(forms, form, fading)], -1)
        c, r = self.from_context(context)[:, None], self.from_reply(reply)[None]
        product = c[..., :_PAIR_WIDTH] * r[..., :_PAIR_WIDTH]
        pair = self.from_product(product) + self.from_cosines(4 * cosines) + c[..., _PAIR_WIDTH:] + r[..., _PAIR_WIDTH:]
        out = self.out(hidden := functional.gelu(pair))
        fit = 10 * (cosines * self.cosine_fit).sum(-1) + 0.1 * product.sum(-1) + 3 * out[..., 0]
        return fit[..., None], (self.fit_to_risk * fit + out[..., 1] + 1)[..., None], cosines, hidden

    def _cosines(self, turns: Tensor, replies: Tensor, fading: Tensor) -> Tensor:
        each = (turns @ replies.T).transpose(1, 2)
        nearest = (each[:, :, None] * self.groups + (self.groups - 1)).amax(-1)
        whole = functional.normalize((turns * fading).sum(1), dim=-1) @ replies.T
        # Close is good, but very close to anything already said is an echo or a repeat.
        echo = functional.relu(each.amax(-1) - 0.75) * 4
        return torch.cat([nearest[..., :2], whole[..., None], nearest[..., 2:], echo[..., None]], -1)


class LastStateHead(nn.Module):
    """A linear layer on a reply's last state (See & Manning, section 6.1)."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        # GPT-2's last state has a few channels in the hundreds.
        self.norm = nn.LayerNorm(hidden)
        self.out = zeroed(nn.Linear(hidden, 2))

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        out = self.out(self.norm(states))
        return out[..., 0], out[..., 1] - 0.3 * out[..., 0]
