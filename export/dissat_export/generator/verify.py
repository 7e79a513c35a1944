"""Compares a generator's graphs with torch, on the tokens of replies."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from dissat.conversation import Conversation
from dissat.engine.bundle import Bundle
from dissat.engine.runtime import Session
from dissat.responding.local import LocalGenerator
from dissat.responding.prompt import Prompter
from dissat_export.checks import Check
from dissat_training.corpora.records import Case

_PERPLEXITY_RATIO = 1.05
_DIVERGENCE = 0.1
_REPLY_TOKENS = 48
# The CUDA graph is slow on a CPU. It has the same weights, so fewer cases show that it is wired alike.
_CUDA_CASES = 8
_LEAST = 1e-30


class Example(NamedTuple):
    prompt: list[int]
    reply: list[int]


def examples(cases: Sequence[Case], prompter: Prompter) -> list[Example]:
    limit = min(_REPLY_TOKENS, prompter.template.reply_tokens - 1)
    return [
        Example(
            prompter.prompt(Conversation(case.context)), [*prompter.encode(best, limit), prompter.template.stops[0]]
        )
        for case in cases
        for best in [max(case.replies, key=lambda reply: reply.quality).text]
    ]


@torch.no_grad()
def by_torch(model: Any, example: Example) -> NDArray[np.float32]:
    """The probabilities before each of the reply's tokens."""
    states = model.base_model(torch.tensor([example.prompt + example.reply[:-1]]), use_cache=False)[0]
    return np.asarray(model.lm_head(states[0, -len(example.reply) :]).softmax(-1))


def by_graph(generator: LocalGenerator, example: Example) -> NDArray[np.float32]:
    """The same, through the shared cache and then a sample's own."""
    decoder = generator.decoder()
    found = [decoder.step([example.prompt])]
    decoder.share()
    found += [decoder.step([part], wanted=len(part)) for part in (example.reply[:-1][:3], example.reply[3:-1]) if part]
    return np.asarray(np.concatenate(found, 1)[0])


def checks(bundle: Bundle, model: Any, held_out: Sequence[Example]) -> Iterator[Check]:
    generators = {graph: LocalGenerator(bundle, Session(bundle, graph, "cpu")) for graph in ("cpu", "cuda")}
    divergences: dict[str, list[float]] = {graph: [] for graph in generators}
    losses: list[float] = []
    for number, example in enumerate(tqdm(held_out, "comparing with torch", leave=False, mininterval=2)):
        expected = np.maximum(by_torch(model, example), _LEAST)
        for graph in generators if number < _CUDA_CASES else ["cpu"]:
            ratios = np.log(expected) - np.log(np.maximum(by_graph(generators[graph], example), _LEAST))
            divergences[graph] += (expected * ratios).sum(1).tolist()
            if graph == "cpu":
                losses += ratios[np.arange(len(ratios)), example.reply].tolist()
    yield Check("cpu: perplexity, as a multiple of torch's", float(np.exp(np.mean(losses))), _PERPLEXITY_RATIO)
    for graph, values in divergences.items():
        yield Check(f"{graph}: mean KL divergence from torch", float(np.mean(values)), _DIVERGENCE, is_drift=True)
