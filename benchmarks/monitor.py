"""`update()` beside `rank()` plus one label, late in a conversation beside early, and `assess_many()` beside it."""

import random
import time

import numpy as np
from numpy.typing import NDArray
from speed import over_rounds
from workload import text

from dissat import DissatLabeller, DissatScorer, SatisfactionMonitor
from dissat.cli.table import print_table
from dissat.conversation import Conversation, alternating


def main() -> None:
    scorer, labeller = DissatScorer(None, "cpu", 2), DissatLabeller(None, "cpu", 2)
    monitor, rng = SatisfactionMonitor(None, "cpu", 2), random.Random(0)
    early, late, times = monitor.start(), monitor.start(), np.zeros((200, 3))
    for state, turns in ((early, 4), (late, 499)):
        for _ in range(turns):
            state.update(text(20, rng), text(16, rng))
    saved = early.to_json(), late.to_json()
    for row in times:
        context, reply = [text(20, rng) for _ in range(5)], text(16, rng)
        for j, state in enumerate(map(monitor.resume, saved)):
            # New text for each, as it would find the turns that the one before it encoded.
            exchange = text(20, rng), text(16, rng)
            start = time.perf_counter()
            state.update(*exchange)
            row[j] = time.perf_counter() - start
        start = time.perf_counter()
        scorer.rank(context, [reply])
        labeller.label(context[-1])
        row[2] = time.perf_counter() - start
    names = ("update(user, bot), 5th exchange", "update(user, bot), 500th exchange", "rank() of one, and label()")
    rows = [
        (n, f"{over_rounds(1000 * times, 50, j):.1f}", f"{over_rounds(times, 50, j, 2):.2f}")
        for j, n in enumerate(names)
    ]
    print_table(("call", "ms", "share of the last"), rows)
    print(f"\nassess_many() is {over_rounds(_on_a_log(monitor, rng), 50, 0, 1):.2f} times as fast as update()")


def _on_a_log(monitor: SatisfactionMonitor, rng: random.Random) -> NDArray[np.float64]:
    """Seconds for 100 new conversations of ten turns, a turn at a time and in batches, in each of ten rounds."""
    times = np.zeros((10, 2))
    for row in times:
        first, second = ([[text(rng.randint(4, 40), rng) for _ in range(10)] for _ in range(100)] for _ in range(2))
        start = time.perf_counter()
        for turns in first:
            state = monitor.start()
            for said, reply in zip(turns[::2], turns[1::2], strict=True):
                state.update(said, reply)
        row[0], start = time.perf_counter() - start, time.perf_counter()
        monitor.assess_many(Conversation(alternating(turns, "bot")) for turns in second)
        row[1] = time.perf_counter() - start
    return times


if __name__ == "__main__":
    main()
