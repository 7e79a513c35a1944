"""The training objective: fit, order, ratings and problems together."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_NEVER = -1e4
_ORDER_SHARPNESS = 2.0
# Bad replies can often be told by their style alone. Replies to other contexts cannot, and so weigh more.
_BAD_WEIGHT = 0.7
_BAD_IN_CONTEXT_WEIGHT = 2.0
_OTHER_WEIGHT = 8.0
_RATING_WEIGHT = 12.0
_PROBLEM_WEIGHT = 1.2


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)


class Objective(nn.Module):
    def __init__(self, scales: int, attends: bool) -> None:
        super().__init__()
        self._bad_weight = _BAD_IN_CONTEXT_WEIGHT if attends else _BAD_WEIGHT
        # Raters differ in strictness, so each scale but the first has its own log gain and offset.
        self.scales = nn.Parameter(torch.zeros(scales - 1, 2))

    def forward(self, logits: Sequence[Tensor], targets: Mapping[str, Tensor]) -> Tensor:
        fit, risk, *problems = logits
        row, column, trust = targets["good"][:, 0].long(), targets["good"][:, 1].long(), targets["good"][:, 2]
        bad, other = targets["bad"][row], targets["other"][row]

        rivals = fit[row].masked_fill(~(bad | other), _NEVER).logsumexp(-1)
        fitting = trust * functional.softplus(rivals - fit[row, column])

        misorder = functional.softplus(_ORDER_SHARPNESS * (risk[row, column, None] - risk[row]))
        ordering = trust * (self._bad_weight * _mean(misorder, bad) + _OTHER_WEIGHT * _mean(misorder, other))

        row, column, scale = targets["rated"][:, :3].long().T
        gain, offset = (3 * functional.pad(self.scales, (0, 0, 1, 0))[scale]).T
        rating = functional.binary_cross_entropy_with_logits(
            risk[row, column] * gain.exp() + offset, targets["rated"][:, 3], targets["rated"][:, 4], reduction="sum"
        )
        naming = _PROBLEM_WEIGHT * _naming(problems[0], targets["problems"]) if problems else 0
        return (fitting.sum() + ordering.sum() + _RATING_WEIGHT * rating + naming) / len(fit)


def _naming(logits: Tensor, marked: Tensor) -> Tensor:
    found, wanted = logits[marked[:, 0].long(), marked[:, 1].long()], marked[:, 2 : 2 + logits.shape[-1]]
    known = ~wanted.isnan()
    return functional.binary_cross_entropy_with_logits(found[known], wanted[known], reduction="sum")
