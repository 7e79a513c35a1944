"""A predictor with all that export needs, from a pretrained backbone or from a folder."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

from dissat.conversation import Turn
from dissat.errors import InputError, NotFoundError
from dissat.scoring.packing import Layout, Packer
from dissat_training.corpora.records import Case, Reply
from dissat_training.predictor.batching import Collator
from dissat_training.predictor.examples import Example
from dissat_training.predictor.model import Predictor, is_causal

_DESCRIPTION = "predictor.json"
_SAMPLE = "sample.json"
# Eager GPT-2 attention fails on a packed row longer than its positions.
_ATTENTION = "sdpa"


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
        return Packer(self.tokenizer, self.model.layout)

    @torch.no_grad()
    def logits(self, examples: Sequence[Example]) -> list[dict[str, float]]:
        """For each example, the uncalibrated risk of each of its replies."""
        self.model.cpu().eval()
        collator = Collator(self.packer)
        results: list[dict[str, float]] = []
        # An encoder reads a turn once per batch, so large batches save it work.
        size = 8 if self.model.layout.causal else 250
        for start in range(0, len(examples), size):
            inputs, columns = collator.inputs(examples[start : start + size])
            risks = self.model(inputs)[1].tolist()
            results += [
                {text: row[i] for text, i in column.items()} for row, column in zip(risks, columns, strict=True)
            ]
        return results

    def score(self, cases: Sequence[Case]) -> list[list[float]]:
        """`p_dissatisfied` of each reply, in torch and fp32."""
        rows = self.logits([Example(case.context, bad=tuple(r.text for r in case.replies)) for case in cases])
        return [
            self.model.probability(torch.tensor([row[reply.text] for reply in case.replies])).tolist()
            for case, row in zip(cases, rows, strict=True)
        ]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.model.backbone.config.save_pretrained(folder)
        (folder / "tokenizer.json").write_text(self.tokenizer, encoding="utf-8")
        save_file({name: t.contiguous() for name, t in self.model.state_dict().items()}, folder / "model.safetensors")
        (folder / _SAMPLE).write_text(json.dumps([asdict(case) for case in self.sample]))
        # Written last: a folder that has it is complete.
        description = {"layout": asdict(self.model.layout), "provenance": self.provenance}
        (folder / _DESCRIPTION).write_text(json.dumps(description, indent=2))


def from_backbone(name: str, limits: Mapping[str, int]) -> Checkpoint:
    try:
        config = AutoConfig.from_pretrained(name)
        causal = is_causal(config)
        # On a CPU, drawing the dropout masks costs a large share of a step.
        for setting in (
            "attn_pdrop",
            "embd_pdrop",
            "resid_pdrop",
            "hidden_dropout_prob",
            "attention_probs_dropout_prob",
        ):
            if hasattr(config, setting):
                setattr(config, setting, 0.0)
        backbone = AutoModel.from_pretrained(name, config=config, dtype=torch.float32, attn_implementation=_ATTENTION)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except OSError as error:
        raise NotFoundError(f'cannot load the backbone "{name}": {error}') from error
    control, unknown = (tokenizer.eos_token_id, None) if causal else (tokenizer.cls_token_id, tokenizer.unk_token_id)
    layout = Layout(causal, control, unknown, **limits)
    longest = layout.context_tokens + layout.reply_tokens if causal else max(layout.turn_tokens, layout.reply_tokens)
    if longest > config.max_position_embeddings:
        raise InputError(f"the limits need {longest} positions, and {name} has {config.max_position_embeddings}")
    # We insert control tokens ourselves, so none can come from a message.
    definition = json.loads(tokenizer.backend_tokenizer.to_str())
    definition.update(added_tokens=[], padding=None, truncation=None, post_processor=None)
    base = Path(name).name if Path(name).exists() else name
    return Checkpoint(Predictor(backbone, layout), json.dumps(definition, separators=(",", ":")), {"base_model": base})


def load_checkpoint(folder: Path) -> Checkpoint:
    if not (folder / _DESCRIPTION).is_file():
        raise NotFoundError(f"{folder} has no {_DESCRIPTION}; give the --out of a finished `dissat train predictor`")
    try:
        description = json.loads((folder / _DESCRIPTION).read_bytes())
        config = AutoConfig.from_pretrained(folder)
        model = Predictor(
            AutoModel.from_config(config, attn_implementation=_ATTENTION), Layout(**description["layout"])
        )
        model.load_state_dict(load_file(folder / "model.safetensors"))
        sample = [
            Case(tuple(Turn(**turn) for turn in case["context"]), tuple(Reply(**reply) for reply in case["replies"]))
            for case in json.loads((folder / _SAMPLE).read_bytes())
        ]
        tokenizer = (folder / "tokenizer.json").read_text(encoding="utf-8")
        return Checkpoint(model.eval(), tokenizer, description["provenance"], sample)
    except Exception as error:  # safetensors, torch and JSON each fail in their own way.
        raise InputError(f"{folder}: the checkpoint is damaged: {error}") from error
