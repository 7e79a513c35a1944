"""Tells an assistant which of its candidate replies will annoy the user."""

from dissat.errors import DissatError
from dissat.scoring.scorer import DissatScorer, RankedReply

__all__ = ["DissatError", "DissatScorer", "RankedReply"]
