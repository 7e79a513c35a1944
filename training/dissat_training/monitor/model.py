"""The shipped monitor: ConvSAT's turn-level LSTM, fed by the scorer's encoder and head, and by the labeller."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dissat.monitoring.details import ALL_FEATURES, Interface
from dissat.monitoring.setbacks import SETBACKS
from dissat_training.predictor.heads import TurnHead

WIDTH = 64
# The LSTM's two states, the turns' running mean, and their count.
MEMORY = (4, WIDTH)

_WORDING_WIDTH = 24
_FARTHEST = 5
_LEAST_SPREAD_OF_A_SHARE, _LEAST_SPREAD_OF_A_COUNT = 0.2, 0.35


class Monitor(nn.Module):
    """Its logits are for dissatisfaction now, for a low rating, and for the three breakdown classes."""

    def __init__(self, head: TurnHead, interface: Interface) -> None:
        super().__init__()
        self.head, self.interface = head.requires_grad_(False), interface
        self.signals = ["wording"] * 2 * head.hidden + ["fit"] * head.comparison_width
        # Where the labeller's values and the features lie among the inputs. A flag for each feature follows them.
        self.labels = slice(len(self.signals), len(self.signals) + len(interface.types) + 1)
        self.features = slice(self.labels.stop, self.labels.stop + len(interface.features))
        self.signals += [*interface.types, "complaint", *(ALL_FEATURES[name] for name in interface.features)]
        self.signals += [""] * len(interface.features)
        self.mean: Tensor
        self.gain: Tensor
        self.register_buffer("mean", torch.zeros(len(self.signals)))
        # 0 for an input that has never varied in training, so that it has no effect.
        self.register_buffer("gain", torch.zeros(len(self.signals)))
        self.wording = nn.Sequential(nn.Dropout(0.3), nn.Linear(2 * head.hidden, _WORDING_WIDTH), nn.Dropout(0.3))
        # One half for the user's turns and one for the bot's.
        self.turn = nn.Linear(_WORDING_WIDTH + len(self.signals) - 2 * head.hidden, 2 * WIDTH)
        self.dropout = nn.Dropout(0.2)
        self.lstm = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.out = nn.Linear(3 * WIDTH, 5)

    def describe(self, vectors: Tensor, contexts: Tensor, labels: Tensor, features: Tensor) -> Tensor:
        """Each turn's inputs, side by side. A turn that is not there is zeros in `contexts`."""
        present = (contexts.abs().amax(-1) > 0) | (torch.arange(contexts.shape[1]) == 0)
        own = torch.arange(vectors.shape[0])
        compared = torch.cat(self.head.compare(contexts, present.float(), vectors), -1)[own, own]
        wording = functional.normalize(vectors.reshape(-1, 2, self.head.hidden), dim=-1).flatten(1)
        return torch.cat([wording, compared, labels, features, features.isnan().float()], -1)

    def adopt(self, described: Tensor) -> None:
        """Standardise the inputs that vary here for the first time."""
        mean = described.nanmean(0)
        spread = (described - mean).square().nanmean(0).sqrt()
        new = (self.gain == 0) & (spread > 1e-4)
        # These are mostly 0. By their own spread, one failure would be as far out as five.
        least = torch.full_like(spread, 0.01)
        least[self.labels] = _LEAST_SPREAD_OF_A_SHARE
        least[self.features][[name in SETBACKS for name in self.interface.features]] = _LEAST_SPREAD_OF_A_COUNT
        self.mean[new], self.gain[new] = mean[new], 1 / spread.maximum(least)[new]

    def standard(self, described: Tensor) -> Tensor:
        """An absent feature adds nothing, and has a flag of its own."""
        known = torch.where(described.isnan(), self.mean, described)
        return ((known - self.mean) * self.gain).clamp(-_FARTHEST, _FARTHEST)

    def embed(self, standard: Tensor, is_user: Tensor) -> Tensor:
        words = 2 * self.head.hidden
        both = self.turn(torch.cat([self.wording(standard[:, :words]), self.dropout(standard[:, words:])], -1))
        return functional.gelu(torch.where(is_user[:, None] > 0, both[:, :WIDTH], both[:, WIDTH:]))

    def forward(self, described: Tensor, is_user: Tensor, lengths: list[int]) -> Tensor:
        """Logits for all turns of conversations that are laid end to end."""
        rows = self.embed(self.standard(described), is_user).split(lengths)
        turns = nn.utils.rnn.pad_sequence(list(rows), batch_first=True)
        count = torch.arange(1, turns.shape[1] + 1, device=turns.device)
        states = torch.cat([turns, self.lstm(turns)[0], turns.cumsum(1) / count[:, None]], -1)
        logits: Tensor = self.out(self.dropout(states[count <= count.new_tensor(lengths)[:, None]]))
        return logits

    @torch.no_grad()
    def mean_memory(self, described: Tensor, is_user: Tensor) -> Tensor:
        """The LSTM's two states and the running mean, each averaged over one conversation."""
        turns, state, states = self.embed(self.standard(described), is_user), None, []
        for count in range(1, len(turns) + 1):
            _, state = self.lstm(turns[count - 1 : count], state)
            states.append(torch.cat([*state, turns[:count].mean(0, keepdim=True)]))
        return torch.stack(states).mean(0)


def probabilities(logits: Tensor) -> Tensor:
    return torch.cat([logits[:, :2].sigmoid(), logits[:, 2:].softmax(-1)], -1)


class Step(nn.Module):
    """One turn, for export. Further rows repeat it with each signal at its mean, to tell what weighed most."""

    def __init__(self, monitor: Monitor, usual_memory: Tensor) -> None:
        super().__init__()
        self.monitor = monitor
        self.usual_memory: Tensor
        self.register_buffer("usual_memory", usual_memory)
        self.kept: Tensor
        columns = [*monitor.signals, "earlier_turns"]
        kept = [[signal != left_out for signal in columns] for left_out in (None, *monitor.interface.signals)]
        self.register_buffer("kept", torch.tensor(kept).float())

    def forward(
        self, is_user: Tensor, vector: Tensor, context: Tensor, label: Tensor, features: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        m = self.monitor
        standard = m.standard(m.describe(vector[None], context[None], label[None], features[None]))
        turn = m.embed(standard * self.kept[:, :-1], is_user)
        # At the first turn there are no earlier ones to leave out.
        count, remembers = memory[3:], self.kept[:, -1:]
        usual = self.usual_memory * count.clamp(max=1)
        hidden, cell, mean = memory[:3, None] * remembers + usual[:, None] * (1 - remembers)
        w = dict(m.lstm.named_parameters())
        gates = turn @ w["weight_ih_l0"].T + w["bias_ih_l0"] + hidden @ w["weight_hh_l0"].T + w["bias_hh_l0"]
        enter, keep, new, show = gates.split(WIDTH, -1)
        cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
        hidden, mean = show.sigmoid() * cell.tanh(), mean + (turn - mean) / (count + 1)
        found = probabilities(m.out(torch.cat([turn, hidden, mean], -1)))
        return found[0], found[0, 0] - found[1:, 0], torch.stack([hidden[0], cell[0], mean[0], count[0] + 1])
