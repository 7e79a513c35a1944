"""Tells an assistant which of its candidate replies will annoy the user, and whether the user is annoyed already."""

from dissat.errors import DissatError
from dissat.labelling.labeller import DissatLabeller, Label
from dissat.logs.files import Logs
from dissat.scoring.scorer import DissatScorer, RankedReply

__all__ = ["DissatError", "DissatLabeller", "DissatScorer", "Label", "Logs", "RankedReply"]
