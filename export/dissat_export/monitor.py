"""A monitor checkpoint to a verified bundle, and bundles back to a monitor to train."""

import shutil
from pathlib import Path

import numpy as np
import torch

from dissat import DissatLabeller
from dissat.engine.bundle import GRAPHS, TOKENIZER, WEIGHTS, Bundle, open_bundle, write_manifest
from dissat.errors import InputError
from dissat.monitoring.features import FEATURES, Tally
from dissat.monitoring.inputs import LABEL_WIDTH, STEP_GRAPH
from dissat.monitoring.network import Network, encoder_bundle
from dissat.storage import staged_folder
from dissat_export.bundling import check_target
from dissat_export.checks import Check, require
from dissat_export.graphs.readout import trace
from dissat_export.limits import NO_LIMITS, Limits
from dissat_export.predictor import stored_tensors
from dissat_training.monitor.checkpoint import MonitorCheckpoint, blank_monitor, load_monitor
from dissat_training.monitor.model import MEMORY, Step, probabilities

_OF_THE_SCORER = ("layout", "backbone_config", "base_model")


def for_scorer(scorer: Bundle, seed: int) -> MonitorCheckpoint:
    """An untrained monitor."""
    if scorer.manifest["layout"]["causal"]:
        raise InputError(f"the monitor needs a scorer with an encoder, such as MiniLM, and {scorer.folder} is causal")
    torch.manual_seed(seed)
    model, stored = blank_monitor(scorer), stored_tensors(scorer.file(GRAPHS["cpu"]))
    model.head.load_state_dict({name: torch.tensor(stored[f"head.{name}"]) for name in model.head.state_dict()})
    return MonitorCheckpoint(model, scorer, [], {"training_data": []})


def from_monitor(bundle: Bundle) -> MonitorCheckpoint:
    scorer, stored = encoder_bundle(bundle), stored_tensors(bundle.file(STEP_GRAPH))
    model = blank_monitor(scorer)
    model.load_state_dict({name: torch.tensor(stored[f"monitor.{name}"]) for name in model.state_dict()})
    return MonitorCheckpoint(
        model, scorer, bundle.manifest["topics"], {"training_data": bundle.manifest["training_data"]}
    )


def export_monitor(source: Path, out: Path, with_encoder: bool = True, limits: Limits = NO_LIMITS) -> list[Check]:
    """Write a bundle to `out`, or raise `VerificationError` and leave `out` as it was.

    Without its encoder, the bundle works only beside the very scorer that it was fitted to, as the shipped one.
    """
    check_target(out, "monitor")
    checkpoint = load_monitor(source)
    model, scorer = checkpoint.model, checkpoint.scorer
    width = 2 * model.head.hidden
    shapes = {"is_user": [1], "vector": [width], "context": [len(model.head.fading), width], "label": [LABEL_WIDTH]}
    shapes |= {"features": [len(FEATURES)], "memory": list(MEMORY)}
    inputs = {name: torch.ones(shape) for name, shape in shapes.items()}
    graph = trace(Step(model), inputs, {}, ["probabilities", "effects", "next_memory"])
    for node in graph.graph.node:
        node.ClearField("doc_string")  # It holds paths of the exporting machine.
    details = {"scorer": scorer.manifest["files"][WEIGHTS], "topics": checkpoint.topics, "memory": MEMORY}
    details |= {"features_used": [name for name, used in zip(FEATURES, _used(checkpoint), strict=True) if used]}
    details |= checkpoint.provenance
    borrowed = (*GRAPHS.values(), TOKENIZER, WEIGHTS)
    with staged_folder(out) as folder:
        (folder / STEP_GRAPH).write_bytes(graph.SerializeToString())
        for name in borrowed:
            shutil.copyfile(scorer.file(name), folder / name)
        write_manifest(folder, "monitor", details | {name: scorer.manifest[name] for name in _OF_THE_SCORER})
        bundle = open_bundle(folder, "monitor")
        require(checks := limits.applied(_verify(bundle, checkpoint), bundle, () if with_encoder else borrowed))
        if not with_encoder:
            for name in borrowed:
                (folder / name).unlink()
            write_manifest(folder, "monitor", details)
    return checks


def _used(checkpoint: MonitorCheckpoint) -> list[bool]:
    return [gain > 0 for gain in checkpoint.model.gain[-2 * len(FEATURES) : -len(FEATURES)].tolist()]


@torch.no_grad()
def _verify(bundle: Bundle, checkpoint: MonitorCheckpoint) -> list[Check]:
    """The SDK, a step at a time, against torch on whole conversations."""
    labeller = DissatLabeller(device="cpu")
    network, found, expected = Network(bundle, labeller, "cpu", None), [], []
    for events, described in zip(checkpoint.sample, checkpoint.describe(checkpoint.sample, labeller), strict=True):
        is_user = torch.tensor([turn.role == "user" for turn in events])
        expected += probabilities(checkpoint.model(described, is_user, [len(events)])).tolist()
        memory, tally = network.blank, Tally()
        for turn in events:
            memory, outputs = network.step(memory, turn, tally := tally.after(turn))
            found.append([outputs.dissatisfied, outputs.low_rating, *outputs.classes])
    differences = np.abs(np.array(found) - expected)
    return [
        Check("mean difference from torch", float(differences.mean()), 0.002, is_drift=True),
        Check("largest difference from torch", float(differences.max()), 0.05),
        Check("spread of p_dissatisfied among the turns", float(np.array(found)[:, 0].std()), 0.001, at_least=True),
    ]
