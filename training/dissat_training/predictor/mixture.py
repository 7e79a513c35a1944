"""A recipe's sources, read, split by conversation and dealt into batches."""

import json
import logging
import random
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

from dissat.batches import batched
from dissat.engine.packing import Layout
from dissat.errors import InputError, NotFoundError
from dissat.storage import checksum, is_system_file
from dissat_training.corpora.cases import own_cases, scripted_cases
from dissat_training.corpora.catalogue import files_of, load
from dissat_training.corpora.overlap import Overlap
from dissat_training.corpora.records import Case, Dialogue, RatedReply, fingerprint, is_held_out
from dissat_training.predictor.examples import Example, ExampleGroup, from_case, from_dialogue
from dissat_training.predictor.recipe import Recipe, Source

_log = logging.getLogger(__name__)
# A plain encoder gets a group whole, in one batch.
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
    calibration = Overlap(r for name in recipe.calibrators for r in records[name] if is_held_out(r, recipe.held_out))
    mixture, rng = Mixture(), random.Random(recipe.seed)
    for source in recipe.sources:
        guards = (measured,) if source.name in recipe.calibrators else (measured, calibration)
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
                if source.rehearsal:
                    group = replace(
                        group, examples=tuple(replace(e, rehearsal=source.rehearsal) for e in group.examples)
                    )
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


def _files_of_cases(source: Source, recipe: Recipe) -> list[Path]:
    pattern = recipe.folder / source.cases
    if not (paths := sorted(pattern.parent.glob(pattern.name))):
        raise NotFoundError(f"no file of cases matches {pattern}")
    return paths


def fingerprints(recipe: Recipe, data: Path, with_earlier: bool = True) -> dict[str, Any]:
    """Of every file that a run reads, by the name that the recipe gives it."""
    paths = {name: [recipe.folder / name] for name in (recipe.turn_ratings, recipe.turn_problems) if name}
    for source in recipe.sources:
        paths[source.name] = _files_of_cases(source, recipe) if source.cases else files_of(source.corpus, data)
    if with_earlier and not recipe.earlier and Path(recipe.backbone).is_dir():
        files = (path for path in Path(recipe.backbone).iterdir() if path.is_file() and not is_system_file(path))
        paths["the backbone's folder"] = sorted(files)
    found: dict[str, Any] = {name: fingerprint(map(checksum, files)) for name, files in paths.items()}
    for name in filter(None, (recipe.earlier if with_earlier else "", recipe.tutor)):
        found[name] = tomllib.loads((recipe.folder / name).read_text(encoding="utf-8-sig"))
        found |= {f"{part}, in {name},": value for part, value in fingerprints(recipe.beside(name), data).items()}
    return found


def _read(source: Source, recipe: Recipe, data: Path) -> Sequence[Dialogue | Case]:
    if source.cases:
        paths = _files_of_cases(source, recipe)
        return [case for path in paths for case in (scripted_cases if path.suffix == ".txt" else own_cases)(path)]
    records = _conversations(source.corpus, data)
    cases = [record for record in records if isinstance(record, Case)]
    return list(_by_context(cases, source.kinds)) if cases else records


def _by_context(cases: Iterable[Case], kinds: Sequence[str]) -> Iterator[Case]:
    """One case per context, with each reply's mean quality."""
    qualities: dict[Case, dict[tuple[str, str], list[float]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for reply in case.replies:
            if reply.text.strip() and (not kinds or reply.kind in kinds):
                qualities[replace(case, replies=())][reply.text, reply.kind].append(reply.quality)
    for case, given in qualities.items():
        yield replace(
            case, replies=tuple(RatedReply(text, fmean(values), kind) for (text, kind), values in given.items())
        )


def _example_groups(
    record: Dialogue | Case, source: Source, ratings: dict[str, str], problems: dict[str, str]
) -> Iterable[ExampleGroup]:
    if isinstance(record, Case):
        return [from_case(record, source.name, source.rating_weight, source.good_weight)]
    # One digit per bot turn, from 1 (a breakdown) to 5.
    bot_turns = (i for i, turn in enumerate(record.turns) if turn.role == "bot")
    risks = {i: (5 - int(digit)) / 4 for i, digit in zip(bot_turns, ratings.get(record.key, ""), strict=False)}
    return from_dialogue(record, source.name, source.rating_weight, risks, problems.get(record.key, ""))


def into_batches(groups: Iterable[ExampleGroup], words: int, layout: Layout) -> list[list[ExampleGroup]]:
    """Batches of about `words` words. Where a reply is read anew in each context, a group may be split."""
    if layout.causal or layout.attends:
        groups = (replace(whole, examples=(example,)) for whole in groups for example in whole.examples)
    read: set[str] = set()
    batches: list[list[ExampleGroup]] = []
    room = 0
    for group in groups:
        if room <= 0:
            batches.append([])
            room, read = words, set()
        batches[-1].append(group)
        if layout.attends:
            room -= _new_words(group.examples[0], read, layout)
            continue
        texts = {text for e in group.examples for text in (*(turn.text for turn in e.context), *e.replies)}
        room -= sum(text.count(" ") + 1 for text in texts)
    return batches


def _new_words(example: Example, read: set[str], layout: Layout) -> int:
    """About how many words an example adds to a batch, which has `read` some passages already."""
    limits = {turn.text: layout.turn_tokens for turn in example.context[-layout.turns :]}
    limits |= {use.result or "": layout.tool_tokens for use in example.tools[-1:]}
    limits[example.system or ""] = layout.system_tokens
    texts = [(text, limit) for text, limit in limits.items() if text not in read]
    read.update(limits)
    texts += [(text, layout.reply_tokens) for text in example.replies]
    return sum(min(text.count(" ") + 1, limit) for text, limit in texts)
