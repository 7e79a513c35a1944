"""A recipe's sources, read, split by conversation and dealt into batches."""

import json
import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean

from dissat.batches import batched
from dissat.errors import InputError, NotFoundError
from dissat_training.corpora.cases import own_cases
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.overlap import Overlap
from dissat_training.corpora.records import Case, Dialogue, RatedReply, is_held_out
from dissat_training.predictor.examples import ExampleGroup, from_case, from_dialogue
from dissat_training.predictor.recipe import Recipe, Source

_log = logging.getLogger(__name__)
# A group is never split between batches.
_MOST_TOGETHER = 8


@dataclass
class Mixture:
    # Shuffled, with each group as often as its source's passes say.
    train: list[ExampleGroup] = field(default_factory=list)
    held_out: dict[str, list[ExampleGroup]] = field(default_factory=dict)


def mix(recipe: Recipe, data: Path) -> Mixture:
    measured = Overlap(record for name in recipe.exclude for record in _conversations(name, data))
    ratings = json.loads((recipe.folder / recipe.turn_ratings).read_bytes()) if recipe.turn_ratings else {}
    problems = json.loads((recipe.folder / recipe.turn_problems).read_bytes()) if recipe.turn_problems else {}
    records = {source.name: _read(source, recipe, data) for source in recipe.sources}
    # Corpora borrow from one another, so the calibration set needs guarding as a measured one does.
    calibration = Overlap(r for r in records.get(recipe.calibrate_on, ()) if is_held_out(r, recipe.held_out))
    mixture, rng = Mixture(), random.Random(recipe.seed)
    for source in recipe.sources:
        guards = (measured,) if source.name == recipe.calibrate_on else (measured, calibration)
        kept = [record for record in records[source.name] if not any(record in guard for guard in guards)]
        held_out = mixture.held_out.setdefault(source.name, [])
        for together in _together(kept):
            groups = [s for record in together for s in _example_groups(record, source, ratings, problems)]
            if len(together) > 1:
                groups = [ExampleGroup(source.name, tuple(dict.fromkeys(e for s in groups for e in s.examples)))]
            if is_held_out(together[0], recipe.held_out):
                held_out.extend(groups)
                continue
            for group in groups:
                passes = source.rated_passes if group.rated else source.passes
                passes += source.problem_passes * any(example.problems for example in group.examples)
                mixture.train.extend([group] * int(passes + rng.random()))
        dropped = len(records[source.name]) - len(kept)
        _log.info(
            "%s: %d conversations, after dropping %d that overlap a measured set", source.name, len(kept), dropped
        )
    if not mixture.train or not any(mixture.held_out.values()):
        raise InputError("too little data: training and the held-out part each need at least one conversation")
    rng.shuffle(mixture.train)
    return mixture


def _together(records: Iterable[Dialogue | Case]) -> Iterator[list[Dialogue | Case]]:
    """Each record alone, but for neighbouring cases of one group."""
    for group, neighbours in groupby(records, lambda record: isinstance(record, Case) and record.group):
        yield from batched(neighbours, _MOST_TOGETHER if group else 1)


def _conversations(name: str, data: Path) -> list[Dialogue | Case]:
    records = [record for record in load(name, data) if isinstance(record, Dialogue | Case)]
    if not records:
        raise InputError(f"{name} holds no conversations, so the predictor cannot use it")
    return records


def _read(source: Source, recipe: Recipe, data: Path) -> Sequence[Dialogue | Case]:
    if source.cases:
        pattern = recipe.folder / source.cases
        if not (paths := sorted(pattern.parent.glob(pattern.name))):
            raise NotFoundError(f"no file of cases matches {pattern}")
        return [case for path in paths for case in own_cases(path)]
    records = _conversations(source.corpus, data)
    cases = [record for record in records if isinstance(record, Case)]
    return list(_by_context(cases, source.kinds)) if cases else records


def _by_context(cases: Iterable[Case], kinds: Sequence[str]) -> Iterator[Case]:
    """One case per context, with each reply's mean quality."""
    qualities: dict[Case, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for reply in case.replies:
            if reply.text.strip() and (not kinds or reply.kind in kinds):
                qualities[replace(case, replies=())][reply.text].append(reply.quality)
    for case, given in qualities.items():
        yield replace(case, replies=tuple(RatedReply(text, fmean(values)) for text, values in given.items()))


def _example_groups(
    record: Dialogue | Case, source: Source, ratings: dict[str, str], problems: dict[str, str]
) -> Iterable[ExampleGroup]:
    if isinstance(record, Case):
        return [from_case(record, source.name, source.rating_weight)]
    # One digit per bot turn, from 1 (a breakdown) to 5.
    bot_turns = (i for i, turn in enumerate(record.turns) if turn.role == "bot")
    risks = {i: (5 - int(digit)) / 4 for i, digit in zip(bot_turns, ratings.get(record.key, ""), strict=False)}
    return from_dialogue(record, source.name, source.rating_weight, risks, problems.get(record.key, ""))


def into_batches(groups: Iterable[ExampleGroup], words: int, causal: bool) -> list[list[ExampleGroup]]:
    """Batches of about `words` words. A causal model reads the context anew for each example."""
    if causal:
        groups = (replace(whole, examples=(example,)) for whole in groups for example in whole.examples)
    batches: list[list[ExampleGroup]] = []
    room = 0
    for group in groups:
        if room <= 0:
            batches.append([])
            room = words
        batches[-1].append(group)
        texts = {text for e in group.examples for text in (*(turn.text for turn in e.context), *e.replies)}
        room -= sum(text.count(" ") + 1 for text in texts)
    return batches
