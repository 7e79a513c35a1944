"""A predictor checkpoint to a verified bundle, and a bundle back to torch."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from transformers import AutoConfig

from dissat.engine.bundle import GRAPHS, TOKENIZER, Bundle, check_target, open_bundle, write_manifest
from dissat.engine.level import level_of
from dissat.engine.packing import Layout, packer_for
from dissat.engine.runtime import Session
from dissat.errors import InputError
from dissat.storage import staged_folder
from dissat_export.bundling import write_model
from dissat_export.checks import Check, require
from dissat_export.graphs.attention import AttentionMaker, CausalAttention, TurnAttention
from dissat_export.graphs.context_attention import context_attention
from dissat_export.graphs.quantize import Activations, dequantize, quantize
from dissat_export.graphs.readout import trace_readout
from dissat_export.limits import NO_LIMITS, Limits
from dissat_export.verify import verify
from dissat_training.backbones.families import describe
from dissat_training.backbones.pretrained import untrained
from dissat_training.corpora.records import Case
from dissat_training.predictor.adapter import ADAPTER
from dissat_training.predictor.checkpoint import Checkpoint, load_checkpoint
from dissat_training.predictor.model import Predictor

_CAUSAL = ("token_ids", "positions", "reply_slots", "token_slots", "context_ages")
_ENCODER = (*_CAUSAL[:-1], "reply_mask", "turn_slots", "turn_mask", "turn_token_slots")
_ATTENDING = (*_ENCODER, "context_ages", "context_slots", "context_kinds")
# Earlier releases cannot feed the graph of a model that attends.
_ATTENDING_FORMAT = 4
_OPENER_STEP = 4


def export_predictor(
    source: Path | Checkpoint, out: Path, cases: Sequence[Case] | None = None, limits: Limits = NO_LIMITS
) -> list[Check]:
    """Write a bundle to `out`, or raise `VerificationError` and leave `out` as it was.

    The graphs are compared with torch on `cases`: by default, conversations held out in training.
    """
    check_target(out, "predictor")
    checkpoint = source if isinstance(source, Checkpoint) else load_checkpoint(source)
    model = checkpoint.model
    seen = Activations(model, describe(model.backbone.config), lambda: _score_sample(checkpoint))
    if cases is None:
        cases, expected = checkpoint.sample, seen.outputs
    else:
        expected = checkpoint.score(cases)
    if not cases:
        raise InputError("there are no cases to compare the graphs with torch on")
    with staged_folder(out) as folder:
        attention, inputs = _attention(model.layout, seen)
        config = write_model(folder, checkpoint, seen, attention, trace_readout(model), inputs, ["pairs"])
        details = {"layout": asdict(model.layout), "problems": model.problems, **checkpoint.provenance}
        version = _ATTENDING_FORMAT if model.layout.attends else None
        write_manifest(folder, "predictor", details | {"backbone_config": config}, version)
        bundle = open_bundle(folder, "predictor")
        require(checks := limits.applied(verify(bundle, cases, expected, seen.largest), bundle))
    return checks


def _score_sample(checkpoint: Checkpoint) -> list[list[float]]:
    """int8 clips what lies outside the ranges that this run shows, so it always has replies that open a chat."""
    if all(case.context for case in checkpoint.sample):
        checkpoint.score([Case((), case.replies) for case in checkpoint.sample[::_OPENER_STEP]])
    return checkpoint.score(checkpoint.sample)


def _attention(layout: Layout, seen: Activations) -> tuple[AttentionMaker, Sequence[str]]:
    """With the graph's integer inputs."""
    if layout.attends:
        return partial(context_attention, seen.score_bounds), _ATTENDING
    return (CausalAttention, _CAUSAL) if layout.causal else (TurnAttention, (*_ENCODER, "contexts"))


def round_weights(checkpoint: Checkpoint, cases: Sequence[Case]) -> None:
    """Give the model the weights that a bundle of it would compute with, for text like `cases`."""
    model, architecture = checkpoint.model, describe(checkpoint.model.backbone.config)
    seen = Activations(model, architecture, lambda: checkpoint.score(cases))
    model.load_state_dict(dequantize(quantize(model.cpu(), architecture, seen), architecture))


def stored_tensors(path: Path) -> dict[str, NDArray[Any]]:
    graph = onnx.load(path).graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # torch keeps one of several equal parameters, and names the others through an Identity.
    stored |= {n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "Identity" and n.input[0] in stored}
    return stored


def stored_weights(bundle: Bundle) -> dict[str, NDArray[Any]]:
    """Both graphs have them, but optimising the CPU's drops the names of equal ones."""
    return stored_tensors(bundle.file(GRAPHS["cuda"]))


def from_bundle(bundle: Bundle) -> Checkpoint:
    """The bundle's model in torch, with its weights as rounded."""
    stored = stored_weights(bundle)
    config = AutoConfig.for_model(**bundle.manifest["backbone_config"])
    explains = "problems" in Session(bundle, "cpu", "cpu", 1).outputs
    model = Predictor(untrained(config), packer_for(bundle).layout, explains)
    if ADAPTER in stored:
        model.adapt()
    tensors = dequantize(stored, describe(config))
    model.load_state_dict({name: tensors[name] for name in model.state_dict()})
    # A calibrated bundle's level becomes part of the model, and so of any bundle that is exported from it.
    model.relevel(level_of(bundle))
    provenance = {name: bundle.manifest[name] for name in ("base_model", "training_data")}
    return Checkpoint(model.eval(), bundle.file(TOKENIZER).read_text(encoding="utf-8"), provenance)


def unlevelled(bundle: Bundle) -> Checkpoint:
    """What its graph computes. A level stays out of the graph, as the SDK weighs repeats between the two."""
    return from_bundle(replace(bundle, manifest={**bundle.manifest, "level": {}}))
