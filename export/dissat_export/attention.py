"""Attention over a packed row, in two blocks: the context, and the replies side by side.

One dense mask over the row would waste most of its work, and grow with the square of the candidates.
"""

import numpy as np
from onnx import TensorProto

from dissat_export.architecture import Architecture
from dissat_export.graph import Graph
from dissat_export.precision import Int8

_UNSEEN = -1e4  # Fits in fp16.


class Attention:
    def __init__(self, graph: Graph, precision: Int8, architecture: Architecture) -> None:
        g = self.g = graph
        self._precision, self._architecture = precision, architecture
        self._width = architecture.hidden // architecture.heads
        self._context_length = g.op("Shape", "context_ages")
        if architecture.causal:
            context_sees = self._pairs("GreaterOrEqual", self._steps(self._context_length))
            # Padding comes last, so no real token sees it.
            reply_sees = self._pairs("GreaterOrEqual", self._steps(g.op("Shape", "reply_slots", start=1)))
        else:
            context_sees = self._pairs("Equal", "context_ages")
            reply_sees = g.op(
                "Cast", g.op("Unsqueeze", "reply_mask", g.constant([1, 2])), to=TensorProto.BOOL
            )
        self._context_bias, self._reply_bias = self._bias(context_sees), self._bias(reply_sees)

    def _steps(self, length: str) -> str:
        g = self.g
        return g.op("Range", g.constant(0), g.op("Squeeze", length), g.constant(1))

    def _pairs(self, comparison: str, values: str) -> str:
        return self.g.op(comparison, self.g.op("Unsqueeze", values, self.g.constant([1])), values)

    def _bias(self, sees: str) -> str:
        g = self.g
        return self._precision.narrow(
            g.op("Where", sees, g.constant(0, np.float32), g.constant(_UNSEEN, np.float32))
        )

    def _heads(self, block: str) -> list[str]:
        """[rows, tokens, 3 * hidden] to queries, keys and values of [rows, heads, tokens, width]."""
        g = self.g
        split = g.op("Reshape", block, g.constant([0, 0, 3 * self._architecture.heads, self._width]))
        return g.ops("Split", 3, g.op("Transpose", split, perm=[0, 2, 1, 3]), axis=1, num_outputs=3)

    def _scores(self, queries: str, keys: str) -> str:
        g = self.g
        scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=[0, 1, 3, 2]))
        return g.op("Mul", scores, g.constant(self._width**-0.5, self._precision.dtype))

    def _rows(self, heads: str) -> str:
        g = self.g
        return g.op(
            "Reshape",
            g.op("Transpose", heads, perm=[0, 2, 1, 3]),
            g.constant([-1, self._architecture.hidden]),
        )

    def __call__(self, projected: str) -> str:
        """[tokens, 3 * hidden] to [tokens, hidden]."""
        g = self.g
        context = g.op("Slice", projected, g.constant([0]), self._context_length, g.constant([0]))
        queries, context_keys, context_values = self._heads(g.op("Unsqueeze", context, g.constant([0])))
        shares = g.op(
            "Softmax", g.op("Add", self._scores(queries, context_keys), self._context_bias), axis=-1
        )
        context = g.op("MatMul", shares, context_values)

        queries, keys, values = self._heads(g.op("Gather", projected, "reply_slots"))
        scores = g.op("Add", self._scores(queries, keys), self._reply_bias)
        if self._architecture.causal:
            shares = g.op(
                "Softmax", g.op("Concat", self._scores(queries, context_keys), scores, axis=-1), axis=-1
            )
            sizes = g.op("Concat", self._context_length, g.op("Shape", "reply_slots", start=1), axis=0)
            on_context, on_itself = g.ops("Split", 2, shares, sizes, axis=-1)
            replies = g.op(
                "Add", g.op("MatMul", on_context, context_values), g.op("MatMul", on_itself, values)
            )
        else:
            replies = g.op("MatMul", g.op("Softmax", scores, axis=-1), values)
        return g.op("Concat", self._rows(context), g.op("Gather", self._rows(replies), "token_slots"), axis=0)
