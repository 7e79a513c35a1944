"""Soft labels from the tutor and the starting model together, for many replies that nobody has labelled."""

import hashlib
import json
import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from dissat.batches import batched
from dissat.errors import InputError
from dissat.storage import staged_file
from dissat_training.loop import place_among_processes, wait_for_all
from dissat_training.predictor.checkpoint import Checkpoint
from dissat_training.predictor.examples import TUTOR_SCALE, Example, ExampleGroup, Rating
from dissat_training.predictor.in_context import is_compared
from dissat_training.predictor.tutor.model import Tutor

_log = logging.getLogger(__name__)
_LOOKALIKES, _NEAREST = 3, 12
_QUERIES_AT_ONCE = 500
_SAVED_TOGETHER = 256
# Of each source, to fit the blend on.
_HELD_OUT_EXAMPLES = 150
_WEIGHT = 0.25


def tutored(
    groups: Sequence[ExampleGroup],
    held_out: Mapping[str, Sequence[ExampleGroup]],
    shares: Mapping[str, float],
    judges: tuple[Tutor, Checkpoint],
    cache: Path,
) -> list[ExampleGroup]:
    """The groups, of which each source's share has further replies, and a soft label on every reply.

    The tutor's scores are kept in the folder `cache`, so a run that is cut off loses a minute of them.
    """
    wider: dict[Example, Example] = {}
    for source, share in shares.items():
        own = [*dict.fromkeys(group for group in groups if group.source == source)]
        examples = [e for group in own if _drawn(group) < share for e in group.examples if is_compared(e)]
        pool = sorted({text for group in own for e in filter(is_compared, group.examples) for text in e.replies})
        wider |= zip(examples, _with_lookalikes(examples, pool), strict=True)
    rated = ([e for group in held_out[source] for e in group.examples if e.bad] for source in shares)
    blend = _blend([example for some in rated for example in some[:_HELD_OUT_EXAMPLES]], judges, cache)
    taught = {}
    for (example, wide), logits in zip(wider.items(), _logits([*wider.values()], judges, cache), strict=True):
        risks = zip(wide.replies, blend.predict_proba(logits)[:, 1].tolist(), strict=True)
        ratings = (Rating(text, risk, _WEIGHT, TUTOR_SCALE) for text, risk in risks)
        taught[example] = replace(example, ratings=(*example.ratings, *ratings))
    return [replace(group, examples=tuple(taught.get(e, e) for e in group.examples)) for group in groups]


def _key(example: Example) -> str:
    return hashlib.sha256(repr((example.conversation, example.replies)).encode()).hexdigest()[:16]


def _drawn(group: ExampleGroup) -> float:
    """From 0 to 1, by the text alone, so that a larger share finds the smaller one's scores in the cache."""
    return random.Random(_key(group.examples[0])).random()


def _with_lookalikes(examples: Sequence[Example], pool: Sequence[str]) -> list[Example]:
    """With replies from elsewhere that share words with the last exchange. Some of them fit, and most do not."""
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+|\S")
    vectors, found = words.fit_transform(pool).T, []
    for some in batched(examples, _QUERIES_AT_ONCE):
        queries = [" ".join([*(turn.text for turn in e.context[-2:]), e.replies[0]]) for e in some]
        for example, likeness in zip(some, (words.transform(queries) @ vectors).toarray(), strict=True):
            known = {*example.replies, *(turn.text for turn in example.context)}
            nearest = [pool[i] for i in np.argsort(-likeness, kind="stable")[: _NEAREST + len(known)]]
            others = [text for text in nearest if text not in known]
            chosen = random.Random(_key(example)).sample(others, min(_LOOKALIKES, len(others)))
            found.append(replace(example, foreign=tuple(chosen)))
    return found


def _logits(examples: Sequence[Example], judges: tuple[Tutor, Checkpoint], cache: Path) -> list[NDArray[np.float64]]:
    """For each example, [replies, 2]: the tutor's logit and the starting model's."""
    tutor, start = judges
    known = _cached(cache)
    wait_for_all()
    (rank, processes), missing = place_among_processes(), [e for e in examples if _key(e) not in known]
    parts = [*batched(missing, _SAVED_TOGETHER)][rank::processes]
    for done, some in enumerate(parts):
        _log.info("the tutor is scoring part %d of %d", done + 1, len(parts))
        rows = zip(some, tutor.logits(some), strict=True)
        with staged_file(cache / f"{_key(some[0])}.json") as staging:
            staging.write_text(json.dumps({_key(e): [round(row[text], 3) for text in e.replies] for e, row in rows}))
    wait_for_all()
    known, own = _cached(cache), start.logits(examples, rough=True)
    return [np.array([known[_key(e)], [row[t] for t in e.replies]]).T for e, row in zip(examples, own, strict=True)]


def _cached(cache: Path) -> dict[str, list[float]]:
    return {key: row for path in cache.glob("*.json") for key, row in json.loads(path.read_bytes()).items()}


def _blend(examples: Sequence[Example], judges: tuple[Tutor, Checkpoint], cache: Path) -> LogisticRegression:
    """How far to trust each of the two, from held-out cases."""
    if not examples:
        raise InputError('the sources that are "tutored" need held-out cases with good and bad replies')
    bad = [text in example.bad for example in examples for text in example.replies]
    blend = LogisticRegression(class_weight="balanced").fit(np.concatenate(_logits(examples, judges, cache)), bad)
    _log.info("the tutor weighs %.2f, and the starting model %.2f", *blend.coef_[0])
    return blend
