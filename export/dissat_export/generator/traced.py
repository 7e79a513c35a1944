"""The graph of a family that ours lacks: optimum traces it, and our int8 products take the place of its own."""

import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper
from torch import nn

from dissat.engine.manifests import Count
from dissat.errors import InputError, MissingExtraError
from dissat.responding.local import CacheSizes
from dissat_export.generator import nodes
from dissat_export.generator.parts import HEAD, parts_of
from dissat_export.graphs.graph import OPSET, Graph
from dissat_export.graphs.weights import Weights

_TASK = "text-generation-with-past"
# What stands between a parameter and the node that uses it.
_PASSING = ("Transpose", "Identity")


def check_traceable(config: Any) -> None:
    try:
        import optimum.exporters.onnx.model_configs  # noqa: F401  It registers the families.
        from optimum.exporters.tasks import TasksManager
    except ImportError as error:
        advice = f'A generator of type "{config.model_type}" is exported through it, with transformers 4.57'
        raise MissingExtraError("optimum", "optimum-onnx", advice) from error
    try:
        tasks = TasksManager.get_supported_tasks_for_model_type(config.model_type, "onnx", library_name="transformers")
    except KeyError:
        tasks = {}
    if _TASK not in tasks:
        raise InputError(f'optimum cannot export the type "{config.model_type}"; serve it, and use dissat.ChatServer')


class TracedGraph:
    def __init__(self, model: Any) -> None:
        head, modules = model.get_output_embeddings(), model.base_model.named_modules()
        linears = [(name,) for name, module in modules if isinstance(module, nn.Linear) and module is not head]
        # The trace adds the biases itself.
        self.parts = parts_of(model, linears, with_biases=False)
        with tempfile.TemporaryDirectory() as folder:
            self._graph = _trace(model, Path(folder))
            self._replaced = dict(self._uses(model))
            self._nodes = self._needed()
            read = {name for node in self._nodes if node.output[0] not in self._replaced for name in _inputs(node)}
            self.plain = {t.name: numpy_helper.to_array(t, folder) for t in self._graph.initializer if t.name in read}
        if missed := self.parts.sources.projections.keys() - self._replaced.values():
            raise InputError(
                f'optimum\'s graph of the type "{model.config.model_type}" does not use {min(missed)} as a plain '
                "linear layer; serve the model, and use dissat.ChatServer"
            )
        del self._graph.initializer[:]
        caches = [value for value in self._graph.input if value.name.startswith("past_key_values")]
        _, heads, _, width = (size.dim_value for size in caches[0].type.tensor_type.shape.dim)
        self.cache = CacheSizes(Count(len(caches) // 2), heads, width, shared=False)

    def _uses(self, model: Any) -> Iterator[tuple[str, str]]:
        """The output of each node that we replace, with its projection, or "words"."""
        parameters = dict(model.named_parameters(remove_duplicate=False))
        projections = {module.weight: name for name, module in self.parts.modules.items()}
        for node in self._graph.node:
            given = [parameters.get(name) for name in node.input]
            if node.op_type in _PASSING and given[0] is not None:
                parameters[node.output[0]] = given[0]
            elif node.op_type == "MatMul" and given[1] in projections:
                yield node.output[0], projections[given[1]]
            elif node.op_type == "Gather" and given[0] is model.get_input_embeddings().weight:
                yield node.output[0], "words"

    def _needed(self) -> list[onnx.NodeProto]:
        """Without the nodes that only prepared the fp32 weights."""
        wanted, needed = {output.name for output in self._graph.output}, []
        for node in reversed(self._graph.node):
            if wanted.intersection(node.output):
                needed.append(node)
                wanted.update([_data(node)] if node.output[0] in self._replaced else _inputs(node))
        return needed[::-1]

    def build(self, weights: Weights, half: bool) -> onnx.ModelProto:
        g = Graph(weights)
        for name in self.plain:
            g.weight(name)
        for node in self._nodes:
            if (part := self._replaced.get(node.output[0])) is None:
                g.include(helper.make_graph([node], "", [], []), {})
            elif part == "words":
                g.name(nodes.words(g, _data(node)), node.output[0])
            else:
                # The logits of every position would be most of the work of reading a prompt.
                x = g.op("Gather", _data(node), "wanted", axis=1) if part == HEAD else _data(node)
                g.name(nodes.linear(g, x, part, half), node.output[0])
        nodes.probabilities(g, "logits")
        inputs = [*self._graph.input, *nodes.sampling_inputs()]
        return g.model(inputs, [nodes.sampling_output(), *self._graph.output[1:]])


def _trace(model: Any, folder: Path) -> onnx.GraphProto:
    from optimum.exporters.onnx import onnx_export_from_model

    with warnings.catch_warnings(action="ignore"):  # The tracer warns of every branch. Verification covers them.
        # Without folding, the weights keep their names.
        options = {"do_validation": False, "do_constant_folding": False, "no_post_process": True}
        onnx_export_from_model(model, folder, OPSET, task=_TASK, **options)
    return onnx.load(folder / "model.onnx", load_external_data=False).graph


def _data(node: onnx.NodeProto) -> str:
    """The input of a product or a look-up that is not its weight."""
    return str(node.input[1 if node.op_type == "Gather" else 0])


def _inputs(node: onnx.NodeProto) -> Sequence[str]:
    """Also what its branches read."""
    inner = [name for attribute in node.attribute for below in attribute.g.node for name in _inputs(below)]
    return [*node.input, *inner]
