"""Time of `rank()` on a GPU, text in and results out. Exits with 1 if the median is over the target."""

import sys
import time

import numpy as np
from workload import request

from dissat import DissatScorer
from dissat_training.statistics import bootstrap

_TARGET_MS = 3
_WARM_UP, _ROUNDS = 20, 200


def main() -> int:
    scorers = [DissatScorer(device="cuda"), DissatScorer(device="cpu")]
    times = np.zeros((_WARM_UP + _ROUNDS, 1, 2))
    for seed, [row] in enumerate(times):
        work = request(20, 16, seed)
        for i, scorer in enumerate(scorers):
            start = time.perf_counter()
            scorer.rank(*work)
            row[i] = 1000 * (time.perf_counter() - start)
    median = bootstrap(times[_WARM_UP:], lambda rows: float(np.median(rows[:, 0])))
    ratio = bootstrap(times[_WARM_UP:], lambda rows: float(np.median(rows[:, 1] / rows[:, 0])))
    print(f"20 candidates: {median:.2f} ms, for a target of {_TARGET_MS}; {ratio:.1f} times as fast as the CPU")
    return int(median.value > _TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
