"""The portable graph: packing, the bundle's own int8 backbone, and its heads."""

import json
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from dissat.engine.bundle import Bundle
from dissat_export.graphs.backbone import Backbone
from dissat_export.graphs.graph import Graph
from dissat_export.graphs.precision import Int8
from dissat_export.graphs.readout import trace
from dissat_export.portable.messages import INPUTS, Role
from dissat_export.portable.packing import Packed, Packing
from dissat_export.portable.standard import StandardGraph
from dissat_export.portable.tokenizer import PortableTokenizer
from dissat_export.predictor import from_bundle, stored_weights
from dissat_training.backbones.families import Architecture, describe
from dissat_training.predictor.critic import Words
from dissat_training.predictor.model import Predictor, form_layer

# A risk of exactly 1 is kept for blank replies.
_HIGHEST_RISK = 1 - 1e-6
_PACKED = "packing/"
_BIASES = "context_biases"


class _Attention:
    """In two blocks: the context, and the replies side by side. A reply sees the context under a bias for each kind."""

    def __init__(self, graph: Graph, architecture: Architecture, attends: bool) -> None:
        self.g, self._architecture, self._attends = graph, architecture, attends

    def marked(self, embedded: str) -> str:
        g = self.g
        return (
            g.op("Add", embedded, g.op("MatMul", f"{_PACKED}marks", g.weight("grounding.marks")))
            if self._attends
            else embedded
        )

    def __call__(self, projected: str, layer: int) -> str:
        g, heads, width = self.g, self._architecture.heads, self._architecture.head_width
        kinds, slots = f"{_PACKED}kinds", f"{_PACKED}reply_slots"
        # Each is [heads, tokens, width].
        by_head = g.op("Transpose", g.op("Reshape", projected, g.constant([-1, 3 * heads, width])), perm=[1, 0, 2])
        queries, keys, values = g.ops("Split", 3, by_head, axis=0, num_outputs=3)
        parts = g.op("Mul", queries, g.constant(width**-0.5, np.float32)), keys, values
        length = g.op("Shape", kinds)

        queries, keys, values = (g.op("Slice", part, g.constant([0]), length, g.constant([1])) for part in parts)
        keys = g.op("Transpose", keys, perm=[0, 2, 1])
        shares = g.op("Softmax", g.op("Add", g.op("MatMul", queries, keys), f"{_PACKED}context_mask"), axis=-1)
        context = g.op("MatMul", shares, values)

        # Each is [heads, replies, longest, width].
        queries, own_keys, own_values = (g.op("Gather", part, slots, axis=1) for part in parts)
        keys, values = (g.op("Unsqueeze", part, g.constant([1])) for part in (keys, values))
        bias = g.op("Gather", g.op("Gather", g.weight(_BIASES), g.constant(layer)), kinds, axis=3)
        on_context = g.op("Add", g.op("MatMul", queries, keys), bias)
        on_itself = g.op("MatMul", queries, g.op("Transpose", own_keys, perm=[0, 1, 3, 2]))
        scores = g.op("Concat", on_context, g.op("Add", on_itself, f"{_PACKED}reply_mask"), axis=-1)
        lengths = g.op("Concat", length, g.op("Shape", slots, start=1), axis=0)
        on_context, on_itself = g.ops("Split", 2, g.op("Softmax", scores, axis=-1), lengths, axis=-1)
        replies = g.op("Add", g.op("MatMul", on_context, values), g.op("MatMul", on_itself, own_values))
        replies = g.op("Reshape", replies, g.constant([heads, -1, width]))

        row = g.op("Concat", context, g.op("Gather", replies, f"{_PACKED}token_slots", axis=1), axis=1)
        return g.op("Reshape", g.op("Transpose", row, perm=[1, 0, 2]), g.constant([-1, heads * width]))


def _context_biases(model: Predictor, architecture: Architecture) -> Tensor:
    """[layers, heads, 1, 1, kinds]. A causal model's reply sees all the context, and a plain encoder's none."""
    shape = len(architecture.layers), architecture.heads, model.layout.turns
    bias = model.grounding.bias if model.grounding else torch.full(shape, 0.0 if model.layout.causal else -1e4)
    return bias.detach()[:, :, None, None]


