"""Memory of the three models over many mixed calls, and CPU time while idle. Needs only dissat, on Linux."""

import argparse
import random
import time
from pathlib import Path

from workload import text

from dissat import DissatLabeller, DissatScorer, Responder, SatisfactionMonitor
from dissat.cli.table import print_table


def megabytes(field: str = "VmRSS") -> str:
    lines = Path("/proc/self/status").read_text().splitlines()
    return f"{next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--generator", help="also make one huge call to a responder with this generator")
    args, rng = parser.parse_args(), random.Random(0)
    scorer, labeller = DissatScorer(None, "cpu", args.threads), DissatLabeller(None, "cpu", args.threads)
    monitor = SatisfactionMonitor(None, "cpu", args.threads, labeller=labeller)
    state, rows = monitor.start(), [("loaded", megabytes())]

    def texts(most: int) -> list[str]:
        """Mostly a few short ones, now and then many or long."""
        count = min(most, int(rng.paretovariate(2)))
        return [text(min(300, int(2 * rng.paretovariate(1.5))), rng) for _ in range(count)]

    for call in range(1, args.calls + 1):
        if call % 3 == 0:
            scorer.rank(texts(30), texts(200))
        elif call % 3 == 1:
            labeller.label_many(texts(200))
        else:
            state = monitor.start() if rng.random() < 0.01 else state
            state.update(None, *texts(1)) if call % 2 else state.update(*texts(1))
        if call % max(1, args.calls // 5) == 0:
            rows.append((f"after {call:,} calls", megabytes()))
    scorer.rank(text(100_000, rng), [text(5, rng) for _ in range(9_900)] + [text(500, rng) for _ in range(100)])
    labeller.label_many(text(4, rng) for _ in range(10_000))
    rows += [("after 10,000 candidates and 10,000 labels in one call each", megabytes()), ("peak", megabytes("VmHWM"))]
    start = time.process_time()
    time.sleep(3)
    rows.append(("CPU time in 3 idle seconds", f"{1000 * (time.process_time() - start):.1f} ms"))
    if args.generator:
        responder = Responder(args.generator, samples=256, max_tokens=16, scorer=scorer, labeller=labeller)
        rows.append(("with a responder", megabytes()))
        responder.respond(text(400, rng))
        rows += [("after 256 samples", megabytes()), ("peak", megabytes("VmHWM"))]
    print_table(("moment", "figure"), rows)


if __name__ == "__main__":
    main()
