"""The transformer over a packed row, in which all tokens pass each linear layer as one matrix.

It is built here because optimum's graphs take neither positions nor a mask between tokens.
"""

from onnx import TensorProto

from dissat_export.architecture import Architecture, Layer
from dissat_export.graphs.attention import Attention
from dissat_export.graphs.graph import RUNTIME_DOMAIN, Graph
from dissat_export.graphs.precision import Precision


class Backbone:
    def __init__(
        self, graph: Graph, precision: Precision, architecture: Architecture, attention: type[Attention]
    ) -> None:
        self.g, self._precision, self._architecture = graph, precision, architecture
        self._attention = attention(graph, precision, architecture)

    def states(self) -> list[str]:
        """[tokens, hidden] before the first layer and after each, as transformers numbers them."""
        architecture = self._architecture
        states = [self._embeddings()]
        for layer in architecture.layers:
            x = states[-1]
            for block, norm in ((self._attend, layer.attention_norm), (self._feed, layer.feed_forward_norm)):
                if architecture.causal:
                    x = self.g.op("Add", x, block(self._norm(x, norm), layer))
                else:
                    x = self._norm(self.g.op("Add", x, block(x, layer)), norm)
            states.append(x)
        if architecture.causal:
            states[-1] = self._norm(states[-1], architecture.outer_norm)
        return states

    def _embeddings(self) -> str:
        g, architecture = self.g, self._architecture
        levels = g.op(
            "Cast", g.op("Gather", g.weight(f"{architecture.words}.weight"), "token_ids"), to=TensorProto.FLOAT
        )
        scales = g.op(
            "Unsqueeze", g.op("Gather", g.weight(f"{architecture.words}.scale"), "token_ids"), g.constant([1])
        )
        positions = g.op("Gather", g.weight(f"{architecture.positions}.weight"), "positions")
        x = g.op("Add", g.op("Mul", levels, scales), positions)
        if architecture.causal:
            return x
        segment = g.op("Gather", g.weight("backbone.embeddings.token_type_embeddings.weight"), g.constant(0))
        return self._norm(g.op("Add", x, segment), architecture.outer_norm)

    def _norm(self, x: str, name: str) -> str:
        gain, bias = self.g.weight(f"{name}.weight"), self.g.weight(f"{name}.bias")
        return self.g.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=self._architecture.epsilon)

    def _attend(self, x: str, layer: Layer) -> str:
        p = self._precision
        return p.widen(p.linear(self._attention(p.linear(p.narrow(x), layer.attention_in)), [layer.attention_out]))

    def _feed(self, x: str, layer: Layer) -> str:
        p, gelu = self._precision, "FastGelu" if self._architecture.causal else "Gelu"
        active = self.g.op(gelu, p.linear(p.narrow(x), [layer.expand]), domain=RUNTIME_DOMAIN)
        return p.widen(p.after_gelu(active, layer.contract))
