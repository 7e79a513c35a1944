"""Checks that every kind of model answers on a GPU as it does on the CPU, and times both beside a cross-encoder.

Exits with 1 if a model disagrees. Times are of whole calls, from text to results, and each call has new text.
"""

import argparse
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from peers import MODEL
from workload import request, text

from dissat import DissatError, DissatLabeller, DissatScorer, Logs, SatisfactionMonitor
from dissat.cli.table import print_table
from dissat.engine import devices, runtime
from dissat.engine.bundle import Bundle, open_bundle
from dissat.responding.finding import find_generator
from dissat.responding.local import LocalGenerator
from dissat.responding.sampling import Sampling, sample
from dissat_training.statistics import bootstrap

_CHATS = Path(__file__).parents[1] / "examples" / "shop-v1.jsonl"
_TARGET_MS = 2
# In `p_dissatisfied`, where the CPU's 8 bits alone account for about 0.01; for the generator, in the share of
# probability that goes to other tokens.
_MOST_DIFFERENCE = {"scorer": 0.02, "labeller": 0.03, "monitor": 0.02, "generator": 0.02}
_RANK = "rank 20 candidates"

# Does one call's work, on the text of this seed.
Work = Callable[[int], object]


class Models:
    """One of each kind, on one device."""

    def __init__(self, device: devices.Device, generator: Bundle) -> None:
        self.scorer, self.labeller = DissatScorer(device=device), DissatLabeller(device=device)
        self.monitor = SatisfactionMonitor(device=device, labeller=self.labeller)
        self.generator = LocalGenerator(generator, runtime.open_session(generator, device, None))

    def answers(self, chats: list[list[str]]) -> dict[str, NDArray[Any]]:
        """A chat is a user's turn, a reply and the user's answer. Each reply is ranked after each first turn."""
        replies = [chat[1] for chat in chats]
        return {
            "scorer": np.array([self.scorer.score(chat[:1], replies) for chat in chats]),
            "labeller": np.array([self.labeller.label(chat[2], chat[:2]).p_dissatisfied for chat in chats]),
            "monitor": np.array([self.monitor.assess(chat).p_dissatisfied for chat in chats]),
        }

    def work(self) -> dict[str, Work]:
        state = self.monitor.start()

        def said(seed: int) -> str:
            return text(16, random.Random(seed))

        def generate(seed: int) -> object:
            prompt = self.generator.prompter.encode(text(100, random.Random(seed)), 100)
            return sample(self.generator.decoder(), prompt, (), Sampling(20, seed=seed), 16)

        return {
            _RANK: lambda seed: self.scorer.rank(*request(20, 16, seed)),
            "label a turn": lambda seed: self.labeller.label(said(seed)),
            "monitor an exchange": lambda seed: state.update(said(1000 + seed), said(2000 + seed)),
            "generate 20 samples of 16 tokens": generate,
        }


def next_tokens(generator: LocalGenerator, chat: list[str]) -> NDArray[np.float32]:
    """The probabilities at each step of samples that fork, change places and end."""
    prompt, reply = (generator.prompter.encode(said, 16) for said in chat[:2])
    decoder = generator.decoder()
    steps = [decoder.step([prompt])]
    decoder.share()
    for place, rows in enumerate(([0, 0, 0], [2, 0, 1], [0, 1, 2], [2, 0])):
        decoder.keep(rows)
        steps.append(decoder.step([[reply[(place + row) % len(reply)]] for row in range(len(rows))]))
    return np.concatenate(steps)[:, 0]


def cross_encoder(device: str) -> Work:
    """As people deploy it: in one batch, and on a GPU in fp16."""
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(MODEL, device=device)
    if device == "cuda":
        model.model.half()

    def rank(seed: int) -> object:
        turns, replies = request(20, 16, seed)
        return model.rank(" ".join(turns), replies, batch_size=len(replies), show_progress_bar=False)

    return rank


def timed(contenders: list[Work], rounds: int) -> NDArray[np.float64]:
    """Milliseconds, as [rounds, 1, contenders]. They take turns, after some rounds that warm them up."""
    times = np.zeros((rounds + 1 + rounds // 10, 1, len(contenders)))
    for seed, [row] in enumerate(times):
        for i, work in enumerate(contenders):
            start = time.perf_counter()
            work(seed)
            row[i] = 1000 * (time.perf_counter() - start)
    return times[-rounds:]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", help="a bundle or a hub id (default: the responder's, which is fetched once)")
    parser.add_argument("--rounds", type=int, default=200, help="calls to time; the generator gets one in 40")
    parser.add_argument("--chats", type=int, default=40, help="to compare the devices on")
    parser.add_argument("--no-peer", action="store_true", help="leave out the cross-encoder, which needs torch")
    parser.add_argument("--rehearse", action="store_true", help="without a GPU: run CUDA's graphs on the CPU")
    args = parser.parse_args()
    if args.rehearse:
        devices.PROVIDERS["cuda"] = devices.PROVIDERS["cpu"]
    device = "CUDA's graphs on the CPU" if args.rehearse else "GPU"
    try:
        DissatScorer(device="cuda")  # Says what is missing before anything is fetched.
        bundle = open_bundle(find_generator(args.generator), "generator")
        gpu, cpu = Models("cuda", bundle), Models("cpu", bundle)
    except DissatError as error:
        parser.exit(2, f"{error}\n")

    chats = [[turn.text for turn in chat.turns[:3]] for chat in Logs(_CHATS) if len(chat.turns) >= 3][: args.chats]
    expected = cpu.answers(chats)
    found = {kind: np.abs(answers - expected[kind]).mean() for kind, answers in gpu.answers(chats).items()}
    # Rounding to 8 bits would hide a cache that is mixed up, so here the CPU runs the GPU's own graph.
    ours, theirs = (
        next_tokens(generator, chats[0])
        for generator in (gpu.generator, LocalGenerator(bundle, runtime.Session(bundle, "cuda", "cpu")))
    )
    found["generator"] = np.abs(ours - theirs).sum(1).mean() / 2
    agrees = {kind: found[kind] <= most for kind, most in _MOST_DIFFERENCE.items()}
    verdicts = [(k, f"{found[k]:.4f}", most, "ok" if agrees[k] else "MISS") for k, most in _MOST_DIFFERENCE.items()]
    print_table(("model", "mean difference from the CPU", "at most", "result"), verdicts)

    contenders = {
        name: [work, other] for (name, work), other in zip(gpu.work().items(), cpu.work().values(), strict=True)
    }
    if not args.no_peer:
        contenders[f"{_RANK}, cross-encoder"] = [
            cross_encoder("cpu" if args.rehearse else "cuda"),
            cross_encoder("cpu"),
        ]
    rows = []
    for name, pair in sorted(contenders.items()):
        times = timed(pair, max(2, args.rounds // 40 if name.startswith("generate") else args.rounds))
        rows.append((name, *(f"{bootstrap(times[..., i], np.median):.2f}" for i in range(2))))
    print()
    print_table(("median ms (95% interval)", device, "CPU"), rows)
    print(f"\nOn a GPU, the target is to {_RANK} in {_TARGET_MS} ms.")
    return 0 if all(agrees.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
