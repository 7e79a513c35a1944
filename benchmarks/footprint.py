"""Start-up time, peak memory, and how far a reply's risk depends on its neighbours. Needs only dissat, on Linux."""

import argparse
import compileall
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from workload import request, text

import dissat
from dissat import DissatScorer
from dissat.cli.table import print_table
from dissat_training.statistics import Estimate, bootstrap

# getrusage would count the parent's memory from before the exec.
_CHILD = """
import json, sys
from dissat import DissatScorer
model, turns, replies = json.load(sys.stdin)
DissatScorer(model, "cpu", 2).rank(turns, replies)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), flush=True)
"""


def new_process(model: str | None, candidates: int, tokens: int) -> tuple[float, float]:
    """Seconds from starting a process to its exit after one result, and its peak memory in MB."""
    work = json.dumps([model, *request(candidates, tokens, seed=0)])
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", _CHILD], input=work, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(done.stdout) * 1024 / 1e6


def start_against_imports(model: str | None) -> Estimate:
    """A new process's time to its first result, over that of one that only imports ONNX Runtime and tokenizers."""
    rounds = []
    for _ in range(15):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import onnxruntime, tokenizers"], check=True)
        rounds.append(np.array([[time.perf_counter() - start, new_process(model, 20, 16)[0]]]))
    return bootstrap(rounds, lambda rows: float(np.median(rows[:, 1]) / np.median(rows[:, 0])))


def crowding(scorer: DissatScorer) -> Estimate:
    differences = []
    for seed in range(100):
        rng = random.Random(seed)
        turns, replies = request(0, 0, seed)[0], [text(rng.randint(2, 40), rng) for _ in range(20)]
        alone, among = scorer.score(turns, replies[:1])[:1], scorer.score(turns, replies)[:1]
        differences.append(np.abs(np.array(alone) - np.array(among)))
    return bootstrap(differences, np.mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a bundle (default: the shipped one)")
    model = parser.parse_args().model
    # As pip does. With PYTHONDONTWRITEBYTECODE set, each process would otherwise compile a checkout anew.
    compileall.compile_dir(Path(dissat.__file__).parent, quiet=1)
    seconds, memory = np.array([new_process(model, 20, 16) for _ in range(15)]).T[..., None]
    rows = [
        ("new process to first result, s", f"{bootstrap(list(seconds), np.median):.2f}"),
        ("the same, over importing ONNX Runtime and tokenizers alone", f"{start_against_imports(model):.2f}"),
        ("peak memory, 20 candidates, MB", f"{bootstrap(list(memory), np.median):.0f}"),
        ("peak memory, 2,000 candidates, MB", f"{new_process(model, 2000, 16)[1]:.0f}"),
        ("peak memory, 200 candidates of 150 tokens, MB", f"{new_process(model, 200, 150)[1]:.0f}"),
        ("one candidate alone against among 19 others", f"{crowding(DissatScorer(model, 'cpu', 2)):.1e}"),
    ]
    print_table(("measure", "figure"), rows)


if __name__ == "__main__":
    main()
