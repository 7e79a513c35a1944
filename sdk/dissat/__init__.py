"""Tells an assistant which of its candidate replies will annoy the user, and whether the user is annoyed already."""

from importlib import import_module
from typing import TYPE_CHECKING

from dissat.errors import DissatError
from dissat.scoring.scorer import DissatScorer, RankedReply

__version__ = "0.5.0"

# The rest load on use, so that a process that only ranks starts sooner.
_MODULES = {
    "feedback.calibration": ("Calibration", "calibrate"),
    "feedback.preferences": ("preferences",),
    "labelling.labeller": ("DissatLabeller", "Label"),
    "logs.files": ("Logs",),
    "monitoring.monitor": ("ConversationState", "SatisfactionMonitor"),
    "monitoring.readings": ("Reading",),
    "reporting.agreement": ("agreement",),
    "reporting.report": ("Report",),
    "responding.openers": ("opener",),
    "responding.remote": ("ChatServer",),
    "responding.responder": ("Reply", "Responder"),
}

if TYPE_CHECKING:
    from dissat.feedback.calibration import Calibration, calibrate
    from dissat.feedback.preferences import preferences
    from dissat.labelling.labeller import DissatLabeller, Label
    from dissat.logs.files import Logs
    from dissat.monitoring.monitor import ConversationState, SatisfactionMonitor
    from dissat.monitoring.readings import Reading
    from dissat.reporting.agreement import agreement
    from dissat.reporting.report import Report
    from dissat.responding.openers import opener
    from dissat.responding.remote import ChatServer
    from dissat.responding.responder import Reply, Responder
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"dissat.{module}"), name)
        raise AttributeError(f"module 'dissat' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Calibration", "ChatServer", "ConversationState", "DissatError", "DissatLabeller", "DissatScorer", "Label", "Logs",
    "RankedReply", "Reading", "Reply", "Report", "Responder", "SatisfactionMonitor", "agreement", "calibrate", "opener",
    "preferences",
]  # fmt: skip
