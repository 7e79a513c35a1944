"""Tells an assistant which of its candidate replies will annoy the user, and whether the user is annoyed already."""

from dissat.errors import DissatError
from dissat.labelling.labeller import DissatLabeller, Label
from dissat.logs.files import Logs
from dissat.responding.openers import opener
from dissat.responding.remote import ChatServer
from dissat.responding.responder import Reply, Responder
from dissat.scoring.scorer import DissatScorer, RankedReply

__all__ = [
    "ChatServer",
    "DissatError",
    "DissatLabeller",
    "DissatScorer",
    "Label",
    "Logs",
    "RankedReply",
    "Reply",
    "Responder",
    "opener",
]
