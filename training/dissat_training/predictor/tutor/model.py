"""ModernBERT with a head that gives a reply's risk, and how it is trained and kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModel

from dissat.batches import batched
from dissat.errors import InputError, NotFoundError
from dissat_training.backbones.modern import modern_states
from dissat_training.backbones.pretrained import bare_definition, load_config, load_tokenizer, public_name
from dissat_training.checkpoints import save_model, saved_model
from dissat_training.precision import mixed_precision
from dissat_training.predictor.examples import Example
from dissat_training.predictor.heads import zeroed
from dissat_training.predictor.tutor.trees import KINDS, Trees

TUTOR = "tutor"
_WIDTH = 256
# Adam moves a parameter by about its learning rate in a step, which is little beside ModernBERT's states.
_MARK_GAIN = 4.0
_EXAMPLES_AT_ONCE = 8


class TutorModel(nn.Module):
    def __init__(self, backbone: Any, frozen_layers: int) -> None:
        super().__init__()
        self.backbone, self.frozen_layers, hidden = backbone, frozen_layers, backbone.config.hidden_size
        for part in (backbone.embeddings, *backbone.layers[:frozen_layers]):
            part.requires_grad_(False)
        self.marks = nn.Parameter(torch.zeros(len(KINDS), hidden))
        self.token = nn.Sequential(nn.Linear(hidden, _WIDTH), nn.GELU())
        self.out = zeroed(nn.Linear(_WIDTH, 1))

    def forward(
        self, token_ids: Tensor, positions: Tensor, marks: Tensor, sees: Sequence[Tensor], members: Tensor
    ) -> Tensor:
        """The logit of each reply's risk."""
        added = _MARK_GAIN * marks @ self.marks
        with mixed_precision(self.backbone):
            states = modern_states(self.backbone, token_ids, positions, sees, added, self.frozen_layers)
        risks: Tensor = self.out(members @ self.token(states.float()) / members.sum(1, keepdim=True))[:, 0]
        return risks


@dataclass
class Tutor:
    model: TutorModel
    tokenizer: str
    # The tokens that begin a conversation, and that end a passage.
    controls: tuple[int, int]
    base_model: str

    def __post_init__(self) -> None:
        self.trees = Trees(self.tokenizer, *self.controls)

    @torch.no_grad()
    def logits(self, examples: Sequence[Example]) -> list[dict[str, float]]:
        """For each example, the logit of each of its replies' risk. Neighbours that begin alike are read together."""
        # It has no dropout, and in training's mode it runs in bfloat16 where the hardware has it.
        self.model.train()
        found, device = [], self.model.backbone.device
        for some in batched(examples, _EXAMPLES_AT_ONCE):
            inputs, columns = self.trees(some)
            sees = [mask.to(device) for mask in inputs.pop("sees")]
            risks = self.model(sees=sees, **{name: tensor.to(device) for name, tensor in inputs.items()}).tolist()
            found += [{text: risks[i] for text, i in column.items()} for column in columns]
        return found

    def save(self, folder: Path) -> None:
        description = {"controls": self.controls, "base_model": self.base_model, "frozen": self.model.frozen_layers}
        save_model(folder, TUTOR, self.model, self.tokenizer, description)


def load_tutor(folder: Path) -> Tutor:
    with saved_model(folder, TUTOR) as saved:
        model = TutorModel(saved.backbone, saved.description["frozen"])
        model.load_state_dict(saved.weights)
        opening, closing = saved.description["controls"]
        return Tutor(model, saved.tokenizer, (opening, closing), saved.description["base_model"])


def untaught_tutor(name: str, frozen_layers: int) -> Tutor:
    try:
        config = load_config(name)
        if config.model_type != "modernbert":
            raise InputError(f'a tutor\'s backbone is of type "modernbert", not "{config.model_type}"')
        backbone = AutoModel.from_pretrained(name, config=config, dtype=torch.float32)
        tokenizer = load_tokenizer(name)
    except OSError as error:
        raise NotFoundError(f'cannot load the backbone "{name}": {error}') from error
    if frozen_layers >= config.num_hidden_layers:
        raise InputError(f"frozen_layers must be under the backbone's {config.num_hidden_layers}")
    controls = tokenizer.cls_token_id, tokenizer.sep_token_id
    return Tutor(TutorModel(backbone, frozen_layers), bare_definition(tokenizer), controls, public_name(name))
