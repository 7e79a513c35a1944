"""What can be known of the CUDA graphs without a GPU."""

import onnx
import pytest

from dissat.engine.bundle import SHIPPED, open_bundle
from dissat_export.inspection import inspect

FLOATS = {"float", "float16"}
# The CUDA provider's kernels at opset 19, by ONNX Runtime's OperatorKernels.md. Look there before adding to this.
KERNELS = {
    name: kinds
    for names, kinds in {
        "Cast Concat ConstantOfShape Expand Flatten Gather Identity Reshape Shape Slice Split Squeeze Transpose "
        "Unsqueeze": {*FLOATS, "double", "int64", "int8", "bool"},
        "Abs Add Clip Div GreaterOrEqual LessOrEqual Max Mul ReduceMax ReduceSum Sub Tile Where": {*FLOATS, "int64"},
        "Erf Exp FastGelu FusedMatMul Gelu Gemm LayerNormalization Log MatMul QuickGelu ReduceL2 ReduceMean Relu "
        "RotaryEmbedding Sigmoid SimplifiedLayerNormalization SkipLayerNormalization Softmax": FLOATS,
        "And": {"bool"},
        "DequantizeLinear": {"int8", "uint8"},
        "Range": {"float", "int64"},
    }.items()
    for name in names.split()
}


def typed_nodes(path):
    """Each node's operator, with the type of the input that chooses its kernel."""
    graph = onnx.load(path, load_external_data=False).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        given = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type in ("Constant", "ConstantOfShape"):
            read = made = given["value"].t.data_type
        else:
            read = made = types[node.input[node.op_type == "Where"]]
        if node.op_type == "Cast":
            made = given["to"].i
        elif node.op_type == "DequantizeLinear":
            made = types[node.input[1]]
        elif node.op_type in ("Shape", "Size", "ArgMax"):
            made = onnx.TensorProto.INT64
        elif node.op_type in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"):
            made = onnx.TensorProto.BOOL
        types |= dict.fromkeys(node.output, made)
        if node.op_type != "Constant":
            yield node.op_type, onnx.TensorProto.DataType.Name(read).lower()


def missing(path):
    return {(name, kind) for name, kind in typed_nodes(path) if kind not in KERNELS.get(name, ())}


@pytest.mark.parametrize("kind", ["predictor", "embedder"])
def test_the_shipped_graphs_use_only_what_cuda_implements_and_agree_with_the_cpus(kind):
    assert not missing(SHIPPED / kind / "cuda.onnx")
    assert "MatMulIntegerToFloat" in dict(missing(SHIPPED / kind / "cpu.onnx"))
    assert all(check.passed for check in inspect(open_bundle(SHIPPED / kind, kind)))


@pytest.mark.parametrize("kind", ["bert", "attending", "gpt2", "generator gpt2", "generator llama"])
def test_so_does_every_new_export(tiny, kind):
    folder = tiny.generator(kind.split()[1]) if " " in kind else tiny.bundle(kind)
    assert not missing(folder / "cuda.onnx")
