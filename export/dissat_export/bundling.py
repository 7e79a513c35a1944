"""Writes the files that every kind of bundle has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper

from dissat.engine.bundle import GRAPHS, MANIFEST, TOKENIZER, read_manifest
from dissat.errors import InputError
from dissat_export.architecture import describe
from dissat_export.graphs.attention import Attention
from dissat_export.graphs.backbone import Backbone
from dissat_export.graphs.graph import Graph
from dissat_export.graphs.precision import Half, Int8
from dissat_export.graphs.quantize import Activations, quantize
from dissat_export.graphs.weights import Weights
from dissat_training.predictor.model import form_layer

INPUTS = {
    "token_ids": ["tokens"],
    "positions": ["tokens"],
    "context_ages": ["context_tokens"],
    "reply_slots": ["replies", "longest"],
    "reply_mask": ["replies", "longest"],
    "token_slots": ["reply_tokens"],
    "turn_slots": ["turns", "longest_turn"],
    "turn_mask": ["turns", "longest_turn"],
    "turn_token_slots": ["context_tokens"],
    "contexts": ["contexts", "depth"],
}
_FURTHER_SHAPES = (["rows", "width"], ["pairs", "problems"])


def check_target(out: Path, kind: str) -> None:
    """An export replaces an earlier bundle of its kind, and nothing else."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file; --out names a folder")
    manifest = read_manifest(out) if (out / MANIFEST).is_file() else {}
    own = {MANIFEST, *manifest["files"]} if manifest.get("kind") == kind else set()
    if foreign := sorted(path.name for path in out.iterdir() if path.name not in own):
        raise InputError(f"{out} holds {foreign[0]}, which is not part of a bundle of this kind; choose another --out")


def write_model(
    folder: Path,
    checkpoint: Any,
    seen: Activations,
    attention: type[Attention],
    readout: onnx.GraphProto,
    inputs: Sequence[str],
    output_shape: Sequence[str | int],
) -> Mapping[str, Any]:
    """The tokenizer, the weights and both graphs. Returns the backbone's config, for the manifest."""
    config = checkpoint.model.backbone.config
    architecture = describe(config)
    traced = {tensor.name: numpy_helper.to_array(tensor) for tensor in readout.initializer}
    weights = Weights(traced | quantize(checkpoint.model, architecture, seen))
    weights.save(folder)
    for device, precision in (("cpu", Int8), ("cuda", Half)):
        graph = Graph(weights)
        states = Backbone(graph, precision(graph), architecture, attention).states()
        graph.include(readout, {"top": states[-1], "middle": states[form_layer(config)]})
        model = graph.model(
            [helper.make_tensor_value_info(name, TensorProto.INT64, INPUTS[name]) for name in inputs],
            [
                helper.make_tensor_value_info(output.name, TensorProto.FLOAT, shape)
                for output, shape in zip(readout.output, (output_shape, *_FURTHER_SHAPES), strict=False)
            ],
        )
        (folder / GRAPHS[device]).write_bytes(model.SerializeToString())
    (folder / TOKENIZER).write_bytes(checkpoint.tokenizer.encode())
    return {name: value for name, value in config.to_diff_dict().items() if name != "transformers_version"}
