"""Examples to tensors, for a model whose replies attend to their context.

Each example has a row for its own replies as read in its context. The good replies are also read alone, in further
rows and columns: there every other context's reply is a negative for free, which the monitor's vectors depend on.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from dissat.engine.packing import Ids, Packer, chunks
from dissat.scoring.context import read_context
from dissat.scoring.sentences import sentence_ends
from dissat_training.predictor.altering import altered, renamed
from dissat_training.predictor.examples import PLAIN_SCALE, REHEARSAL_SCALE, TUTOR_SCALE, Example, Rating
from dissat_training.predictor.grounding import InContext
from dissat_training.predictor.spoiling import TRUSTED

# A reply's text, and whether it is finished.
Column = tuple[str, bool]
# For each example, the probability that each of its replies goes badly.
Risks = Callable[[Sequence[Example]], list[dict[str, float]]]

_BLOCK_SLOTS = 640
_FOREIGN_SHARE = 0.5
_OPENING_SHARE = 0.15
# "Done." and "You are welcome" fit many contexts.
_FEWEST_FOREIGN_WORDS = 5
_FOREIGN_IN_CHAT = 2
_LENGTH_MARGIN = 40
_RATING_WEIGHT = 0.1
_LOW, _HIGH = 0.08, 0.92


def is_compared(example: Example) -> bool:
    """Whether anything is known of its replies beyond that they were said."""
    return bool(example.bad or example.foreign or example.ratings or example.problems)


def widened(example: Example, others: Sequence[Example], rng: random.Random) -> Example:
    """With a reply to another conversation, and with the openings of replies, as a stream brings them."""
    example = renamed(example, rng)
    real = next((text for text, trust in example.good if trust >= TRUSTED), None)
    if real is None:
        return example
    if not example.rehearsal:  # The starting model would contradict what these teach.
        example = altered(example, real, rng)
    own, openings = {*example.replies, *(turn.text for turn in example.context)}, []
    wrong = [text for text, targets in example.problems if 1 in targets and text in example.bad]
    foreign = [
        text
        for other in others
        if other.group != example.group or not example.group
        for text, trust in other.good
        if trust >= TRUSTED and text not in own and text.count(" ") + 1 >= _FEWEST_FOREIGN_WORDS
    ]
    if example.rehearsal:
        # In chat, whether a reply fits at all is most of the task. A long one would stand out by its style.
        brief = [text for text in dict.fromkeys(foreign) if len(text) < 2 * len(real) + _LENGTH_MARGIN]
        example = replace(example, foreign=tuple(rng.sample(brief, min(len(brief), _FOREIGN_IN_CHAT))))
    elif foreign and rng.random() < _FOREIGN_SHARE:
        wrong.append(text := rng.choice(foreign))
        levels = [(text, _HIGH)] if example.ratings else [(text, _HIGH), (real, _LOW)]
        ratings = (Rating(*level, _RATING_WEIGHT, PLAIN_SCALE) for level in levels)
        example = replace(example, bad=(*example.bad, text), ratings=(*example.ratings, *ratings))
    if is_compared(example) and rng.random() < _OPENING_SHARE:
        end = rng.choice([*sentence_ends(real), len(real)][:3])
        openings.append(Rating(real[:end], _LOW, 2 * _RATING_WEIGHT, PLAIN_SCALE))
        if wrong:
            openings.append(Rating(rng.choice(wrong), _HIGH, _RATING_WEIGHT, PLAIN_SCALE))
    return replace(example, openings=tuple(openings))


def rehearsed(examples: Sequence[Example], start: Risks) -> list[Example]:
    """With the starting model's risk for each reply, as a rating."""
    risks = iter(start([example for example in examples if example.rehearsal]))

    def rated(example: Example) -> Example:
        # The tutor's labels hold the starting model's verdict already.
        taught = {rating.text for rating in example.ratings if rating.scale == TUTOR_SCALE}
        own = ((text, risk) for text, risk in next(risks).items() if text not in taught)
        ratings = (Rating(text, risk, example.rehearsal, REHEARSAL_SCALE) for text, risk in own)
        return replace(example, ratings=(*example.ratings, *ratings))

    return [rated(example) if example.rehearsal else example for example in examples]


def in_context(
    packer: Packer, examples: Sequence[Example], apart: Sequence[Example] = ()
) -> tuple[dict[str, Any], list[dict[Column, int]]]:
    """The model's inputs, and the columns of each row's replies. The good replies of `apart` are read alone."""
    depth = packer.layout.turns
    read = [read_context(example.conversation, packer) for example in examples]
    contexts = [[ids for kind, ids in context.passages if kind < depth] for context in read]
    contexts += [[turn.ids for turn in packer.context(example.context)] for example in apart]
    alone = {text: packer.turn(text).ids for example in apart for text, _ in example.good}
    turn_rows = {*chain(*contexts), *alone.values()}
    other_rows = {ids for context in read for _, ids in context.passages} - turn_rows
    blocks = [*chunks([*turn_rows], _BLOCK_SLOTS), *chunks([*other_rows], _BLOCK_SLOTS)]
    place = {ids: i for i, ids in enumerate(chain(*blocks))}
    start = dict(zip(place, np.cumsum([0, *map(len, place)]).tolist(), strict=False))

    replies: list[Ids] = []
    columns, marks, own_lengths = [], [], []
    for example, context in zip(examples, read, strict=True):
        first, column = len(replies), dict[Column, int]()
        for finished, texts in ((True, example.replies), (False, [rating.text for rating in example.openings])):
            tokens = {text: packer.reply(text).ids for text in texts}
            own = [*dict.fromkeys(tokens.values())]
            column |= {(text, finished): len(replies) + own.index(ids) for text, ids in tokens.items()}
            replies += own
            marks.append(context.marker(own, finished))
        columns.append(column)
        own_lengths.append(torch.tensor([len(ids) for ids in replies[first:]]))
    shared = {ids: len(replies) + i for i, ids in enumerate(dict.fromkeys(alone.values()))}
    columns += [{(text, True): shared[alone[text]] for text, _ in example.good} for example in apart]

    given = InContext(
        torch.tensor([*chain(*replies)]),
        torch.tensor([i for ids in replies for i in range(len(ids))]),
        torch.from_numpy(np.concatenate(marks)),
        torch.cat(own_lengths),
        [torch.tensor([start[ids] + i for _, ids in c.passages for i in range(len(ids))]) for c in read],
        [torch.tensor([kind for kind, ids in c.passages for _ in ids]) for c in read],
        own_lengths,
    )
    inputs = {
        "blocks": [torch.tensor([[*ids, *[-1] * (len(block[-1]) - len(ids))] for ids in block]) for block in blocks],
        "turns": len(turn_rows),
        "contexts": torch.tensor([[place[ids] for ids in turns] + [-1] * (depth - len(turns)) for turns in contexts]),
        "alone": torch.tensor([place[ids] for ids in shared], dtype=torch.long),
        "given": given._asdict(),
    }
    return inputs, columns
