"""What an export measures, and the error when it misses."""

from collections.abc import Sequence
from dataclasses import dataclass

from dissat.errors import DissatError

_FP16_RANGE = 65504 / 2  # Half, as other text may reach further.


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float
    at_least: bool = False
    # Whether it is the mean drift, whose limit a user may set.
    is_drift: bool = False

    @property
    def passed(self) -> bool:
        """Never for NaN."""
        return self.value >= self.limit if self.at_least else self.value <= self.limit


class VerificationError(DissatError, RuntimeError):
    """The exported graphs missed a check. `checks` has all of them."""

    def __init__(self, checks: Sequence[Check]) -> None:
        super().__init__(checks)
        self.checks = checks

    def __str__(self) -> str:
        return "no bundle was written; missed: " + "; ".join(c.name for c in self.checks if not c.passed)


def fp16_check(largest: float) -> Check:
    """The CPU provider computes fp16 graphs in fp32, and so hides overflow."""
    return Check("cuda: largest activation held in fp16", largest, _FP16_RANGE)


def require(checks: Sequence[Check]) -> None:
    if not all(check.passed for check in checks):
        raise VerificationError(checks)
