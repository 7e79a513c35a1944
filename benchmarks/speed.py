"""Time of `rank()` beside its peers in one run, text in and results out. Run it on an idle machine."""

import argparse
import sys
import time
from collections.abc import Mapping
from functools import partial

import numpy as np
import peers
from numpy.typing import NDArray
from workload import request

from dissat import DissatScorer
from dissat.cli.table import print_table
from dissat.engine.encoded import encoded
from dissat_training.statistics import Estimate, bootstrap

Times = NDArray[np.float64]
_WARM_UP = 2


def race(
    rankers: Mapping[str, peers.Ranker], candidates: int, tokens: int, rounds: int, running: bool = False
) -> Times:
    """Milliseconds as [round, ranker]. They take turns, so that all meet the same noise."""
    times = np.zeros((_WARM_UP + rounds, len(rankers)))
    for i, row in enumerate(times):
        turns, replies = request(candidates, tokens, i, running)
        for j, rank in enumerate(rankers.values()):
            if not running:
                encoded.clear()
            time.sleep(0.02)  # torch's threads spin for a while after a call.
            start = time.perf_counter()
            rank(turns, replies)
            row[j] = 1000 * (time.perf_counter() - start)
    return times[_WARM_UP:]


def over_rounds(times: Times, percentile: float, top: int, bottom: int | None = None) -> Estimate:
    def statistic(rows: Times) -> float:
        figures = np.percentile(rows, percentile, axis=0)
        return float(figures[top] / (1 if bottom is None else figures[bottom]))

    return bootstrap(list(times[:, None]), statistic)


def row(label: str, times: Times, percentile: float = 50) -> list[str]:
    figures = np.percentile(times, percentile, axis=0)
    fastest_peer = 1 + int(figures[1:].argmin())
    ours, ratio = over_rounds(times, percentile, 0), over_rounds(times, percentile, fastest_peer, 0)
    return [label, f"{ours:.1f}", *(f"{figure:.1f}" for figure in figures[1:]), f"{ratio:.1f}"]


def contenders(model: str | None, device: str, threads: int) -> dict[str, peers.Ranker]:
    return {
        "dissat": DissatScorer(model, "cuda" if device == "cuda" else "cpu", threads).rank,
        "int8 peer, fused": peers.onnx_int8(threads, fused=True),
        "int8 peer": peers.onnx_int8(threads, fused=False),
        "sentence-transformers": peers.sentence_transformers(threads),
    }


def growth(rank: peers.Ranker, rounds: int) -> Estimate:
    def first(count: int, turns: list[str], replies: list[str]) -> object:
        return rank(turns, replies[:count])

    return over_rounds(race({"200": partial(first, 200), "20": partial(first, 20)}, 200, 16, rounds), 50, 0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a bundle (default: the shipped one)")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="dissat's; the peers use the CPU")
    parser.add_argument("--rounds", type=int, default=60)
    args = parser.parse_args()
    rankers = contenders(args.model, args.device, threads=2)
    rows = []
    for candidates, tokens, share in ((20, 16, 1), (1, 16, 1), (5, 16, 1), (200, 16, 10), (20, 150, 4)):
        label = f"{candidates} of {tokens} tokens"
        print(label, file=sys.stderr)
        rows.append(row(label, race(rankers, candidates, tokens, max(3, args.rounds // share))))
    for candidates, tokens in ((20, 16), (1, 16), (4, 150)):
        label = f"{candidates} of {tokens} tokens, in a running conversation"
        print(label, file=sys.stderr)
        rows.append(row(label, race(rankers, candidates, tokens, args.rounds, running=True)))
    one_thread = race(contenders(args.model, args.device, threads=1), 20, 16, args.rounds)
    rows.append(row("20 of 16 tokens, one thread, 95th percentile", one_thread, 95))
    print_table(("candidates", *(f"{name}, ms" for name in rankers), "times the fastest peer"), rows)
    print(f"\n200 candidates take {growth(rankers['dissat'], args.rounds // 2):.1f} times as long as 20.")


if __name__ == "__main__":
    main()
