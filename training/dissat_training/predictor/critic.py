"""A second look at each reply, word by word. It corrects fit and risk, and names the problems.

One vector per turn blurs what corrections and repeats turn on: which words came back. The critic measures that in
both directions, under several learned weightings of the words (such as those that the user has just ruled out).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.scoring.problems import BOT_ERRORS
from dissat_training.predictor.heads import TurnHead, zeroed

_KEY_WIDTH = 96
_WEIGHTINGS = 8
_WIDTH = 128
_SHARPNESS = 12.0
# The soft count of a word's matches that counts as half a match: one at a cosine of 0.62.
_HALF_MATCH = 0.01
_RARE = -2.0


class Words(NamedTuple):
    """All tokens of some turns."""

    # [tokens, hidden]
    top: Tensor
    middle: Tensor
    # [turns, tokens]: 1 where the token is of that turn.
    members: Tensor
    # [turns, 2 * hidden]: the sums of both.
    vectors: Tensor


class Critic(nn.Module):
    def __init__(self, head: TurnHead) -> None:
        super().__init__()
        self.key = nn.Linear(head.hidden, _KEY_WIDTH, bias=False)
        nn.init.orthogonal_(self.key.weight)
        self.weighting = nn.Linear(2 * head.hidden, 2 * _WEIGHTINGS)
        self.from_words = nn.Linear(2 * _WEIGHTINGS * len(head.groups), _WIDTH)
        self.from_turns = nn.Linear(head.comparison_width, _WIDTH)
        self.from_reply = nn.Linear(2 * head.hidden + _WEIGHTINGS, _WIDTH)
        self.out = zeroed(nn.Linear(_WIDTH, 2 + len(BOT_ERRORS)))
        self.user_unclear = zeroed(nn.Linear(2 * head.hidden, 1))

    def forward(self, head: TurnHead, words: Words, contexts: Tensor, present: Tensor, replies: Tensor) -> list[Tensor]:
        """Fit, risk and the problems' logits. `contexts` is [contexts, depth] and `replies` [replies], of turns."""
        vectors = words.vectors
        fit, risk, cosines, hidden = head.compare(vectors[contexts], present, vectors[replies])
        wording = 4 * functional.normalize(vectors.reshape(-1, 2, head.hidden), dim=-1).flatten(1)
        shared, loops = self._matches(words, replies)
        by_age = shared[contexts] * present[:, :, None, None]
        last, before, earlier, bots = by_age[:, 0], by_age[:, 1], by_age[:, 2::2], by_age[:, 1::2]
        seen = self.from_words(4 * torch.cat([last, before, earlier.amax(1), bots.amax(1)], -1))
        seen = seen + self.from_turns(torch.cat([fit / 4, risk, 2 * cosines, hidden], -1))
        out = self.out(functional.gelu(seen + self.from_reply(torch.cat([wording[replies], 4 * loops], -1))))
        unclear = self.user_unclear(wording[contexts[:, 0]])[:, None] + torch.zeros_like(risk)
        return [
            fit[..., 0] + 3 * out[..., 0],
            risk[..., 0] + out[..., 1],
            torch.cat([out[..., 2:], unclear], -1) + _RARE,
        ]

    def _matches(self, words: Words, replies: Tensor) -> tuple[Tensor, Tensor]:
        """How much each turn and reply share, as [turns, replies, some], and how much each reply repeats itself."""
        members, own = words.members, words.members[replies]
        keys = functional.normalize(self.key(words.middle), dim=-1)
        counts = torch.exp((_SHARPNESS * keys) @ keys.T - _SHARPNESS) @ members.T
        found = counts / (counts + _HALF_MATCH)
        weights = torch.sigmoid(self.weighting(torch.cat([words.top, words.middle], 1)))
        of_reply, of_turn = weights[:, :_WEIGHTINGS], weights[:, _WEIGHTINGS:]

        def share(among: Tensor, weight: Tensor, values: Tensor) -> Tensor:
            return ((among[:, None] * weight.T) @ values).transpose(1, 2) / (among @ weight + 0.5)[:, None]

        shared = [share(own, of_reply, found).transpose(0, 1), share(members, of_turn, found[:, replies])]
        again = ((counts * members.T).sum(1, keepdim=True) - 1).clamp(0, 1)
        return torch.cat(shared, -1), share(own, of_reply, again)[:, 0]
