"""Writes the files that every kind of bundle has."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper

from dissat.engine.bundle import GRAPHS, TOKENIZER
from dissat_export.graphs.attention import AttentionMaker, Shape
from dissat_export.graphs.backbone import Backbone
from dissat_export.graphs.graph import Graph
from dissat_export.graphs.optimising import optimised
from dissat_export.graphs.precision import Half, Int8, Precision
from dissat_export.graphs.quantize import Activations, quantize
from dissat_export.graphs.weights import Weights
from dissat_training.backbones.families import describe
from dissat_training.predictor.model import form_layer

INPUTS = {
    "token_ids": ["tokens"],
    "positions": ["tokens"],
    "context_ages": ["turn_tokens"],
    "reply_slots": ["replies", "longest"],
    "reply_mask": ["replies", "longest"],
    "token_slots": ["reply_tokens"],
    "turn_slots": ["turns", "longest_turn"],
    "turn_mask": ["turns", "longest_turn"],
    "turn_token_slots": ["context_tokens"],
    "contexts": ["contexts", "depth"],
    "context_slots": ["passage_tokens"],
    "context_kinds": ["passage_tokens"],
}
# Of a readout's outputs after its first.
_SHAPES = {"turn_vectors": ["rows", "width"], "problems": ["pairs", "problems"], "new_states": ["new_tokens", "width"]}


def _declared(shapes: Mapping[str, Shape], kind: int = TensorProto.FLOAT) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, kind, shape) for name, shape in shapes.items()]


def write_model(
    folder: Path,
    checkpoint: Any,
    seen: Activations,
    attention: AttentionMaker,
    readout: onnx.GraphProto,
    inputs: Sequence[str],
    output_shape: Sequence[str | int],
    cpu: type[Precision] = Int8,
) -> Mapping[str, Any]:
    """The tokenizer, the weights and both graphs. Returns the backbone's config, for the manifest."""
    config = checkpoint.model.backbone.config
    architecture = describe(config)
    traced = {tensor.name: numpy_helper.to_array(tensor) for tensor in readout.initializer}
    weights = Weights(traced | quantize(checkpoint.model, architecture, seen))
    weights.save(folder)
    for device, precision in (("cpu", cpu), ("cuda", Half)):
        graph = Graph(weights)
        attending = attention(graph, precision(graph), architecture)
        states = Backbone(graph, precision(graph), architecture, attending).states()
        graph.include(readout, {"top": states[-1], "middle": states[form_layer(config)]})
        outputs = {output.name: _SHAPES.get(output.name, output_shape) for output in readout.output}
        graph.prune(outputs | attending.outputs)
        model = graph.model(
            [*_declared({name: INPUTS[name] for name in inputs}, TensorProto.INT64), *_declared(attending.inputs)],
            _declared(outputs | attending.outputs),
        )
        (folder / GRAPHS[device]).write_bytes((optimised(model) if device == "cpu" else model).SerializeToString())
    (folder / TOKENIZER).write_bytes(checkpoint.tokenizer.encode())
    return {name: value for name, value in config.to_diff_dict().items() if name != "transformers_version"}
