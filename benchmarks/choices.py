"""What reranking gains, and at how many samples, from the file of benchmarks/samples.py.

`prepare` writes blind comparisons as files of `dissat ab`, and prints quality against samples spent. `sheet` lists a
file's open pairs, in the order in which `dissat ab --out FILE` asks for them. `report` gives the results.
"""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from tqdm import tqdm

from dissat import DissatLabeller, DissatScorer, Reply, Responder
from dissat.cli.table import print_table, shown
from dissat.reading.messages import read_conversation
from dissat.responding.experiment import Experiment
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case
from dissat_training.statistics import Estimate, bootstrap

_RATED_CASES = 200

# From a conversation, its 20 samples and a seed.
Way = Callable[[Any, Sequence[str], int], Reply]


def replaying(texts: Sequence[str], models: dict[str, Any], **options: Any) -> Responder:
    left = iter(texts)
    return Responder(lambda messages, n: [next(left) for _ in range(n)], **models, **options)


def ways(models: dict[str, Any], accept: float) -> dict[str, Way]:
    """Replayed samples cannot heed advice."""

    def way(**options: Any) -> Way:
        return lambda conversation, samples, seed: replaying(samples, models, **options).respond(conversation)

    return {
        "one": way(samples=1),
        "accept, up to 4": way(samples=4, accept=accept),
        "accept, up to 20": way(samples=20, accept=accept),
        "best of 4": way(samples=4),
        "best of 20": way(samples=20),
    }


def mean(values: Sequence[float]) -> Estimate:
    return bootstrap(np.array(values, float)[:, None], np.mean)


def on_rated_replies(data: Path, by_name: dict[str, Way]) -> None:
    """The generator draws from replies that people wrote: a third good, a third random, a third deceptive."""
    cases = [case for case in load("dailydialog-plusplus", data) if isinstance(case, Case)][:_RATED_CASES]
    rows = []
    for name, way in by_name.items():
        good, spent = [], []
        for seed, case in enumerate(tqdm(cases, name, leave=False, disable=None)):
            drawn = random.Random(seed).choices(case.replies, k=20)
            reply = way(case.conversation, [one.text for one in drawn], seed)
            good.append(reply.text is not None and drawn[reply.candidates[0].index].quality == 1)
            spent.append(reply.samples)
        rows.append((name, f"{mean(spent):.1f}", f"{mean(good):.1%}"))
    print_table(("dailydialog-plusplus", "samples", "the reply is a good one"), rows)


def comparison(names: Sequence[str], rows: Sequence[dict[str, Any]]) -> Experiment:
    contexts = [read_conversation(row["messages"]) for row in rows]
    return Experiment.start(cast(Any, names), {"kinds": [row["kind"] for row in rows]}, contexts, 0)


def prepare(args: argparse.Namespace) -> None:
    rows = [json.loads(line) for line in args.samples.read_text().splitlines()]
    models: dict[str, Any] = {"scorer": DissatScorer(), "labeller": DissatLabeller()}
    experiment, path = comparison(["rerank", "random"], rows), args.out / "rerank-random.jsonl"
    experiment.create(path)
    for i, row in enumerate(tqdm(rows, "against random", leave=False, disable=None)):
        experiment.prepare(path, i, replaying(row["samples"], models))

    by_name = ways(models, args.accept)
    on_rated_replies(args.data, by_name)
    if args.generator:
        live = Responder(args.generator, samples=4, accept=args.accept, **models)
        by_name["accept with advice, up to 4"] = lambda conversation, _, seed: live.respond(conversation, seed=seed)
    replies = {
        name: [way(row["messages"], row["samples"], row["seed"]) for row in tqdm(rows, name, leave=False, disable=None)]
        for name, way in by_name.items()
    }
    table = []
    for name, found in replies.items():
        risks = [reply.candidates[0].p_dissatisfied or 1 for reply in found]
        table.append((name, f"{mean([reply.samples for reply in found]):.1f}", f"{mean(risks):.2f}"))
        if name != "one":
            experiment = comparison([name, "one"], rows)
            for trial, ours, first in zip(experiment.trials, found, replies["one"], strict=True):
                trial.show({name: ours.text, "one": first.text} if ours.text and first.text else None)
            experiment.create(args.out / f"{name.replace(',', '').replace(' ', '-')}-one.jsonl")
    print()
    print_table(("generated samples", "samples", "risk, by the scorer that chose"), table)


def sheet(args: argparse.Namespace) -> None:
    for number, trial in enumerate((trial for trial in Experiment.load(args.file).trials if not trial.verdict), 1):
        said = [f"  {message['role']}: {shown(message['content'], 300)}" for message in trial.conversation[-3:]]
        sides = [f"  {side}) {shown(text)}" for side, text in enumerate((trial.replies or {}).values(), 1)]
        print(f"#{number}", *said, *sides, sep="\n")


def report(args: argparse.Namespace) -> None:
    experiment, rows = Experiment.load(args.file), []
    kinds, (ours, other) = experiment.settings["kinds"], experiment.strategies
    for kind in ("all", *dict.fromkeys(kinds)):
        trials = [trial for trial, own in zip(experiment.trials, kinds, strict=True) if kind in ("all", own)]
        decided = replace(experiment, trials=[trial for trial in trials if trial.verdict in (ours, other)]).results()
        if decided["judged"]:
            won = "{share:.1%} ({low:.1%} to {high:.1%})".format(**decided["outcomes"][ours])
            judged = replace(experiment, trials=trials).results()["judged"]
            rows.append((kind, judged, decided["judged"], won, f"{decided['p_one_sided']:.2g}"))
    print_table(("contexts", "judged", "decided", f"{ours} over {other}", "p"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    step = steps.add_parser("prepare")
    step.add_argument("samples", type=Path)
    step.add_argument("--out", type=Path, required=True, metavar="FOLDER")
    step.add_argument("--data", type=Path, default=Path("corpora"))
    step.add_argument("--accept", type=float, default=0.35)
    step.add_argument("--generator", help="the samples' own, to try accept with advice too")
    step.set_defaults(run=prepare)
    for run in (sheet, report):
        step = steps.add_parser(run.__name__)
        step.add_argument("file", type=Path)
        step.set_defaults(run=run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
