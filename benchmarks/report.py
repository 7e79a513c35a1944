"""How the report orders the bots of `ji2022`, and its size and time on 100,000 turns."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from dissat import DissatLabeller, DissatScorer, SatisfactionMonitor
from dissat.conversation import merged
from dissat.logs.details import Details
from dissat.logs.entries import LoggedConversation
from dissat.reporting.breakdowns import by_topic, group
from dissat.reporting.findings import findings
from dissat.reporting.page import page
from dissat.reporting.study import study
from dissat_training.corpora.catalogue import load_dialogues
from dissat_training.corpora.records import Dialogue, fingerprint, is_held_out
from dissat_training.predictor.recipe import DEFAULT_RECIPE
from dissat_training.statistics import bootstrap, spearman


def as_logs(given: Iterable[Dialogue]) -> Iterator[LoggedConversation]:
    for n, dialogue in enumerate(given):
        turns, overall = tuple(merged(dialogue.turns)), Details(1.77e9 + 900 * n, dialogue.bot)
        yield LoggedConversation(turns, None, str(n), "logs", (n,) * len(turns), (Details(),) * len(turns), overall)


def ordering(data: Path, labeller: DissatLabeller, scorer: DissatScorer) -> None:
    """Against people's mean rating of each bot."""
    rated, ratings = load_dialogues("ji2022", data), defaultdict(list)
    for dialogue in rated:
        ratings[dialogue.bot].append(dialogue.rating or 0)
    learned = json.loads((DEFAULT_RECIPE.parent / "turn_types.json").read_bytes())
    # Those of raters who failed quality control were never trained on.
    parts = {
        "held out": [d for d in rated if is_held_out(d, 0.1)],
        "failed raters": load_dialogues("ji2022:fail", data)[::4],
    }
    for name, given in parts.items():
        # Any conversation has a "hello" or a "yes" that the labeller has seen elsewhere.
        unseen = [
            d for d in given if not any(t.text.count(" ") > 3 and fingerprint([t.text]) in learned for t in d.turns)
        ]
        studied = study(as_logs(unseen), labeller, scorer)
        order = [found.name for found in by_topic(studied)]
        people = [-fmean(ratings[bot]) for bot in order]
        rows = [np.flatnonzero(studied.conversation == n).tolist() for n in range(len(unseen))]
        bad = [group(studied, "", own).bad_replies.rate or 0 for own in rows]
        table = np.array([[(order.index(str(d.bot)), share)] for d, share in zip(unseen, bad, strict=True)])
        interval = bootstrap(table, partial(_correlation, people))
        exact = spearman(-np.arange(len(order)), people)
        label = f"{name}, {len(unseen)} conversations, {len(order)} bots"
        print(f"{label}: {exact:.3f} ({interval.low:.2f} to {interval.high:.2f})")


def _correlation(people: list[float], rows: NDArray[np.float64]) -> float:
    bots = rows[:, 0].astype(int)
    sums, counts = (np.bincount(bots, weights, len(people)) for weights in (rows[:, 1], None))
    return spearman(sums / np.maximum(counts, 1), people)


def size(data: Path, turns: int, labeller: DissatLabeller, scorer: DissatScorer, out: Path) -> None:
    given = [d for name in ("ji2022", "dstc9") for d in load_dialogues(name, data)]
    given = given[: 1 + int(np.searchsorted(np.cumsum([len(d.turns) for d in given]), turns))]
    monitor, times = SatisfactionMonitor(labeller=labeller), [time.perf_counter()]
    studied = study(as_logs(given), labeller, scorer)
    times.append(time.perf_counter())
    found = findings(studied, monitor)
    times.append(time.perf_counter())
    out.write_text(page((studied, found), None, str), encoding="utf-8")
    models, figures, drawing = np.diff([*times, time.perf_counter()])
    print(f"{len(studied.turn):,} turns give {out.stat().st_size / 1e6:.1f} MB; labeller and scorer {models:.0f} s,")
    print(f"statistics and the monitor {figures:.0f} s, the page {drawing:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("ordering", "size"))
    parser.add_argument("--data", type=Path, default=Path("corpora"))
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--out", type=Path, default=Path("report.html"))
    args = parser.parse_args()
    if args.measure == "ordering":
        ordering(args.data, DissatLabeller(), DissatScorer())
    else:
        size(args.data, args.turns, DissatLabeller(), DissatScorer(), args.out)


if __name__ == "__main__":
    main()
