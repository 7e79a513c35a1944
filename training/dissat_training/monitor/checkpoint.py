"""A monitor with the scorer that it was fitted to, and all else that export needs."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dissat import DissatLabeller
from dissat.engine.bundle import Bundle, open_bundle
from dissat.engine.manifests import typed
from dissat.engine.packing import Layout
from dissat.engine.runtime import open_session
from dissat.monitoring.details import Interface
from dissat.monitoring.events import Event, event
from dissat.monitoring.inputs import TurnEncoder, TurnReader
from dissat_training.checkpoints import save_weights, saved_weights
from dissat_training.monitor.describing import Described, describe
from dissat_training.monitor.model import Monitor
from dissat_training.predictor.heads import TurnHead


@dataclass
class MonitorCheckpoint:
    model: Monitor
    # A predictor's bundle, or a monitor's that holds a copy of one.
    scorer: Bundle
    topics: list[str]
    provenance: dict[str, Any]
    # Held-out conversations, masked, for export to check against.
    sample: Sequence[Sequence[Event]] = ()

    def describe(self, conversations: Sequence[Sequence[Event]], labeller: DissatLabeller) -> list[Described]:
        encoder = TurnEncoder(self.scorer, open_session(self.scorer, "cpu", None))
        reader = TurnReader(encoder, labeller, self.model.interface, self.topics)
        return list(describe(conversations, self.model, reader))

    def save(self, folder: Path) -> None:
        shutil.copytree(self.scorer.folder, folder / "scorer", dirs_exist_ok=True)
        sample = [list(map(asdict, events)) for events in self.sample]
        description: dict[str, Any] = {"topics": self.topics, "provenance": self.provenance, "sample": sample}
        description["architecture"] = asdict(self.model.interface)
        save_weights(folder, "monitor", self.model, description)


@dataclass(frozen=True)
class ScorerShape:
    """The part of a scorer's manifest that a monitor's bundle repeats."""

    layout: Layout
    backbone_config: Mapping[str, Any]
    base_model: str


def blank_monitor(scorer: Bundle, interface: Interface) -> Monitor:
    shape = scorer.details(ScorerShape)
    return Monitor(TurnHead(shape.backbone_config["hidden_size"], shape.layout.turns), interface)


def load_monitor(folder: Path) -> MonitorCheckpoint:
    with saved_weights(folder, "monitor") as (weights, saved):
        scorer = open_bundle(folder / "scorer")
        model = blank_monitor(scorer, typed(Interface, saved["architecture"], folder / "monitor.json"))
        model.load_state_dict(weights)
        sample = [[event(**turn) for turn in events] for events in saved["sample"]]
        return MonitorCheckpoint(model.eval(), scorer, saved["topics"], saved["provenance"], sample)
