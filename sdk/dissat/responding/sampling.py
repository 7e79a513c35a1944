"""Nucleus sampling of many replies at once."""

import time
from collections.abc import Container, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import cast

import numpy as np
from numpy.typing import NDArray

from dissat.errors import InputError
from dissat.limits import MAX_SAMPLES
from dissat.responding.decoder import Decoder

# A deadline is checked, and memory is bounded, by reading the prompt in parts of this size.
_PROMPT_PART = 128
# Temperature 0 takes the likeliest token.
_COLDEST = 1e-4


@dataclass(frozen=True)
class Sampling:
    samples: int = 20
    temperature: float = 0.7
    top_p: float = 0.9
    # None leaves it to the generator.
    max_tokens: int | None = None
    seed: int | None = None
    # On the clock of time.monotonic().
    until: float = float("inf")

    def __post_init__(self) -> None:
        ranges = {
            "samples": (Integral, 1, MAX_SAMPLES),
            "temperature": (Real, 0, 10),
            "top_p": (Real, 0, 1),
            "max_tokens": (Integral, 1, 1 << 20),
            "seed": (Integral, 0, 1 << 64),
        }
        for name, (kind, low, high) in ranges.items():
            value = getattr(self, name)
            if value is None and name in ("max_tokens", "seed"):
                continue
            if not (isinstance(value, kind) and low <= cast(float, value) <= high):
                number = "a whole number" if kind is Integral else "a number"
                raise InputError(f"{name} is {number} from {low} to {high:,}, not {value!r}")


def draw(probabilities: NDArray[np.float32], top_p: float, chances: NDArray[np.float64]) -> list[int]:
    """A token for each chance from 0 to 1, out of the fewest likeliest tokens that hold `top_p` between them.

    Sorting the vocabulary would take longer than the model. Tokens under the last floor hold less than
    1 - `top_p` in all, so they are never in the nucleus; and mostly the first floor is low enough.
    """
    for floor in (1e-3, (1 - top_p) / len(probabilities)):
        tokens = np.flatnonzero(probabilities > floor)
        if probabilities[tokens].sum() >= top_p:
            break
    tokens = tokens[np.argsort(-probabilities[tokens], kind="stable")]
    mass = probabilities[tokens].cumsum(dtype=np.float64)
    mass = mass[: mass.searchsorted(top_p) + 1]
    drawn: list[int] = tokens[mass.searchsorted(chances * mass[-1])].tolist()
    return drawn


def sample(
    decoder: Decoder, prompt: Sequence[int], stops: Container[int], how: Sampling, max_tokens: int
) -> list[tuple[list[int], bool]]:
    """Each sample's tokens, and whether it ended by itself.

    Samples share a row for as long as they agree, and leave the batch when they end.
    """
    rng, temperature = np.random.default_rng(how.seed), max(how.temperature, _COLDEST)
    tokens: list[list[int]] = [[] for _ in range(how.samples)]
    ended = [False] * how.samples
    for start in range(0, len(prompt), _PROMPT_PART):
        if time.monotonic() >= how.until:
            return list(zip(tokens, ended, strict=True))
        probabilities = decoder.step([prompt[start : start + _PROMPT_PART]], temperature)
    decoder.share()
    rows = [list(range(how.samples))]
    for length in range(1, max_tokens + 1):
        chances = rng.random(how.samples)
        going_on: dict[tuple[int, int], list[int]] = {}
        for row, members in enumerate(rows):
            for member, token in zip(members, draw(probabilities[row, 0], how.top_p, chances[members]), strict=True):
                ended[member] = token in stops
                if not ended[member]:
                    tokens[member].append(token)
                    going_on.setdefault((row, token), []).append(member)
        if not going_on or length == max_tokens or time.monotonic() >= how.until:
            break
        decoder.keep([row for row, _ in going_on])
        probabilities, rows = decoder.step([[token] for _, token in going_on], temperature), list(going_on.values())
    return list(zip(tokens, ended, strict=True))
