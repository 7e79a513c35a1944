"""A monitor checkpoint to a verified bundle, and bundles back to a monitor to train."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dissat import DissatLabeller
from dissat.engine.bundle import GRAPHS, TOKENIZER, WEIGHTS, Bundle, check_target, open_bundle, write_manifest
from dissat.errors import InputError
from dissat.monitoring.details import NEWEST, STEP_GRAPH, Interface, MonitorDetails
from dissat.monitoring.features import Tally
from dissat.monitoring.inputs import windows
from dissat.monitoring.network import Network, encoder_bundle
from dissat.storage import staged_folder
from dissat_export.checks import Check, require
from dissat_export.graphs.readout import trace
from dissat_export.limits import NO_LIMITS, Limits
from dissat_export.predictor import stored_tensors, stored_weights
from dissat_training.monitor.checkpoint import MonitorCheckpoint, ScorerShape, blank_monitor, load_monitor
from dissat_training.monitor.model import MEMORY, Step, probabilities

# Earlier releases would feed a monitor with other lists wrongly, and cannot run an encoder that attends.
_WITH_LISTS_FORMAT = 3


def for_scorer(scorer: Bundle, seed: int) -> MonitorCheckpoint:
    """An untrained monitor."""
    if scorer.details(ScorerShape).layout.causal:
        raise InputError(f"the monitor needs a scorer with an encoder, such as MiniLM, and {scorer.folder} is causal")
    torch.manual_seed(seed)
    model, stored = blank_monitor(scorer, NEWEST), stored_weights(scorer)
    model.head.load_state_dict({name: torch.tensor(stored[f"head.{name}"]) for name in model.head.state_dict()})
    return MonitorCheckpoint(model, scorer, [], {"training_data": []})


def from_monitor(bundle: Bundle) -> MonitorCheckpoint:
    scorer, stored = encoder_bundle(bundle), stored_tensors(bundle.file(STEP_GRAPH))
    model, details = blank_monitor(scorer, bundle.details(Interface)), bundle.details(MonitorDetails)
    model.load_state_dict({name: torch.tensor(stored[f"monitor.{name}"]) for name in model.state_dict()})
    return MonitorCheckpoint(model, scorer, list(details.topics), {"training_data": list(details.training_data)})


def export_monitor(source: Path, out: Path, with_encoder: bool = True, limits: Limits = NO_LIMITS) -> list[Check]:
    """Write a bundle to `out`, or raise `VerificationError` and leave `out` as it was.

    Without its encoder, the bundle works only beside the very scorer that it was fitted to, as the shipped one.
    """
    check_target(out, "monitor")
    checkpoint = load_monitor(source)
    model, scorer = checkpoint.model, checkpoint.scorer
    width, interface = 2 * model.head.hidden, model.interface
    shapes = {"is_user": [1], "vector": [width], "context": [len(model.head.fading), width]}
    shapes |= {"label": [len(interface.types) + 1], "features": [len(interface.features)], "memory": list(MEMORY)}
    inputs = {name: torch.ones(shape) for name, shape in shapes.items()}
    labeller = DissatLabeller(device="cpu")
    described = [
        (found.inputs, torch.tensor([turn.role == "user" for turn in events]))
        for events, found in zip(checkpoint.sample, checkpoint.describe(checkpoint.sample, labeller), strict=True)
    ]
    usual_memory = torch.stack([model.mean_memory(*conversation) for conversation in described]).mean(0)
    graph = trace(Step(model, usual_memory), inputs, {}, ["probabilities", "effects", "next_memory"])
    for node in graph.graph.node:
        node.ClearField("doc_string")  # It holds paths of the exporting machine.
    details = {"scorer": scorer.checksums[WEIGHTS], "topics": checkpoint.topics, "memory": MEMORY}
    used = [name for name, gain in zip(interface.features, model.gain[model.features].tolist(), strict=True) if gain]
    details |= asdict(interface) | {"features_used": used} | checkpoint.provenance
    shape = scorer.details(ScorerShape)
    version = _WITH_LISTS_FORMAT if interface != Interface() or shape.layout.attends else None
    of_scorer = {name: scorer.manifest[name] for name in vars(shape)}
    borrowed = (*GRAPHS.values(), TOKENIZER, WEIGHTS)
    with staged_folder(out) as folder:
        (folder / STEP_GRAPH).write_bytes(graph.SerializeToString())
        for name in borrowed:
            shutil.copyfile(scorer.file(name), folder / name)
        # A release that cannot feed the scorer must not open a monitor that holds a copy of it.
        with_copy = version and max(version, scorer.manifest["format_version"])
        write_manifest(folder, "monitor", details | of_scorer, with_copy)
        bundle = open_bundle(folder, "monitor")
        require(
            checks := limits.applied(
                _verify(bundle, checkpoint, described, labeller), bundle, () if with_encoder else borrowed
            )
        )
        if not with_encoder:
            for name in borrowed:
                (folder / name).unlink()
            write_manifest(folder, "monitor", details, version)
    return checks


@torch.no_grad()
def _verify(
    bundle: Bundle, checkpoint: MonitorCheckpoint, described: Sequence[tuple[Tensor, Tensor]], labeller: DissatLabeller
) -> list[Check]:
    """The SDK, a step at a time, against torch on whole conversations."""
    network, found, expected = Network(bundle, labeller, "cpu", None), [], []
    for events, (inputs, is_user) in zip(checkpoint.sample, described, strict=True):
        expected += probabilities(checkpoint.model(inputs, is_user, [len(events)])).tolist()
        memory, tally = network.blank, Tally()
        for window in windows(events):
            [read], tally = network.reader.read([window]), tally.after(window[-1])
            memory, outputs = network.step(
                memory, window[-1].role == "user", read, network.reader.features(window, tally)
            )
            found.append([outputs.dissatisfied, outputs.low_rating, *outputs.classes])
    differences = np.abs(np.array(found) - expected)
    return [
        Check("mean difference from torch", float(differences.mean()), 0.002, is_drift=True),
        Check("largest difference from torch", float(differences.max()), 0.05),
        Check("spread of p_dissatisfied among the turns", float(np.array(found)[:, 0].std()), 0.001, at_least=True),
    ]
