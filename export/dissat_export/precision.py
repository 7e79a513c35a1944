"""The two ways to compute with int8 weights. Norms and the residual stream are fp32 in both."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from dissat_export.graph import RUNTIME_DOMAIN, Graph


class Int8:
    """For the CPU: integer products, with one activation scale per token.

    One scale per tensor, as stock quantization has, would make a reply's risk depend on its neighbours.
    """

    dtype: Any = np.float32

    def __init__(self, graph: Graph) -> None:
        self.g = graph

    def narrow(self, x: str) -> str:
        return x

    def widen(self, x: str) -> str:
        return x

    def joined(self, group: Sequence[str], part: str) -> str:
        """One tensor for a group's layers. The runtime joins them once, on loading."""
        names = [self.g.weight(f"{name}.{part}") for name in group]
        return names[0] if len(names) == 1 else self.g.op("Concat", *names, axis=-1)

    def product(self, x: str, group: Sequence[str]) -> str:
        """[tokens, inputs] times the group's weights, without the bias."""
        g = self.g
        x = g.op("Mul", x, g.weight(f"{group[0]}.smoothing"))
        peak = g.op("ReduceMax", g.op("Abs", x), g.constant([1]))
        peak = g.op("Max", peak, g.constant(1e-6, np.float32))
        step, zero = g.constant(1 / 127, np.float32), g.constant(128, np.uint8)
        levels = g.op("QuantizeLinear", g.op("Div", x, peak), step, zero)
        weight, scale = self.joined(group, "weight"), self.joined(group, "scale")
        return g.op(
            "Mul",
            g.op("MatMulIntegerToFloat", levels, weight, step, scale, zero, domain=RUNTIME_DOMAIN),
            peak,
        )


class Half(Int8):
    """For CUDA, which has no dynamic int8: the same weights, widened to fp16."""

    dtype = np.float16

    def narrow(self, x: str) -> str:
        return self.g.op("Cast", x, to=TensorProto.FLOAT16)

    def widen(self, x: str) -> str:
        return self.g.op("Cast", x, to=TensorProto.FLOAT)

    def product(self, x: str, group: Sequence[str]) -> str:
        g = self.g
        weight = g.op(
            "DequantizeLinear", self.joined(group, "weight"), self.narrow(self.joined(group, "scale")), axis=1
        )
        smoothing = g.op("Unsqueeze", self.narrow(g.weight(f"{group[0]}.smoothing")), g.constant([1]))
        return g.op("MatMul", x, g.op("Mul", weight, smoothing))
