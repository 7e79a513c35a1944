"""A predictor with all that export needs, from a pretrained backbone or from a folder."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from dissat.conversation import ToolUse, Turn
from dissat.engine.packing import Layout, Packer
from dissat_training.backbones.pretrained import load_pretrained
from dissat_training.checkpoints import save_model, saved_model
from dissat_training.corpora.records import Case, RatedReply
from dissat_training.predictor.adapter import ADAPTER
from dissat_training.predictor.batching import Collator
from dissat_training.predictor.examples import Example, in_case
from dissat_training.predictor.model import Predictor

_SAMPLE = "sample.json"
_packer = lru_cache(2)(Packer)


@dataclass
class Checkpoint:
    model: Predictor
    tokenizer: str
    # Goes into the bundle's manifest: base model, training data, held-out figures.
    provenance: dict[str, Any]
    # Held-out conversations, on which export compares its graphs with torch.
    sample: list[Case] = field(default_factory=list)

    @property
    def packer(self) -> Packer:
        return _packer(self.tokenizer, self.model.layout)

    @property
    def digest(self) -> str:
        """Of the weights."""
        return hashlib.sha256(save({name: t.contiguous() for name, t in self.model.state_dict().items()})).hexdigest()

    def logits(self, examples: Sequence[Example], rough: bool = False) -> list[dict[str, float]]:
        """For each example, the uncalibrated risk of each of its replies. `rough` allows bfloat16, for speed."""
        return [{text: found[0] for text, found in row.items()} for row in self.outputs(examples, rough)]

    @torch.no_grad()
    def outputs(self, examples: Sequence[Example], rough: bool = False) -> list[dict[str, list[float]]]:
        """The same, each followed by the logits of its problems if the model names them."""
        self.model.cpu().eval()
        self.model.backbone.train(rough)  # It has no dropout.
        collator = Collator(self.packer)
        results: list[dict[str, list[float]]] = []
        # An encoder reads a turn once per batch, but compares every reply with every context.
        size = 8 if self.model.layout.causal or self.model.layout.attends else 40
        for start in range(0, len(examples), size):
            inputs, columns = collator.inputs(examples[start : start + size])
            _, risk, *problems = self.model(inputs)
            rows = torch.cat([risk[..., None], *problems], -1)
            results += [
                {text: row[i].tolist() for text, i in column.items()} for row, column in zip(rows, columns, strict=True)
            ]
        return results

    def score(self, cases: Sequence[Case]) -> list[list[float]]:
        """`p_dissatisfied` of each reply, in torch and fp32."""
        rows = self.risks([replace(in_case(case), bad=tuple(r.text for r in case.replies)) for case in cases])
        return [[row[reply.text] for reply in case.replies] for case, row in zip(cases, rows, strict=True)]

    def risks(self, examples: Sequence[Example], rough: bool = False) -> list[dict[str, float]]:
        """The same for each example, by the text of the reply."""
        rows = self.logits(examples, rough)
        return [
            dict(zip(row, self.model.probability(torch.tensor([*row.values()])).tolist(), strict=True)) for row in rows
        ]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _SAMPLE).write_text(json.dumps([asdict(case) for case in self.sample]))
        description = {"layout": asdict(self.model.layout), "provenance": self.provenance}
        description["architecture"] = {"critic": bool(self.model.critic)}
        save_model(folder, "predictor", self.model, self.tokenizer, description)


def from_backbone(name: str, limits: Mapping[str, int]) -> Checkpoint:
    start = load_pretrained(name, limits)
    return Checkpoint(Predictor(start.backbone, start.layout), start.tokenizer, {"base_model": start.name})


def _saved_case(saved: Mapping[str, Any]) -> Case:
    return Case(
        tuple(Turn(**turn) for turn in saved["context"]),
        tuple(RatedReply(**reply) for reply in saved["replies"]),
        system=saved.get("system"),
        tools=tuple(ToolUse(**use) for use in saved.get("tools", ())),
    )


def load_checkpoint(folder: Path) -> Checkpoint:
    with saved_model(folder, "predictor") as saved:
        model = Predictor(
            saved.backbone, Layout(**saved.description["layout"]), saved.description["architecture"]["critic"]
        )
        if ADAPTER in saved.weights:
            model.adapt()
        model.load_state_dict(saved.weights)
        sample = [_saved_case(case) for case in json.loads((folder / _SAMPLE).read_bytes())]
        return Checkpoint(model.eval(), saved.tokenizer, saved.description["provenance"], sample)
