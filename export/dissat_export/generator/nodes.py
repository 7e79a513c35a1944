"""The nodes that our own graph and optimum's share: those with rounded weights, and the last."""

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from dissat_export.graphs.graph import RUNTIME_DOMAIN, Graph

_LEAST_PEAK = 1e-12


def words(g: Graph, token_ids: str) -> str:
    levels = g.op("Cast", g.op("Gather", g.weight("words.weight"), token_ids), to=TensorProto.FLOAT)
    scales = g.op("Unsqueeze", g.op("Gather", g.weight("words.scale"), token_ids), g.constant([2]))
    return g.op("Mul", levels, scales)


def linear(g: Graph, x: str, name: str, half: bool) -> str:
    """Each token is brought within -1 to 1 first. That suits int8, and keeps fp16 from overflowing."""
    weight, scale = g.weight(f"{name}.weight"), g.weight(f"{name}.scale")
    x = g.op("Mul", g.op("Sub", x, g.weight(f"{name}.centre")), g.weight(f"{name}.smoothing"))
    peak = g.op("Add", g.op("ReduceMax", g.op("Abs", x), g.constant([2])), g.constant(_LEAST_PEAK, np.float32))
    x = g.op("Div", x, peak)
    if half:
        matrix = g.op("DequantizeLinear", weight, g.op("Cast", scale, to=TensorProto.FLOAT16), axis=1)
        product = g.op("Cast", g.op("MatMul", g.op("Cast", x, to=TensorProto.FLOAT16), matrix), to=TensorProto.FLOAT)
    else:
        step, zero = g.constant(1 / 127, np.float32), g.constant(128, np.uint8)
        levels = g.op("QuantizeLinear", x, step, zero)
        product = g.op("MatMulIntegerToFloat", levels, weight, step, scale, zero, domain=RUNTIME_DOMAIN)
    return g.op("Add", g.op("Mul", product, peak), g.weight(f"{name}.bias"))


def probabilities(g: Graph, logits: str) -> None:
    g.name(g.op("Softmax", g.op("Div", logits, "temperature"), axis=-1), "probabilities")


def sampling_inputs() -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info("wanted", TensorProto.INT64, ["wanted_tokens"]),
        helper.make_tensor_value_info("temperature", TensorProto.FLOAT, []),
    ]


def sampling_output() -> ValueInfoProto:
    return helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", "wanted_tokens", "vocabulary"])
