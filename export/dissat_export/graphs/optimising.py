"""Has ONNX Runtime rewrite a CPU graph once, at export, which halves the time that each load takes."""

from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import helper

from dissat.engine.devices import on_provider, onnxruntime, plain_options

# The oldest runtime that the SDK supports has these. A newer one may fuse operators into some that it lacks.
OLD_OPERATORS = frozenset({"BiasGelu", "FastGelu", "FusedGemm", "FusedMatMul", "Gelu", "MatMulIntegerToFloat"})


def optimised(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same model, with the same weights under the same names."""
    weights = [tensor for tensor in model.graph.initializer if tensor.external_data]
    constants = [tensor for tensor in model.graph.initializer if not tensor.external_data]
    # As inputs, the weights can be neither renamed nor folded into copies.
    inputs = [*model.graph.input, *(helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in weights)]
    graph = _rewritten(
        _like(model, helper.make_graph(model.graph.node, "dissat", inputs, model.graph.output, constants))
    )
    if any(node.domain and node.op_type not in OLD_OPERATORS for node in graph.node):
        return model
    tensors = [*weights, *sorted(graph.initializer, key=lambda tensor: tensor.name)]
    return _like(model, helper.make_graph(graph.node, "dissat", model.graph.input, model.graph.output, tensors))


def _like(model: onnx.ModelProto, graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version, producer_name=model.producer_name
    )


def _rewritten(model: onnx.ModelProto) -> onnx.GraphProto:
    options = plain_options()
    # The level above this one would tie the graph to this processor.
    options.graph_optimization_level = onnxruntime().GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    with TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder) / "optimised.onnx")
        on_provider(model.SerializeToString(), options, "cpu")
        return onnx.load(path).graph
