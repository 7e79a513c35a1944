"""A scorer trained on a corpus as a team's logs, beside the shipped one on a held-out tenth."""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dissat import DissatLabeller, DissatScorer, Logs
from dissat.cli.table import print_table
from dissat.conversation import Turn
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.records import Case, Dialogue, Judge, RatedReply, is_held_out
from dissat_training.evaluation.judges import as_judge
from dissat_training.from_logs.comparison import OldAndNew, correlation, mean, side_by_side
from dissat_training.from_logs.silver import Judged, judge, split
from dissat_training.predictor.recipe import DEFAULT_RECIPE, read_recipe
from dissat_training.statistics import pair_outcomes


def shuffled(corpus: str, data: Path) -> list[Dialogue]:
    dialogues = [record for record in load(corpus, data) if isinstance(record, Dialogue)]
    random.Random(0).shuffle(dialogues)
    return dialogues


def as_log(dialogue: Dialogue, number: int, rated: bool = False) -> dict[str, object]:
    messages = [{"role": turn.role, "content": turn.text} for turn in dialogue.turns]
    log: dict[str, object] = {"id": str(number), "messages": messages}
    if rated and dialogue.rating is not None:
        log["rating"] = 1 + 4 * dialogue.rating
    return log


def with_ratings(
    name: str, dialogues: Sequence[Dialogue], cases: Sequence[Sequence[Case]], judges: Sequence[Judge]
) -> OldAndNew:
    """`cases` has each dialogue's replies, whose mean risk is set against its rating."""
    means = [[np.mean(scorer(replies)) for replies in cases] for scorer in judges]
    return correlation(name, range(len(cases)), -np.array([dialogue.rating for dialogue in dialogues]), *means)


def on_held_out(test: Sequence[tuple[Judged, Dialogue]], judges: Sequence[Judge]) -> Iterator[OldAndNew]:
    places = [(number, found, dialogue, i) for number, (found, dialogue) in enumerate(test) for i in found.risks]
    groups, silver = np.array([(number, found.risks[i]) for number, found, _, i in places]).T
    cases, rng = [found.case(i) for _, found, _, i in places], random.Random(0)
    texts = [case.replies[0].text for case in cases]
    pairs = [replace(case, replies=(*case.replies, RatedReply(rng.choice(texts), -1))) for case in cases]
    real, foreign = np.array([scorer(pairs) for scorer in judges]).transpose(2, 0, 1)
    yield correlation("Spearman with silver labels", groups, silver, *real)
    yield mean("squared error", groups, *(real - silver) ** 2)
    wins = (1 + np.sign(foreign - real)[:, silver < 0.5]) / 2
    yield mean("accepted reply over one from elsewhere", groups[silver < 0.5], *wins)
    if all("satisfaction" in dialogue.marks.get(i + 1, {}) for _, _, dialogue, i in places):
        ratings = [-dialogue.marks[i + 1]["satisfaction"] for _, _, dialogue, i in places]
        yield correlation("Spearman with turns' ratings", groups, ratings, *real)
    replies = [[found.case(i) for i in found.risks] for found, _ in test]
    yield with_ratings("Spearman with conversations' ratings", [dialogue for _, dialogue in test], replies, judges)


def elsewhere(corpus: str, data: Path, judges: Sequence[Judge]) -> Iterator[OldAndNew]:
    if corpus == "ji2022:fail":
        # Settings were chosen on the first 500.
        careful, share = shuffled("ji2022:pass", data)[500:], read_recipe(DEFAULT_RECIPE).held_out
        unseen = [dialogue for dialogue in careful if is_held_out(dialogue, share)]
        for name, part in (("ji2022:pass", careful[:300]), ("its part that the shipped scorer never saw", unseen)):
            replies = [[Judged(d.turns).case(i) for i in range(1, len(d.turns), 2)] for d in part]
            yield with_ratings(f"Spearman with the ratings of {name}", part, replies, judges)
    cases = [case for case in load("grade", data) if isinstance(case, Case) and len(case.replies) > 1]
    qualities = [[reply.quality for reply in case.replies] for case in cases]
    old, new = (list(map(pair_outcomes, qualities, scorer(cases))) for scorer in judges)
    groups = [number for number, outcomes in enumerate(old) for _ in outcomes]
    yield mean("grade, pair accuracy", groups, np.concatenate(old), np.concatenate(new))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", choices=("uss", "ji2022:fail"))
    parser.add_argument("--conversations", type=int, default=0, help="how many to train on (default: nine tenths)")
    parser.add_argument("--ratings", action="store_true", help="leave the conversations' ratings in the logs")
    parser.add_argument("--steps", type=int, default=0, help="of training every layer first")
    parser.add_argument("--data", type=Path, default=Path("corpora"))
    parser.add_argument("--out", type=Path, required=True, help="the new scorer's folder; one that exists is measured")
    args = parser.parse_args()
    dialogues = shuffled(args.corpus, args.data)
    logs = list(Logs([as_log(dialogue, number) for number, dialogue in enumerate(dialogues)]))
    numbers = {conversation.turns: int(str(conversation.id)) for conversation in logs}
    judged = judge(logs, DissatLabeller(), (1, 5), paper=False)
    test = split(judged).test
    if not args.out.exists():
        held_out, path = {found.key for found in test}, Path(f"{args.out}.jsonl")
        kept = [numbers[found.turns] for found in judged if found.key not in held_out][-args.conversations :]
        # With --steps the command holds out this same tenth. One more reply, which nobody judges, deals anew.
        closing = (Turn("bot", "Goodbye."),) if args.steps else ()
        given = (as_log(replace(dialogues[n], turns=(*dialogues[n].turns, *closing)), n, args.ratings) for n in kept)
        path.write_text("".join(json.dumps(log) + "\n" for log in given), encoding="utf-8")
        command = ["dissat", "train", "predictor", str(path), "--out", str(args.out), "--steps", str(args.steps)]
        subprocess.run([sys.executable, "-m", *command], check=True)
    judges = [as_judge(DissatScorer(model)) for model in (None, args.out)]
    rated = [(found, dialogues[numbers[found.turns]]) for found in test]
    table = side_by_side([*on_held_out(rated, judges), *elsewhere(args.corpus, args.data, judges)])
    print_table(table.header, table.rows)


if __name__ == "__main__":
    main()
