"""A fixed piece of work for each kind of bundle, to see that it runs, that its graphs agree, and how fast it is."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat.conversation import Conversation, alternating
from dissat.engine.bundle import MANIFEST, Bundle
from dissat.engine.runtime import Session
from dissat.errors import BundleError
from dissat.labelling.embedder import Embedder
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.responding.local import LocalGenerator
from dissat.scoring.model import ScorerModel

# Gives a row of outputs for each of several inputs.
Probe = Callable[[], NDArray[Any]]

_TURNS = [
    "Hello there, I would like to change the day on which my parcel comes, please.",
    "Of course. It is due on Monday morning. What day would you like instead?",
    "Not Monday, as I am away. Any time on Thursday is fine.",
]
_OPENINGS = ("It will now come", "Here are your dates", "No, go away, it is not coming", "I like trains, most of all")
_ENDINGS = ("on Thursday.", "on Monday, in the morning.", "soon.", "today, or later again.", "when you are at home.")
_REPLIES = [f"{opening} {ending}" for opening in _OPENINGS for ending in _ENDINGS]


def probe(bundle: Bundle, graph: str = "cpu") -> Probe:
    """Either graph runs on the CPU. A monitor's own graph is the same for both devices."""
    if (kind := bundle.kind) not in _PROBES:
        raise BundleError(f'{bundle.folder / MANIFEST} is of the unknown kind "{kind}"')
    return _PROBES[kind](bundle, graph)


def _predictor(bundle: Bundle, graph: str) -> Probe:
    model = ScorerModel(bundle, Session(bundle, graph, "cpu"))
    return lambda: np.array(model.risks(Conversation(alternating(_TURNS)), _REPLIES))[:, None]


def _embedder(bundle: Bundle, graph: str) -> Probe:
    embedder = Embedder(bundle, Session(bundle, graph, "cpu"))
    return lambda: embedder([*_TURNS, *_OPENINGS])


def _monitor(bundle: Bundle, graph: str) -> Probe:
    monitor = SatisfactionMonitor(bundle.folder, "cpu")
    return lambda: np.array([[reading.p_dissatisfied] for reading in monitor.assess(_TURNS).turns])


def _generator(bundle: Bundle, graph: str) -> Probe:
    generator = LocalGenerator(bundle, Session(bundle, graph, "cpu"))
    prompts = [generator.prompter.prompt(Conversation(alternating(turns))) for turns in (_TURNS[:1], _TURNS)]
    # As roots, the probabilities are a unit vector, like an embedder's.
    return lambda: np.sqrt([generator.decoder().step([prompt])[0, 0] for prompt in prompts])


_PROBES = {"predictor": _predictor, "embedder": _embedder, "monitor": _monitor, "generator": _generator}
