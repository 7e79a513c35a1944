"""The paper's recipe: go on training a language model on conversations (See & Manning, appendix C)."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.conversation import Turn
from dissat.engine.packing import Packer
from dissat.errors import InputError
from dissat_training.embedder.model import Encoder
from dissat_training.precision import mixed_precision

_CHUNK_TOKENS = 256
_CHUNKS_IN_BATCH = 8


class LanguageLearner(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, token_ids: Tensor) -> dict[str, Tensor]:
        backbone = self.encoder.backbone
        with mixed_precision(backbone):  # GPT-2's output layer is its table of embeddings.
            logits = functional.linear(backbone(token_ids[:, :-1], use_cache=False)[0], backbone.wte.weight)
        return {"loss": functional.cross_entropy(logits.float().flatten(0, 1), token_ids[:, 1:].flatten())}


def language_batches(
    conversations: Iterable[Sequence[Turn]], packer: Packer, positions: int
) -> list[dict[str, Tensor]]:
    tokens = torch.tensor([i for turns in conversations for turn in turns for i in packer.reply(turn.text).ids])
    length = min(_CHUNK_TOKENS, positions)
    if len(tokens) < length:
        raise InputError(f"too little data: the conversations have {len(tokens)} tokens, and one chunk takes {length}")
    rows = tokens.unfold(0, length, length)
    return [{"token_ids": batch} for batch in rows[torch.randperm(len(rows))].split(_CHUNKS_IN_BATCH)]
