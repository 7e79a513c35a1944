"""One graph that reads a prompt and takes a sampling step.

It is built here because optimum's graphs give every sample its own copy of the prompt's cache, and copy that again
at each step. Here the samples' queries meet one shared cache in one product.
"""

import onnx
from onnx import TensorProto, helper

from dissat.engine.manifests import Count
from dissat.responding.decoder import cache_names
from dissat.responding.local import CacheSizes
from dissat_export.generator import nodes
from dissat_export.generator.parts import HEAD, norms_and_positions, parts_of
from dissat_export.graphs.graph import RUNTIME_DOMAIN, Graph
from dissat_export.graphs.weights import Weights
from dissat_training.backbones.families import Architecture, Layer, describe, layer_states
from dissat_training.generator.loading import Language


class _Transformer:
    """States are [rows, tokens, hidden]. All but the products with weights is fp32, on CUDA too."""

    def __init__(self, weights: Weights, architecture: Architecture, half: bool) -> None:
        g = self.g = Graph(weights)
        self._architecture, self._half = architecture, half
        # Query heads that share a cached head stand side by side, as if they were further tokens.
        group = architecture.heads // architecture.cached_heads
        rows, tokens = g.op("Shape", "token_ids", end=1), g.op("Shape", "token_ids", start=1)
        heads, rest = g.constant([architecture.cached_heads]), g.constant([-1])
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
        x = nodes.words(g, "token_ids")
        if self._architecture.positions:
            x = g.op("Add", x, g.op("Gather", g.weight("places"), "positions"))
        top = layer_states(self._architecture, self, x)[-1]
        nodes.probabilities(g, self._linear(g.op("Gather", top, "wanted", axis=1), HEAD))

    def add(self, x: str, change: str) -> str:
        return self.g.op("Add", x, change)

    def norm(self, x: str, name: str) -> str:
        g, settings = self.g, {"axis": -1, "epsilon": self._architecture.epsilon}
        if self._architecture.family.rms_norm:
            return g.op("SimplifiedLayerNormalization", x, g.weight(f"{name}.weight"), **settings)
        return g.op("LayerNormalization", x, g.weight(f"{name}.weight"), g.weight(f"{name}.bias"), **settings)

    def attend(self, x: str, layer: Layer) -> str:
        return self._linear(self._mixed(self._linear(x, layer.attention_in[0]), layer.number), layer.attention_out)

    def feed(self, x: str, layer: Layer) -> str:
        g, x = self.g, self._linear(x, layer.expand[0])
        if self._architecture.family.activation == "gated_silu":
            gate, value = g.ops("Split", 2, x, axis=-1, num_outputs=2)
            x = g.op("Mul", g.op("QuickGelu", gate, alpha=1.0, domain=RUNTIME_DOMAIN), value)  # With alpha 1, SiLU.
        else:
            x = g.op("FastGelu", x, domain=RUNTIME_DOMAIN)
        return self._linear(x, layer.contract)

    def _linear(self, x: str, name: str) -> str:
        return nodes.linear(self.g, x, name, self._half)

    def _heads_first(self, x: str) -> str:
        g = self.g
        return g.op(
            "Transpose", g.op("Reshape", x, g.constant([0, 0, self._architecture.cached_heads, -1])), perm=[2, 0, 1, 3]
        )

    def _rotated(self, x: str) -> str:
        g = self.g
        if self._architecture.positions:
            return x
        return g.op("RotaryEmbedding", x, "positions", g.weight("cos"), g.weight("sin"), domain=RUNTIME_DOMAIN)

    def _mixed(self, projected: str, layer: int) -> str:
        g, a = self.g, self._architecture
        widths = [heads * a.head_width for heads in (a.heads, a.cached_heads, a.cached_heads)]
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
        scale = self._architecture.head_width**-0.5
        return self.g.op("FusedMatMul", queries, keys, transB=1, alpha=scale, domain=RUNTIME_DOMAIN)


class OwnGraph:
    """For the decoders of `families`."""

    def __init__(self, language: Language) -> None:
        a = self._architecture = describe(language.model.config, "")
        groups = (group for layer in a.layers for group in (*layer.smoothed, (layer.contract,)))
        template = language.prompter.template
        self.parts = parts_of(language.model, groups, with_biases=True)
        self.plain = norms_and_positions(language.model, a, template.prompt_tokens + template.reply_tokens)
        self.cache = CacheSizes(Count(len(a.layers)), Count(a.cached_heads), Count(a.head_width))

    def build(self, weights: Weights, half: bool) -> onnx.ModelProto:
        transformer = _Transformer(weights, self._architecture, half)
        transformer.build()
        inputs = [
            helper.make_tensor_value_info("token_ids", TensorProto.INT64, ["rows", "tokens"]),
            helper.make_tensor_value_info("positions", TensorProto.INT64, ["rows", "tokens"]),
            helper.make_tensor_value_info("bias", TensorProto.FLOAT, ["tokens", "all_tokens"]),
            *nodes.sampling_inputs(),
            *self._caches("shared", 1),
            *self._caches("own", "rows"),
        ]
        return transformer.g.model(inputs, [nodes.sampling_output(), *self._caches("new", "rows")])

    def _caches(self, part: str, rows: str | int) -> list[onnx.ValueInfoProto]:
        sizes, names = (
            [self.cache.heads, rows, f"{part}_tokens", self.cache.width],
            cache_names(self.cache.layers, part),
        )
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, sizes) for name in names]
