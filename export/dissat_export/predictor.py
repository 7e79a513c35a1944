"""A predictor checkpoint to a verified bundle."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import onnx
from onnx import TensorProto, helper, numpy_helper

from dissat.bundle import GRAPHS, MANIFEST, TOKENIZER, open_bundle, read_manifest, write_manifest
from dissat.errors import InputError
from dissat.storage import staged_folder
from dissat_export.architecture import Architecture, describe
from dissat_export.backbone import Backbone
from dissat_export.graph import Graph
from dissat_export.precision import Half, Int8, Precision
from dissat_export.quantize import Activations, quantize
from dissat_export.readout import trace_readout
from dissat_export.verify import Check, VerificationError, verify
from dissat_export.weights import Weights
from dissat_training.corpora.records import Case
from dissat_training.predictor.checkpoint import load_checkpoint
from dissat_training.predictor.model import form_layer

_INPUTS = {
    "token_ids": ["tokens"],
    "positions": ["tokens"],
    "context_ages": ["context_tokens"],
    "reply_slots": ["replies", "longest"],
    "reply_mask": ["replies", "longest"],
    "token_slots": ["reply_tokens"],
}


def export_predictor(checkpoint_folder: Path, out: Path, cases: Sequence[Case] | None = None) -> list[Check]:
    """Write a bundle to `out`, or raise `VerificationError` and leave `out` as it was.

    The graphs are compared with torch on `cases`: by default, conversations held out in training.
    """
    _check_target(out)
    checkpoint = load_checkpoint(checkpoint_folder)
    config = checkpoint.model.backbone.config
    architecture = describe(config)
    seen = Activations(checkpoint, architecture, checkpoint.sample)
    if cases is None:
        cases, expected = checkpoint.sample, seen.risks
    else:
        expected = checkpoint.score(cases)
    if not cases:
        raise InputError("there are no cases to compare the graphs with torch on")
    readout = trace_readout(checkpoint.model)
    traced = {tensor.name: numpy_helper.to_array(tensor) for tensor in readout.initializer}
    weights = Weights(traced | quantize(checkpoint, architecture, seen))
    with staged_folder(out) as folder:
        weights.save(folder)
        for device, precision in (("cpu", Int8), ("cuda", Half)):
            model = _build(weights, precision, architecture, readout, form_layer(config))
            (folder / GRAPHS[device]).write_bytes(model.SerializeToString())
        (folder / TOKENIZER).write_bytes(checkpoint.tokenizer.encode())
        settings = {name: value for name, value in config.to_diff_dict().items() if name != "transformers_version"}
        details = {"layout": asdict(checkpoint.model.layout), **checkpoint.provenance, "backbone_config": settings}
        write_manifest(folder, "predictor", details)
        checks = verify(open_bundle(folder, "predictor"), cases, expected, seen.largest)
        if not all(check.passed for check in checks):
            raise VerificationError(checks)
    return checks


def _check_target(out: Path) -> None:
    """An export replaces an earlier bundle, and nothing else."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file; --out names a folder")
    own = {MANIFEST, *read_manifest(out)["files"]} if (out / MANIFEST).is_file() else set()
    if foreign := sorted(path.name for path in out.iterdir() if path.name not in own):
        raise InputError(f"{out} holds {foreign[0]}, which is not part of a bundle; choose another --out")


def _build(
    weights: Weights, precision: type[Precision], architecture: Architecture, readout: onnx.GraphProto, middle: int
) -> onnx.ModelProto:
    graph = Graph(weights)
    states = Backbone(graph, precision(graph), architecture).states()
    graph.include(readout, {"top": states[-1], "middle": states[middle]})
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name, shape in _INPUTS.items()]
    return graph.model(inputs, [helper.make_tensor_value_info("p_dissatisfied", TensorProto.FLOAT, ["replies"])])
