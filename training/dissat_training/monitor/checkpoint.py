"""A monitor with the scorer that it was fitted to, and all else that export needs."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from dissat import DissatLabeller
from dissat.engine.bundle import Bundle, open_bundle, read_manifest
from dissat.engine.runtime import open_session
from dissat.monitoring.events import Event, event
from dissat.monitoring.inputs import TurnEncoder
from dissat_training.checkpoints import save_weights, saved_weights
from dissat_training.monitor.examples import describe
from dissat_training.monitor.model import Monitor
from dissat_training.predictor.heads import TurnHead


@dataclass
class MonitorCheckpoint:
    model: Monitor
    # A predictor's bundle, or a monitor's that holds a copy of one.
    scorer: Bundle
    topics: list[str]
    provenance: dict[str, Any]
    # Held-out conversations, for export to check against.
    sample: Sequence[Sequence[Event]] = ()

    def describe(self, conversations: Sequence[Sequence[Event]], labeller: DissatLabeller) -> list[Tensor]:
        encoder = TurnEncoder(self.scorer, open_session(self.scorer, "cpu", None))
        return describe(conversations, self.model, encoder, labeller, self.topics)

    def save(self, folder: Path) -> None:
        shutil.copytree(self.scorer.folder, folder / "scorer", dirs_exist_ok=True)
        sample = [list(map(asdict, events)) for events in self.sample]
        description = {"topics": self.topics, "provenance": self.provenance, "sample": sample}
        save_weights(folder, "monitor", self.model, description)


def blank_monitor(scorer: Bundle) -> Monitor:
    return Monitor(TurnHead(scorer.manifest["backbone_config"]["hidden_size"], scorer.manifest["layout"]["turns"]))


def load_monitor(folder: Path) -> MonitorCheckpoint:
    with saved_weights(folder, "monitor") as (weights, saved):
        scorer = open_bundle(folder / "scorer", read_manifest(folder / "scorer")["kind"])
        model = blank_monitor(scorer)
        model.load_state_dict(weights)
        sample = [[event(**turn) for turn in events] for events in saved["sample"]]
        return MonitorCheckpoint(model.eval(), scorer, saved["topics"], saved["provenance"], sample)
