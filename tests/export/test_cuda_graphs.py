"""What can be known of the CUDA graphs without a GPU."""

import onnx
import pytest

from dissat.engine.bundle import SHIPPED, open_bundle
from dissat.engine.devices import onnxruntime
from dissat.engine.runtime import Session
from dissat_export.checks import VerificationError
from dissat_export.inspection import inspect
from dissat_export.predictor import export_predictor
from dissat_training.predictor.checkpoint import load_checkpoint

FLOATS = {"float", "float16"}
# The CUDA provider's kernels at opset 19, by ONNX Runtime's OperatorKernels.md. Look there before adding to this.
KERNELS = {
    name: kinds
    for names, kinds in {
        "Cast Concat ConstantOfShape Expand Flatten Gather Identity Reshape Shape Slice Split Squeeze Transpose "
        "Unsqueeze": {*FLOATS, "double", "int64", "int8", "bool"},
        "Abs Add Clip Div GreaterOrEqual LessOrEqual Max Mul ReduceMax ReduceSum Sub Tile Where": {*FLOATS, "int64"},
        "BiasGelu Erf Exp FastGelu FusedMatMul Gelu Gemm LayerNormalization Log MatMul QuickGelu ReduceL2 ReduceMean "
        "Relu RotaryEmbedding Sigmoid SimplifiedLayerNormalization SkipLayerNormalization Softmax": FLOATS,
        "MultiHeadAttention": FLOATS,
        "And Not": {"bool"},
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


@pytest.fixture(params=["bert", "attending", "gpt2", "generator gpt2", "generator llama"])
def exported(tiny, request):
    return tiny.generator(request.param.split()[1]) if " " in request.param else tiny.bundle(request.param)


def test_so_does_every_new_export(exported):
    assert not missing(exported / "cuda.onnx")


def test_no_product_of_weights_is_left_for_each_call(exported, tmp_path, monkeypatch):
    """The runtime folds constants at its basic level, before it chooses a provider, and so alike for CUDA."""
    ort, plain = onnxruntime(), onnxruntime().SessionOptions

    def saving():
        options = plain()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(tmp_path / "folded.onnx")
        return options

    monkeypatch.setattr(ort, "SessionOptions", saving)
    Session(open_bundle(exported), "cuda", "cpu")
    graph = onnx.load(tmp_path / "folded.onnx", load_external_data=False).graph
    constants, left = {"", *(tensor.name for tensor in graph.initializer)}, []
    for node in graph.node:
        if constants.issuperset(node.input):
            constants.update(node.output)
            left.append(node.op_type)
    # The CPU provider widens fp16 weights again for its own kernels.
    assert len(graph.node) > 30 and set(left) <= {"Cast"}


def test_an_encoder_adds_its_biases_and_residuals_in_fused_operators(tiny):
    nodes = [name for name, _ in typed_nodes(tiny.bundle("attending") / "cuda.onnx")]
    assert (nodes.count("SkipLayerNormalization"), nodes.count("BiasGelu")) == (4, 2)


@pytest.mark.parametrize(
    ("kind", "projections"),
    [("attending", ("encoder.layer.1.attention.self.query", "encoder.layer.1.attention.self.key")),
     ("gpt2", ("h.1.attn.c_attn",))],
)  # fmt: skip
def test_attention_scores_that_overflow_fp16_are_a_miss(tiny, tmp_path, kind, projections):
    """Queries and keys of 200 fit. Their product over a head's 8 channels, divided by the root of 8, is 113,000."""
    checkpoint = load_checkpoint(tiny.checkpoint(kind))
    for name in projections:
        checkpoint.model.backbone.get_submodule(name).bias.data[:64] = 200
    with pytest.raises(VerificationError, match="held in fp16") as missed:
        export_predictor(checkpoint, tmp_path / "bundle")
    assert missed.value.checks[-1].value == pytest.approx(113_000, rel=0.05)
