"""One step of the monitor's network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import MANIFEST, SHIPPED, WEIGHTS, Bundle, open_bundle, read_manifest
from dissat.engine.runtime import Device, Session, open_session
from dissat.errors import BundleError
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.events import Event
from dissat.monitoring.features import Tally
from dissat.monitoring.inputs import STEP_GRAPH, TurnEncoder, label_vector

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Memory:
    """What the network carries from one turn to the next."""

    # The LSTM's states, and the turns' running mean.
    recurrent: Floats
    # The vectors of the latest turns, newest first.
    turns: tuple[Floats, ...] = ()


class Outputs(NamedTuple):
    dissatisfied: float
    low_rating: float
    # Fine, possible breakdown, breakdown.
    classes: list[float]
    # For each of SIGNALS, how much lower `dissatisfied` would be without it.
    effects: list[float]


def encoder_bundle(monitor: Bundle) -> Bundle:
    """A monitor holds a copy of its scorer. One exported without it shares the shipped scorer, or one beside it."""
    if WEIGHTS in monitor.manifest["files"]:
        return monitor
    beside = monitor.folder.with_name("predictor")
    for folder in (SHIPPED / "predictor", beside):
        if (folder / MANIFEST).is_file() and read_manifest(folder)["files"].get(WEIGHTS) == monitor.manifest.get(
            "scorer"
        ):
            return open_bundle(folder, "predictor")
    raise BundleError(
        f"{monitor.folder} was fitted to another scorer; copy that to {beside} (an earlier release's is in its "
        "dissat/models/predictor), or refit the monitor with dissat train monitor"
    )


class Network:
    def __init__(self, bundle: Bundle, labeller: DissatLabeller, device: Device, threads: int | None) -> None:
        scorer = encoder_bundle(bundle)
        session = open_session(scorer, device, threads)
        self.device, self.encoder, self._labeller = session.device, TurnEncoder(scorer, session), labeller
        # It is far too small to gain from threads or a GPU.
        self._step = Session(bundle, STEP_GRAPH, "cpu", 1)
        self.identity: str = bundle.manifest["files"][STEP_GRAPH]
        try:
            self._topics = [str(name) for name in bundle.manifest["topics"]]
            if bundle.manifest["memory"] != self._step.inputs["memory"]:
                raise ValueError("the memory does not match the graph")
            self.blank = Memory(np.zeros(self._step.inputs["memory"], np.float32))
        except (KeyError, TypeError, ValueError) as error:
            raise BundleError(f'{bundle.folder / MANIFEST} has no usable "topics" or "memory": {error}') from None

    def step(self, memory: Memory, event: Event, tally: Tally) -> tuple[Memory, Outputs]:
        """`tally` includes `event`."""
        [vector], user = self.encoder([event.text]), event.role == "user"
        context = np.zeros((self.encoder.depth, len(vector)), np.float32)
        context[: len(memory.turns)] = np.reshape(memory.turns, (-1, len(vector)))
        inputs = {
            "is_user": np.array([user], np.float32),
            "vector": vector,
            "context": context,
            "label": label_vector(self._labeller.label(event.text) if user else None),
            "features": tally.scaled(self._topics),
            "memory": memory.recurrent,
        }
        probabilities, effects, recurrent = self._step.run(inputs)
        dissatisfied, low_rating, *classes = probabilities.tolist()
        after = Memory(recurrent, (vector, *memory.turns)[: self.encoder.depth])
        return after, Outputs(dissatisfied, low_rating, classes, effects.tolist())
