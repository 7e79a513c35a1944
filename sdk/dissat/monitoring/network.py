"""One step of the monitor's network."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dissat.engine.bundle import MANIFEST, SHIPPED, WEIGHTS, Bundle, open_bundle, read_manifest
from dissat.engine.devices import Device
from dissat.engine.runtime import Session, open_session
from dissat.errors import BundleError
from dissat.labelling.labeller import DissatLabeller
from dissat.monitoring.details import STEP_GRAPH, MonitorDetails
from dissat.monitoring.inputs import Floats, TurnEncoder, TurnInputs, TurnReader


@dataclass(frozen=True)
class NetworkState:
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
    # For each signal, how much lower `dissatisfied` would be without it.
    effects: dict[str, float]


def encoder_bundle(monitor: Bundle) -> Bundle:
    """A monitor holds a copy of its scorer. One exported without it shares the shipped scorer, or one beside it."""
    if WEIGHTS in monitor.checksums:
        return monitor
    wanted, beside = monitor.details(MonitorDetails).scorer, monitor.folder.with_name("predictor")
    for folder in (SHIPPED / "predictor", beside):
        if (folder / MANIFEST).is_file() and read_manifest(folder)["files"].get(WEIGHTS) == wanted:
            return open_bundle(folder, "predictor")
    raise BundleError(
        f"{monitor.folder} was fitted to another scorer; copy that to {beside} (an earlier release's is in its "
        "dissat/models/predictor), or refit the monitor with dissat train monitor"
    )


class Network:
    def __init__(self, bundle: Bundle, labeller: DissatLabeller, device: Device, threads: int | None) -> None:
        details, scorer = bundle.details(MonitorDetails), encoder_bundle(bundle)
        session = open_session(scorer, device, threads)
        self.reader = TurnReader(TurnEncoder(scorer, session), labeller, details, details.topics)
        self.device, self.depth, self.identity = (
            session.device,
            self.reader.encoder.depth,
            bundle.checksums.get(STEP_GRAPH),
        )
        # It is far too small to gain from threads or a GPU.
        self._step = Session(bundle, STEP_GRAPH, "cpu", 1)
        self._signals = details.signals
        shapes = self._step.inputs | self._step.outputs
        for entry, name, shape in (
            ("memory", "memory", list(details.memory)),
            ("types", "label", [len(details.types) + 1]),
            ("features", "features", [len(details.features)]),
        ):
            if shapes.get(name) != shape:
                raise BundleError(f'{bundle.folder / MANIFEST}: "{entry}" does not match the graph')
        blank = {name: np.zeros(shape, np.float32) for name, shape in self._step.inputs.items()}
        # The graph does not state the size of this output.
        if len(self._step.run(blank)[1]) != len(self._signals):
            raise BundleError(f'{bundle.folder / MANIFEST}: "signals" does not match the graph')
        self.blank = NetworkState(blank["memory"])

    def step(
        self, state: NetworkState, is_user: bool, read: TurnInputs, features: Floats
    ) -> tuple[NetworkState, Outputs]:
        context = np.zeros((self.depth, len(read.vector)), np.float32)
        if state.turns:
            context[: len(state.turns)] = state.turns
        inputs = {
            "is_user": np.array([is_user], np.float32),
            "vector": read.vector,
            "context": context,
            "label": read.label,
            "features": features,
            "memory": state.recurrent,
        }
        probabilities, effects, recurrent = self._step.run(inputs)
        dissatisfied, low_rating, *classes = probabilities.tolist()
        outputs = Outputs(dissatisfied, low_rating, classes, dict(zip(self._signals, effects.tolist(), strict=True)))
        return NetworkState(recurrent, (read.vector, *state.turns)[: self.depth]), outputs
