"""A generator's weights as int8, for export and for the default generator's first use. For each projection,

    y = ((x - centre) * smoothing) @ (weight * scale) + bias

and the graph gives each token's (x - centre) * smoothing its own step.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Without VNNI, x86 adds two u8 x s8 products in 16 bits. The scorer's 63 levels rule out overflow, but cost a language
# model 4% in perplexity. With these bounds on one weight and on the sum of two neighbours, it takes two large inputs
# side by side, which is rare. With 127 for one weight, a single large input will do, and SmolLM2-360M misses its check.
WEIGHT_LEVELS, PAIR_LEVELS = 96, 160
_WORD_LEVELS = 127
_LEAST_SCALE = 1e-7
# Rows are rounded this many at a time, as copies of a whole vocabulary's would take gigabytes.
_ROWS = 2048


@dataclass(frozen=True)
class Projection:
    """Linear layers that read one input, with their outputs side by side, by the names of their parameters."""

    weights: tuple[str, ...]
    biases: tuple[str, ...] = ()
    # GPT-2 stores [inputs, outputs], and torch's own layers [outputs, inputs].
    transposed: bool = False
    # For the head: what all words share is large, and the softmax ignores it.
    centred: bool = False

    def matrix(self, read: Callable[[str], Floats]) -> Floats:
        """[outputs, inputs]"""
        matrix = np.concatenate([read(name).T if self.transposed else read(name) for name in self.weights])
        if self.centred:
            matrix -= matrix.mean(0, np.float64).astype(np.float32)
        return matrix


@dataclass(frozen=True)
class Sources:
    """Which of a model's parameters are rounded, and what the graph calls them."""

    words: str
    projections: Mapping[str, Projection]


def rounded(
    sources: Sources, read: Callable[[str], Floats], calibration: Mapping[str, Floats]
) -> Iterator[dict[str, NDArray[Any]]]:
    """The graph's tensors: those of the words, and then of each projection.

    Args:
        read: Gives a parameter by its name.
        calibration: Has each projection's `centre` and `smoothing`.
    """
    yield _words(read(sources.words))
    for name, projection in sources.projections.items():
        found = _projection(projection.matrix(read), calibration[f"{name}.centre"], calibration[f"{name}.smoothing"])
        if projection.biases:
            found["bias"] += np.concatenate([read(bias) for bias in projection.biases])
        yield {f"{name}.{part}": tensor for part, tensor in found.items()}


def _words(table: Floats) -> dict[str, NDArray[Any]]:
    levels, scale = np.empty(table.shape, np.int8), np.empty(len(table), np.float32)
    for rows in _blocks(table):
        scale[rows] = np.maximum(np.abs(table[rows]).max(1) / _WORD_LEVELS, _LEAST_SCALE)
        levels[rows] = np.rint(table[rows] / scale[rows, None])
    return {"words.weight": levels, "words.scale": scale}


def _projection(matrix: Floats, centre: Floats, smoothing: Floats) -> dict[str, NDArray[Any]]:
    levels = np.empty(matrix.shape[::-1], np.int8)
    scale, bias = np.empty((2, len(matrix)), np.float32)
    for rows in _blocks(matrix):
        # Not a BLAS product, whose last bits depend on the processor.
        bias[rows] = (matrix[rows] * centre).sum(1, np.float64)
        block = matrix[rows] / smoothing
        pairs = np.abs(block[:, :-1:2] + block[:, 1::2]).max(1) / PAIR_LEVELS
        scale[rows] = np.maximum(np.maximum(pairs, np.abs(block).max(1) / WEIGHT_LEVELS), _LEAST_SCALE)
        levels[:, rows] = np.rint(block / scale[rows, None]).astype(np.int8).T
    return {"weight": levels, "scale": scale, "bias": bias}


def _blocks(matrix: Floats) -> Iterator[slice]:
    return (slice(start, start + _ROWS) for start in range(0, len(matrix), _ROWS))
