"""Figures and calibration from the held-out part of the training sources. Models are chosen on these."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
import torch
from torch.nn import functional

from dissat.errors import InputError
from dissat.masking import masked
from dissat.scoring.problems import PAPER_PROBLEMS
from dissat_training.corpora.records import Case, RatedReply
from dissat_training.predictor.checkpoint import Checkpoint
from dissat_training.predictor.examples import PLAIN_SCALE, Example, ExampleGroup
from dissat_training.predictor.spoiling import TRUSTED
from dissat_training.statistics import auc, spearman

_EXAMPLES_PER_SOURCE = 500
_RANDOM_REPLIES = 4
_SAMPLE_CASES = 120
_FEWEST_RATINGS = 20


def _examples(groups: Sequence[ExampleGroup], most: int) -> list[Example]:
    """Rated conversations first, otherwise in a fixed random order."""
    ordered = sorted(random.Random(0).sample(groups, len(groups)), key=lambda group: not group.rated)
    useful = (e for s in ordered for e in s.examples if e.ratings or any(trust >= TRUSTED for _, trust in e.good))
    return list(useful)[:most]


def figures(checkpoint: Checkpoint, held_out: Mapping[str, Sequence[ExampleGroup]]) -> dict[str, float]:
    found = {}
    for source, groups in held_out.items():
        examples = _examples(groups, _EXAMPLES_PER_SOURCE)
        rng, pool = random.Random(0), [text for example in examples for text, _ in example.good]
        randoms = [rng.choices(pool, k=_RANDOM_REPLIES) if example.good else [] for example in examples]
        widened = [replace(e, bad=(*e.bad, *extra)) for e, extra in zip(examples, randoms, strict=True)]
        wins: dict[str, list[bool]] = defaultdict(list)
        rated: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for example, extra, risk in zip(examples, randoms, checkpoint.logits(widened), strict=True):
            for good, _ in example.good:
                wins["bad"] += [risk[good] < risk[bad] for bad in example.bad]
                wins["random"] += [risk[good] < risk[other] for other in extra if other not in example.replies]
            for rating in example.ratings:
                rated[rating.scale].append((risk[rating.text], rating.risk))
        for kind, outcomes in wins.items():
            if outcomes:
                found[f"{source}: good over {kind}"] = fmean(outcomes)
        for scale, pairs in rated.items():
            if scale != PLAIN_SCALE and len(pairs) >= _FEWEST_RATINGS:
                label = "ratings" if scale == source else scale.removeprefix(f"{source} ") + " ratings"
                found[f"{source}: Spearman with {label}"] = spearman(*zip(*pairs, strict=True))
    if checkpoint.model.critic:
        found |= _problem_areas(checkpoint, [group for groups in held_out.values() for group in groups])
    return {name: round(value, 3) for name, value in found.items()}


def _problem_areas(checkpoint: Checkpoint, groups: Sequence[ExampleGroup]) -> dict[str, float]:
    examples = [e for group in groups for e in group.examples if e.problems and not e.bad]
    rows = zip(examples, checkpoint.outputs(examples), strict=True)
    count = len(PAPER_PROBLEMS)
    pairs = np.array([(given[:count], row[text][1 : 1 + count]) for e, row in rows for text, given in e.problems])
    pairs = pairs[~np.isnan(pairs).any((1, 2))] if len(pairs) else pairs
    marked = [(name, *pairs[:, :, i].T) for i, name in enumerate(PAPER_PROBLEMS) if len(pairs)]
    return {f"labelled turns: AUC of {name}": auc(truths == 1, found) for name, truths, found in marked}


def calibrate(checkpoint: Checkpoint, held_out: Mapping[str, Sequence[ExampleGroup]]) -> None:
    """Platt scaling to the sources' own ratings. The gain stays positive, so no order changes."""
    pairs = []
    for source, groups in held_out.items():
        examples = [example for group in groups for example in group.examples if example.ratings]
        found = [
            (risk[rating.text], rating.risk, rating.weight)
            for example, risk in zip(examples, checkpoint.logits(examples), strict=True)
            for rating in example.ratings
            if rating.scale in (source, PLAIN_SCALE)
        ]
        if not found:
            raise InputError(f'calibrate_on: the held-out part of "{source}" has no rated turns')
        pairs += found
    logits, targets, weights = torch.tensor(pairs).T
    # Platt's prior. A few ratings that the model separates cleanly would drive the gain up without end.
    targets = (targets * len(pairs) / 2 + 1) / (len(pairs) / 2 + 2)
    fitted = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.Adam([fitted], lr=0.02)
    for _ in range(1000):
        optimizer.zero_grad()
        scaled = fitted[0].exp() * logits + fitted[1]
        functional.binary_cross_entropy_with_logits(scaled, targets, weights / weights.mean()).backward()
        optimizer.step()
    checkpoint.model.calibration = torch.stack([fitted[0].exp(), fitted[1]]).detach()


def sample(held_out: Mapping[str, Sequence[ExampleGroup]]) -> list[Case]:
    """Real contexts from every source, each with its own replies and two from elsewhere."""
    share = -(-_SAMPLE_CASES // len(held_out))
    rng = random.Random(0)
    pools = [[example for group in groups for example in group.examples] for groups in held_out.values()]
    examples = [example for pool in pools for example in rng.sample(pool, min(share, len(pool)))]
    texts = [text for example in examples for text in example.replies]
    return [_masked_case(example, [*example.replies, *rng.choices(texts, k=2)]) for example in examples]


def _masked_case(example: Example, replies: Sequence[str]) -> Case:
    """A checkpoint keeps these, and is passed round."""
    return Case(
        tuple(replace(turn, text=masked(turn.text)) for turn in example.context),
        tuple(RatedReply(text, 0.0) for text in dict.fromkeys(map(masked, replies))),
        system=example.system and masked(example.system),
        tools=tuple(
            replace(u, arguments=masked(u.arguments), result=u.result and masked(u.result)) for u in example.tools
        ),
    )