class _Readout(nn.Module):
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.head, self.critic, self.grounding, self._layout = model.head, model.critic, model.grounding, model.layout
        self._gain, self._offset = model.calibration.tolist()

    def forward(self, top: Tensor, middle: Tensor, owners: Tensor, marks: Tensor, reply_slots: Tensor) -> list[Tensor]:
        depth = self._layout.turns
        rows, read = torch.arange(depth + reply_slots.shape[0]), (owners >= 0).nonzero()[:, 0]
        members = (owners[read] == rows[:, None]).float()
        vectors = members @ torch.cat([top, middle], 1)[read]
        contexts, present, problems = rows[None, :depth], members[None, :depth].amax(-1), None
        if self._layout.causal:
            risk = self.head(top[reply_slots.float().amax(1).long()])[1][None]
        elif not self.critic:
            risk = self.head(vectors[contexts], present, vectors[depth:])[1]
        else:
            words = Words(top[read], middle[read], members, vectors)
            fit, risk, problems = self.critic(self.head, words, contexts, present, rows[depth:])
            if self.grounding:
                own = (owners >= depth).nonzero()[:, 0]
                found = self.grounding(top[own], middle[own], marks[own], (owners[own] == rows[depth:, None]).float())
                _, risk, problems = self.grounding.joined(fit, risk, problems, found)
        # The last reply is ours, and a blank has nothing but its control token.
        blank = members[depth:-1].sum(1) < 2
        risks = torch.where(
            blank, 1.0, torch.sigmoid(self._gain * risk[0, :-1] + self._offset).clamp(max=_HIGHEST_RISK)
        )
        return [risks] if problems is None else [risks, torch.sigmoid(problems[0, :-1]) * ~blank[:, None]]


def _trace(module: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> onnx.GraphProto:
    """Every axis may vary, but for a state's width."""
    axes = {name: [f"{name}_{i}" for i in range(1 if x.is_floating_point() else x.dim())] for name, x in inputs.items()}
    return trace(module, inputs, axes, outputs).graph


def portable_graph(bundle: Bundle, tokenizer: PortableTokenizer) -> onnx.ModelProto:
    model = from_bundle(bundle).model
    config, layout = model.backbone.config, model.layout
    architecture, packing = describe(config), Packing(tokenizer, layout)
    roles = torch.tensor([Role.SYSTEM, Role.USER, Role.TOOL_CALL, Role.TOOL_RESULT, Role.CANDIDATE, Role.CANDIDATE])
    message_ids = torch.arange(len(roles)).repeat_interleave(2)
    given = dict(zip(INPUTS, (torch.full_like(message_ids, tokenizer.id_of("now")), message_ids, roles), strict=True))
    front = onnx.compose.add_prefix_graph(_trace(packing, given, [*Packed._fields]), _PACKED)

    packed = packing(*given.values())
    states = {name: torch.ones(len(packed.owners), config.hidden_size) for name in ("top", "middle")}
    taken = {name: getattr(packed, name) for name in ("owners", "marks", "reply_slots")}
    shapes: dict[str, list[Any]] = {"p_dissatisfied": ["candidates"]}
    if model.problems:
        shapes["problems"] = ["candidates", len(model.problems)]
    readout = _trace(_Readout(model), states | taken, [*shapes])

    weights = stored_weights(bundle) | {_BIASES: _context_biases(model, architecture).numpy()}
    graph = StandardGraph(weights | {tensor.name: numpy_helper.to_array(tensor) for tensor in readout.initializer})
    graph.include(front, {_PACKED + name: name for name in INPUTS})
    for name in ("token_ids", "positions"):  # The backbone reads these.
        graph.name(graph.op("Identity", _PACKED + name), name)
    attention: Any = _Attention(graph, architecture, layout.attends)
    layers = Backbone(graph, Int8(graph), architecture, attention).states()
    graph.include(readout, {"top": layers[-1], "middle": layers[form_layer(config)]} | {n: _PACKED + n for n in taken})

    whole = graph.model(
        [helper.make_tensor_value_info(name, TensorProto.INT64, [axis]) for name, axis in INPUTS.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()],
    )
    del whole.opset_import[1:]
    details = {name: bundle.manifest[name] for name in ("base_model", "training_data")} | {"problems": model.problems}
    helper.set_model_props(whole, {name: json.dumps(value) for name, value in details.items()})
    return whole
