"""From the backbone's states to a model's output. torch exports this part, and it stays in fp32."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from dissat.monitoring.inputs import TURN_VECTORS
from dissat.scoring.packing import pack
from dissat_export.graph import OPSET
from dissat_training.embedder.model import Encoder
from dissat_training.predictor.model import Predictor

# A risk of exactly 1 is kept for blank replies.
_HIGHEST_RISK = 1 - 1e-6
_SLOTS = ["replies", "longest"]


class _Readout(nn.Module):
    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.head, self.layout = model.head, model.layout
        self.calibration: Tensor
        self.register_buffer("calibration", model.calibration)

    def forward(self, top: Tensor, middle: Tensor, context_ages: Tensor, reply_slots: Tensor) -> list[Tensor]:
        ends, vectors = reply_slots.float().amax(1).long(), []
        if self.layout.causal:
            risk = self.head(top[ends])[1]
        else:
            # Each turn's and reply's sum, by one product. Sums will do for means, as the head normalises them.
            slots, depth = torch.arange(top.shape[0]), self.layout.turns
            ages = torch.cat([context_ages, torch.full_like(slots[context_ages.shape[0] :], -1)])
            in_turn = (ages == torch.arange(depth)[:, None]).float()
            in_reply = ((slots >= reply_slots[:, :1]) & (slots <= ends[:, None])).float()
            members = torch.cat([in_turn, in_reply])
            sums = torch.cat([members @ top, members @ middle], 1)
            risk = self.head(sums[None, :depth], in_turn.amax(1)[None], sums[depth:])[1][0]
            vectors = [sums]  # The monitor reads them.
        return [torch.sigmoid(self.calibration[0] * risk + self.calibration[1]).clamp(max=_HIGHEST_RISK), *vectors]


def trace_readout(model: Predictor) -> onnx.GraphProto:
    packed = pack([(1, 2), (3,)], [(1, 2, 3), (4,)], model.layout.causal)
    size = (len(packed["token_ids"]), model.backbone.config.hidden_size)
    inputs = {"top": torch.ones(size), "middle": torch.ones(size)}
    inputs |= {name: torch.from_numpy(packed[name]) for name in ("context_ages", "reply_slots")}
    axes = {"top": ["tokens"], "middle": ["tokens"], "context_ages": ["context_tokens"], "reply_slots": _SLOTS}
    return trace(_Readout(model), inputs, axes, ["p_dissatisfied"] + [TURN_VECTORS] * (not model.layout.causal)).graph


class _Pooling(nn.Module):
    def __init__(self, model: Encoder) -> None:
        super().__init__()
        self.head = model.head

    def forward(self, top: Tensor, reply_slots: Tensor) -> Tensor:
        vectors: Tensor = self.head(top[reply_slots].mean(1))
        return vectors


def trace_pooling(model: Encoder) -> onnx.GraphProto:
    inputs = {"top": torch.ones(6, model.backbone.config.hidden_size), "reply_slots": torch.arange(6).view(2, 3)}
    return trace(_Pooling(model), inputs, {"top": ["tokens"], "reply_slots": _SLOTS}, ["vectors"]).graph


def trace(
    module: nn.Module, inputs: dict[str, Tensor], axes: dict[str, list[str]], outputs: list[str]
) -> onnx.ModelProto:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # The newer exporter needs onnxscript.
        warnings.filterwarnings(
            "ignore", ".*the trace to be incorrect|Exporting aten::index"
        )  # Of cases that cannot arise here.
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: dict(enumerate(names)) for name, names in axes.items()},
            opset_version=OPSET,
            do_constant_folding=False,  # Folding would rename the parameters.
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())
