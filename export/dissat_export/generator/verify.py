"""Compares a generator's graphs with torch, on the tokens of replies."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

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


class Continuation(NamedTuple):
    prompt: list[int]
    reply: list[int]


def continuations(cases: Sequence[Case], prompter: Prompter) -> list[Continuation]:
    limit = min(_REPLY_TOKENS, prompter.template.reply_tokens - 1)
    return [
        Continuation(prompter.prompt(case.conversation), [*prompter.encode(best, limit), prompter.template.stops[0]])
        for case in cases
        for best in [max(case.replies, key=lambda reply: reply.quality).text]
    ]


@torch.no_grad()
def by_torch(model: Any, one: Continuation) -> NDArray[np.float32]:
    """The probabilities before each of the reply's tokens."""
    token_ids = torch.tensor([one.prompt + one.reply[:-1]])
    return np.asarray(model(token_ids, use_cache=False, logits_to_keep=len(one.reply)).logits[0].softmax(-1))


def by_graph(generator: LocalGenerator, one: Continuation) -> NDArray[np.float32]:
    """The same, through the shared cache and then a sample's own."""
    decoder = generator.decoder()
    found = [decoder.step([one.prompt])]
    decoder.share()
    found += [decoder.step([part], wanted=len(part)) for part in (one.reply[:-1][:3], one.reply[3:-1]) if part]
    return np.asarray(np.concatenate(found, 1)[0])


def checks(bundle: Bundle, model: Any, held_out: Sequence[Continuation]) -> Iterator[Check]:
    generators = {graph: LocalGenerator(bundle, Session(bundle, graph, "cpu")) for graph in ("cpu", "cuda")}
    divergences: dict[str, list[float]] = {graph: [] for graph in generators}
    losses: list[float] = []
    for number, one in enumerate(tqdm(held_out, "comparing with torch", leave=False, mininterval=2)):
        expected = np.maximum(by_torch(model, one), _LEAST)
        for graph in generators if number < _CUDA_CASES else ["cpu"]:
            ratios = np.log(expected) - np.log(np.maximum(by_graph(generators[graph], one), _LEAST))
            divergences[graph] += (expected * ratios).sum(1).tolist()
            if graph == "cpu":
                losses += ratios[np.arange(len(ratios)), one.reply].tolist()
    yield Check("cpu: perplexity, as a multiple of torch's", float(np.exp(np.mean(losses))), _PERPLEXITY_RATIO)
    for graph, values in divergences.items():
        yield Check(f"{graph}: mean KL divergence from torch", float(np.mean(values)), _DIVERGENCE, is_drift=True)
