"""Conversations as the monitor's inputs."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dissat.monitoring.events import Event
from dissat.monitoring.features import Tally
from dissat.monitoring.inputs import TurnReader, windows
from dissat_training.monitor.model import Monitor

_TURNS_AT_ONCE = 16


class Described(NamedTuple):
    # A row for each turn.
    inputs: Tensor
    readable: list[bool]


@torch.no_grad()
def describe(conversations: Sequence[Sequence[Event]], model: Monitor, reader: TurnReader) -> Iterator[Described]:
    """Through the SDK's int8 graphs, so that training sees what the monitor will."""
    model.eval()
    depth, read = reader.encoder.depth, reader.read(window for events in conversations for window in windows(events))
    for events in tqdm(conversations, "reading", mininterval=5, leave=False):
        turns = list(islice(read, len(events)))
        _, *tallies = accumulate(events, Tally.after, initial=Tally())
        vectors, labels, features = (
            torch.from_numpy(np.array(rows))
            for rows in (
                [turn.vector for turn in turns],
                [turn.label for turn in turns],
                list(map(reader.features, windows(events), tallies)),
            )
        )
        padded = torch.cat([vectors.new_zeros(depth, vectors.shape[1]), vectors])
        contexts = torch.arange(len(events))[:, None] + torch.arange(depth).flip(0)
        parts = torch.arange(len(events)).split(_TURNS_AT_ONCE)
        inputs = torch.cat([model.describe(vectors[p], padded[contexts[p]], labels[p], features[p]) for p in parts])
        yield Described(inputs, [turn.readable for turn in turns])
