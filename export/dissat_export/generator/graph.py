"""One graph that reads a prompt and takes a sampling step.

It is built here because optimum's graphs give every sample its own copy of the prompt's cache, and copy that again
at each step. Here the samples' queries meet one shared cache in one product.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from dissat.responding.decoder import cache_names
from dissat_export.generator.parts import Shape
from dissat_export.graphs.graph import RUNTIME_DOMAIN, Graph
from dissat_export.graphs.weights import Weights

_LEAST_PEAK = 1e-12


class _Transformer:
    """States are [rows, tokens, hidden]. All but the products with weights is fp32, on CUDA too."""

    def __init__(self, weights: Weights, shape: Shape, half: bool) -> None:
        g = self.g = Graph(weights)
        self._shape, self._half = shape, half
        # Query heads that share a cached head stand side by side, as if they were further tokens.
        group = shape.heads // shape.cached_heads
        rows, tokens = g.op("Shape", "token_ids", end=1), g.op("Shape", "token_ids", start=1)
        heads, rest = g.constant([shape.cached_heads]), g.constant([-1])
        queries = g.op("Mul", tokens, g.constant([group]))
        self._by_row = g.op("Concat", heads, rows, queries, rest, axis=0)
        self._all_rows = g.op("Concat", heads, g.constant([1]), g.op("Mul", rows, queries), rest, axis=0)
        self._by_token = g.op("Concat", heads, rows, tokens, rest, axis=0)
        shared = g.op("Shape", "shared_keys_0", start=2, end=3)
        self._lengths = g.op("Concat", shared, g.op("Sub", g.op("Shape", "bias", start=1), shared), axis=0)
        self._bias = g.op(
            "Reshape", g.op("Tile", "bias", g.constant([1, group])), g.op("Concat", queries, rest, axis=0)
        )

    def build(self) -> None:
        g = self.g
        levels = g.op("Cast", g.op("Gather", g.weight("words.weight"), "token_ids"), to=TensorProto.FLOAT)
        scales = g.op("Unsqueeze", g.op("Gather", g.weight("words.scale"), "token_ids"), g.constant([2]))
        x = g.op("Mul", levels, scales)
        if not self._shape.llama:
            x = g.op("Add", x, g.op("Gather", g.weight("places"), "positions"))
        for i in range(self._shape.layers):
            projected = self._linear(self._norm(x, f"{i}.attention_norm"), f"{i}.attention_in")
            x = g.op("Add", x, self._linear(self._attend(projected, i), f"{i}.attention_out"))
            active = self._activate(self._linear(self._norm(x, f"{i}.feed_norm"), f"{i}.expand"))
            x = g.op("Add", x, self._linear(active, f"{i}.contract"))
        logits = self._linear(self._norm(g.op("Gather", x, "wanted", axis=1), "norm"), "head")
        g.name(g.op("Softmax", g.op("Div", logits, "temperature"), axis=-1), "probabilities")

    def _norm(self, x: str, name: str) -> str:
        g, settings = self.g, {"axis": -1, "epsilon": self._shape.epsilon}
        if self._shape.llama:
            return g.op("SimplifiedLayerNormalization", x, g.weight(f"{name}.weight"), **settings)
        return g.op("LayerNormalization", x, g.weight(f"{name}.weight"), g.weight(f"{name}.bias"), **settings)

    def _activate(self, x: str) -> str:
        g = self.g
        if not self._shape.llama:
            return g.op("FastGelu", x, domain=RUNTIME_DOMAIN)
        gate, value = g.ops("Split", 2, x, axis=-1, num_outputs=2)
        return g.op("Mul", g.op("QuickGelu", gate, alpha=1.0, domain=RUNTIME_DOMAIN), value)  # With alpha 1, SiLU.

    def _linear(self, x: str, name: str) -> str:
        """Each token is brought within -1 to 1 first. That suits int8, and keeps fp16 from overflowing."""
        g, weight, scale = self.g, self.g.weight(f"{name}.weight"), self.g.weight(f"{name}.scale")
        x = g.op("Mul", g.op("Sub", x, g.weight(f"{name}.centre")), g.weight(f"{name}.smoothing"))
        peak = g.op("Add", g.op("ReduceMax", g.op("Abs", x), g.constant([2])), g.constant(_LEAST_PEAK, np.float32))
        x = g.op("Div", x, peak)
        if self._half:
            matrix = g.op("DequantizeLinear", weight, g.op("Cast", scale, to=TensorProto.FLOAT16), axis=1)
            product = g.op(
                "Cast", g.op("MatMul", g.op("Cast", x, to=TensorProto.FLOAT16), matrix), to=TensorProto.FLOAT
            )
        else:
            step, zero = g.constant(1 / 127, np.float32), g.constant(128, np.uint8)
            levels = g.op("QuantizeLinear", x, step, zero)
            product = g.op("MatMulIntegerToFloat", levels, weight, step, scale, zero, domain=RUNTIME_DOMAIN)
        return g.op("Add", g.op("Mul", product, peak), g.weight(f"{name}.bias"))

    def _heads_first(self, x: str) -> str:
        g = self.g
        return g.op(
            "Transpose", g.op("Reshape", x, g.constant([0, 0, self._shape.cached_heads, -1])), perm=[2, 0, 1, 3]
        )

    def _rotated(self, x: str) -> str:
        g = self.g
        if not self._shape.llama:
            return x
        return g.op("RotaryEmbedding", x, "positions", g.weight("cos"), g.weight("sin"), domain=RUNTIME_DOMAIN)

    def _attend(self, projected: str, layer: int) -> str:
        g, shape = self.g, self._shape
        widths = [heads * shape.width for heads in (shape.heads, shape.cached_heads, shape.cached_heads)]
        queries, keys, values = g.ops("Split", 3, projected, g.constant(widths), axis=-1)
        queries = g.op("Reshape", self._heads_first(self._rotated(queries)), self._by_row)
        keys, values = (
            g.name(g.op("Concat", f"own_{kind}_{layer}", self._heads_first(new), axis=2), f"new_{kind}_{layer}")
            for kind, new in (("keys", self._rotated(keys)), ("values", values))
        )
        on_shared = self._scores(g.op("Reshape", queries, self._all_rows), f"shared_keys_{layer}")
        scores = g.op("Concat", g.op("Reshape", on_shared, self._by_row), self._scores(queries, keys), axis=-1)
        on_shared, on_own = g.ops("Split", 2, g.op("Softmax", g.op("Add", scores, self._bias)), self._lengths, axis=-1)
        from_shared = g.op("MatMul", g.op("Reshape", on_shared, self._all_rows), f"shared_values_{layer}")
        heads = g.op("Add", g.op("Reshape", from_shared, self._by_row), g.op("MatMul", on_own, values))
        heads = g.op("Transpose", g.op("Reshape", heads, self._by_token), perm=[1, 2, 0, 3])
        return g.op("Reshape", heads, g.constant([0, 0, -1]))

    def _scores(self, queries: str, keys: str) -> str:
        return self.g.op("FusedMatMul", queries, keys, transB=1, alpha=self._shape.width**-0.5, domain=RUNTIME_DOMAIN)


def generator_graph(weights: Weights, shape: Shape, half: bool) -> onnx.ModelProto:
    transformer = _Transformer(weights, shape, half)
    transformer.build()

    def caches(part: str, rows: str | int) -> list[onnx.ValueInfoProto]:
        sizes = [shape.cached_heads, rows, f"{part}_tokens", shape.width]
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, sizes) for n in cache_names(shape.layers, part)]

    inputs = [
        helper.make_tensor_value_info("token_ids", TensorProto.INT64, ["rows", "tokens"]),
        helper.make_tensor_value_info("positions", TensorProto.INT64, ["rows", "tokens"]),
        helper.make_tensor_value_info("bias", TensorProto.FLOAT, ["tokens", "all_tokens"]),
        helper.make_tensor_value_info("wanted", TensorProto.INT64, ["wanted_tokens"]),
        helper.make_tensor_value_info("temperature", TensorProto.FLOAT, []),
    ]
    output = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", "wanted_tokens", "vocabulary"])
    return transformer.g.model(
        [*inputs, *caches("shared", 1), *caches("own", "rows")], [output, *caches("new", "rows")]
    )
