"""The transformer over a packed row, in which all tokens pass each linear layer as one matrix.

It is built here because optimum's graphs take neither positions nor a mask between tokens.
"""

from onnx import TensorProto

from dissat_export.graphs.attention import Attention
from dissat_export.graphs.graph import RUNTIME_DOMAIN, Graph
from dissat_export.graphs.precision import Precision
from dissat_training.backbones.families import Architecture, Layer, layer_states

_ACTIVATIONS = {"gelu": "Gelu", "gelu_tanh": "FastGelu"}


class Backbone:
    """The steps of the forward pass, as a graph's nodes."""

    def __init__(self, graph: Graph, precision: Precision, architecture: Architecture, attention: Attention) -> None:
        self.g, self._precision, self._architecture, self._attention = graph, precision, architecture, attention

    def states(self) -> list[str]:
        """[tokens, hidden] before the first layer and after each, as transformers numbers them."""
        return layer_states(self._architecture, self, self._attention.marked(self._embeddings()))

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
        if not architecture.segments:
            return x
        return g.op("Add", x, g.op("Gather", g.weight(f"{architecture.segments}.weight"), g.constant(0)))

    def add(self, x: str, change: str) -> str:
        return self.g.op("Add", x, change)

    def norm(self, x: str, name: str) -> str:
        gain, bias = self.g.weight(f"{name}.weight"), self.g.weight(f"{name}.bias")
        return self.g.op("LayerNormalization", x, gain, bias, axis=-1, epsilon=self._architecture.epsilon)

    def attend(self, x: str, layer: Layer) -> str:
        p = self._precision
        heads = self._attention(p.linear(p.narrow(x), layer.attention_in), layer.number)
        return p.widen(p.linear(heads, [layer.attention_out]))

    def feed(self, x: str, layer: Layer) -> str:
        p, gelu = self._precision, _ACTIVATIONS[self._architecture.family.activation]
        active = self.g.op(gelu, p.linear(p.narrow(x), layer.expand), domain=RUNTIME_DOMAIN)
        return p.widen(p.after_gelu(active, layer.contract))
