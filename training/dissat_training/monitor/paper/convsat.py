"""The paper's own model (section 3), and its baselines as parts of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dissat.monitoring.events import Event
from dissat.monitoring.features import FEATURES, Tally
from dissat.normalising import normalise

_TOKEN = re.compile(r"\w+(?:'\w+)?|[^\w\s]")
_MOST_WORDS, _MOST_CHARACTERS = 32, 96
_CHARACTER_WIDTH = _CHARACTER_HIDDEN = 32
# Id 0 ends a turn: the paper's <U-END> and <R-END>, as each side has an encoder of its own.
_END = 0
_SEQUENCES_AT_ONCE = 48


@dataclass(frozen=True)
class Variant:
    window: int = 3
    characters: bool = True
    behaviour: bool = True


VARIANTS = {
    "LSTM": Variant(1, False, False),
    "contextual LSTM": Variant(3, False, False),
    "ConvSAT": Variant(),
    "ConvSAT without characters": Variant(characters=False),
    "ConvSAT without behaviour": Variant(behaviour=False),
}


@dataclass(frozen=True)
class Exchanges:
    """The paper's turns: an utterance and the response to it. Either may be empty."""

    # By side (user, bot), then by exchange.
    words: tuple[list[list[str]], ...]
    features: Tensor
    # For each event, its exchange.
    places: list[int]


def exchanges(events: Sequence[Event], topics: Sequence[str]) -> Exchanges:
    places = list(accumulate(int(i > 0 and turn.role == "user") for i, turn in enumerate(events)))
    words: tuple[list[list[str]], ...] = tuple([[] for _ in range(places[-1] + 1)] for _ in range(2))
    for place, turn in zip(places, events, strict=True):
        words[turn.role == "bot"][place] = _TOKEN.findall(normalise(turn.text))[:_MOST_WORDS]
    _, *tallies = accumulate(events, Tally.after, initial=Tally())
    last = dict(zip(places, tallies, strict=True)).values()
    return Exchanges(words, torch.tensor(np.array([tally.scaled(topics) for tally in last])), places)


def vocabulary(conversations: Iterable[Exchanges]) -> list[str]:
    return ["</s>", *sorted({word for c in conversations for side in c.words for turn in side for word in turn})]


class _BiLstm(nn.Module):
    """The last state of each direction. Two plain LSTMs on padded rows, as packed ones are far slower on a CPU."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(width, hidden, batch_first=True) for _ in range(2))

    def forward(self, rows: Sequence[list[int]], table: nn.Embedding) -> Tensor:
        order, found = torch.tensor([len(row) for row in rows]).argsort(stable=True), []
        for block in order.split(_SEQUENCES_AT_ONCE):
            ends, both = [len(rows[i]) - 1 for i in block], []
            for lstm, step in zip(self.directions, (1, -1), strict=True):
                ids = pad_sequence([torch.tensor(rows[i][::step]) for i in block], batch_first=True)
                both.append(lstm(table(ids.to(table.weight.device)))[0][range(len(block)), ends])
            found.append(torch.cat(both, -1))
        return torch.cat(found)[order.argsort()]


class ConvSat(nn.Module):
    def __init__(
        self, variant: Variant, words: Mapping[str, int], vectors: Tensor, seen: Tensor, hidden: int, classes: int
    ) -> None:
        """`seen` is the training turns' features, to standardise by."""
        super().__init__()
        self._variant, self._ids = variant, words
        self.words = nn.Embedding.from_pretrained(vectors / vectors.std() / 2, freeze=False)
        self.word_encoders = nn.ModuleList(_BiLstm(vectors.shape[1], hidden) for _ in range(2))
        width, described = 4 * hidden, 2 * len(FEATURES)
        if variant.characters:
            self.characters = nn.Embedding(257, _CHARACTER_WIDTH)
            self.character_encoders = nn.ModuleList(_BiLstm(_CHARACTER_WIDTH, _CHARACTER_HIDDEN) for _ in range(2))
            width += 4 * _CHARACTER_HIDDEN
        if variant.behaviour:
            self.attention = nn.Sequential(nn.Linear(described, 32), nn.Tanh(), nn.Linear(32, 1, bias=False))
            width += described
        self._mean = seen.nanmean(0)
        self._spread = (seen - self._mean).square().nanmean(0).sqrt().clamp(min=0.01)
        self.turns = nn.LSTM(width, hidden, batch_first=True)
        self.out = nn.Sequential(nn.Dropout(0.5), nn.Linear(hidden, classes))

    def _windows(self, turns: Sequence[list[int]]) -> list[list[int]]:
        size = self._variant.window
        return [[*chain(*(t + [_END] for t in turns[max(0, i + 1 - size) : i + 1]))] for i in range(len(turns))]  # noqa: RUF005

    def _behaviour(self, features: Tensor) -> Tensor:
        standard = ((features - self._mean) / self._spread).clamp(-5, 5)
        rows = torch.cat([standard.nan_to_num(0), standard.isfinite().float()], -1).to(self.words.weight.device)
        window = (torch.arange(len(rows))[:, None] - torch.arange(self._variant.window)).to(rows.device)
        weights = self.attention(rows)[window.clamp(min=0)].masked_fill(window[..., None] < 0, -torch.inf).softmax(1)
        attended: Tensor = (weights * rows[window.clamp(min=0)]).sum(1)
        return attended

    def forward(self, conversations: Sequence[Exchanges]) -> Tensor:
        """Logits for all exchanges, the conversations end to end."""
        parts = []
        for side in range(2):
            spoken = [c.words[side] for c in conversations]
            ids = [row for c in spoken for row in self._windows([[self._ids[word] for word in turn] for turn in c])]
            parts.append(self.word_encoders[side](ids, self.words))
            if self._variant.characters:
                spelt = [[[1 + b for b in " ".join(turn).encode()[:_MOST_CHARACTERS]] for turn in c] for c in spoken]
                parts.append(
                    self.character_encoders[side]([r for c in spelt for r in self._windows(c)], self.characters)
                )
        if self._variant.behaviour:
            parts.append(torch.cat([self._behaviour(c.features) for c in conversations]))
        lengths = [len(c.features) for c in conversations]
        states = self.turns(pad_sequence(list(torch.cat(parts, -1).split(lengths)), batch_first=True))[0]
        logits: Tensor = self.out(torch.cat([row[:length] for row, length in zip(states, lengths, strict=True)]))
        return logits
