"""Attention in which a reply also sees its context's passages, whose keys and values may come from an earlier run."""

import numpy as np

from dissat.engine.encoded import attention_names
from dissat.scoring.marks import MARKS
from dissat_export.graphs.attention import TurnAttention
from dissat_export.graphs.graph import Graph
from dissat_export.graphs.precision import Precision
from dissat_training.backbones.families import Architecture
from dissat_training.predictor.grounding import BIAS_GAIN, FIRST_BIAS


class ContextAttention(TurnAttention):
    """The row holds the new passages and then the replies. The replies' block is [heads, replies, longest]."""

    def __init__(self, graph: Graph, precision: Precision, architecture: Architecture) -> None:
        super().__init__(graph, precision, architecture)
        g, heads = graph, architecture.heads
        self._cached, self._new = (attention_names(2 * len(architecture.layers), part) for part in ("cached", "new"))
        self.inputs = {name: [heads, "cached_tokens", self._width] for name in self._cached}
        self.inputs |= {"cached_states": ["cached_tokens", 2 * architecture.hidden]}
        self.inputs |= {"marks": ["reply_tokens", len(MARKS)]}
        self.outputs = {name: [heads, "new_tokens", self._width] for name in self._new}

        self._new_tokens = g.op("Shape", "turn_token_slots")
        into_new = self._into_block(g.op("Unsqueeze", self._steps(self._new_tokens), g.constant([0])))
        self._into_new = [g.op("Squeeze", index, g.constant([0])) for index in into_new[1:]]
        self._into_own = [g.op("Transpose", index, perm=[1, 0, 2]) for index in self._into_replies]
        self._own_bias = g.op("Transpose", self._padding("reply_mask"), perm=[1, 0, 2, 3])
        slots = g.op("Mul", g.op("Shape", "reply_slots", end=1), self._longest)
        self._out_of_own = g.op("Add", self._column("token_slots"), g.op("Mul", self._heads, slots))
        self._by_reply = g.op("Concat", g.constant([heads]), g.op("Shape", "reply_slots"), g.constant([-1]), axis=0)
        self._by_token = g.op("Concat", g.constant([heads, -1]), g.op("Shape", "context_slots"), axis=0)
        self._lengths = g.op("Concat", g.op("Shape", "context_slots"), self._longest, axis=0)
        table = g.op("Mul", g.weight("grounding.attention"), g.constant(BIAS_GAIN, np.float32))
        table = g.op("Unsqueeze", g.op("Add", table, g.constant(FIRST_BIAS, np.float32)), g.constant([2]))
        biases, layers = precision.narrow(g.op("Gather", table, "context_kinds", axis=3)), len(architecture.layers)
        self._biases = g.ops("Split", layers, biases, axis=0, num_outputs=layers)

    def marked(self, embedded: str) -> str:
        g = self.g
        shape = g.op("Concat", self._new_tokens, g.constant([len(MARKS)]), axis=0)
        marks = g.op("Concat", g.op("Expand", g.constant(0, np.float32), shape), "marks", axis=0)
        return g.op("Add", embedded, g.op("MatMul", marks, g.weight("grounding.marks")))

    def __call__(self, projected: str, layer: int) -> str:
        g = self.g
        context_keys, context_values = (self._context(projected, 2 * layer + i) for i in range(2))
        queries, keys, values = self._gather(projected, *self._into_own)
        # All replies' queries meet the context in one product for each head.
        together = g.op("Reshape", queries, g.constant([self._architecture.heads, -1, self._width]))
        on_context = g.op(
            "Reshape", g.op("Add", self._scores(together, context_keys), self._biases[layer]), self._by_reply
        )
        on_itself = g.op("Add", self._scores(queries, keys), self._own_bias)
        shares = g.op("Softmax", g.op("Concat", on_context, on_itself, axis=-1), axis=-1)
        on_context, on_itself = g.ops("Split", 2, shares, self._lengths, axis=-1)
        from_context = g.op("MatMul", g.op("Reshape", on_context, self._by_token), context_values)
        heads = g.op("Add", g.op("Reshape", from_context, self._by_reply), g.op("MatMul", on_itself, values))
        parts = self._alone(projected, *self._blocks[0]), *self._gather(heads, self._out_of_own)
        return g.op("Reshape", g.op("Concat", *parts, axis=0), self._joined)

    def _context(self, projected: str, number: int) -> str:
        """A layer's keys or values, as [heads, context tokens, width]. Those of the new passages are an output."""
        g, p = self.g, self._precision
        new = g.name(p.widen(*self._gather(projected, self._into_new[number % 2])), self._new[number])
        return p.narrow(g.op("Gather", g.op("Concat", self._cached[number], new, axis=1), "context_slots", axis=1))
