"""Examples to tensors. The model scores a grid of contexts (rows) and replies (columns)."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dissat.engine.packing import Ids, Packer, chunks, pack
from dissat.scoring.problems import PROBLEMS
from dissat_training.predictor.examples import PLAIN_SCALE, Example, ExampleGroup
from dissat_training.predictor.in_context import Risks, in_context, is_compared, rehearsed, widened
from dissat_training.predictor.spoiling import spoiled

# Small blocks of turns of like length keep padding near a tenth of the work.
_BLOCK_SLOTS = 640
# The weight of a reply that is read alone, beside one that is read in its context.
_APART_TRUST = 0.45

# For each example, the column of each of its replies.
Columns = Sequence[Mapping[str, int]]


class Collator:
    def __init__(self, packer: Packer, scales: Mapping[str, int] | None = None, start: Risks | None = None) -> None:
        """`start` gives the risks that are rehearsed."""
        self._start = start
        self._packer = packer
        self._reply = lru_cache(4096)(packer.reply)
        self._scales = scales or {}

    def inputs(self, examples: Sequence[Example]) -> tuple[dict[str, Any], list[dict[str, int]]]:
        """The model's inputs, and for each example the column of each of its replies."""
        if self._packer.layout.attends:
            inputs, found = in_context(self._packer, examples)
            return inputs, [{text: i for (text, _), i in row.items()} for row in found]
        contexts = [tuple(turn.ids for turn in self._packer.context(e.context)) for e in examples]
        replies = [{text: self._reply(text).ids for text in example.replies} for example in examples]
        if self._packer.layout.causal:
            own = [list(dict.fromkeys(ids.values())) for ids in replies]
            columns = [{text: row.index(ids[text]) for text in ids} for row, ids in zip(own, replies, strict=True)]
            return _rows(contexts, own), columns
        shared = list(dict.fromkeys(reply for ids in replies for reply in ids.values()))
        column = {reply: i for i, reply in enumerate(shared)}
        columns = [{text: column[reply] for text, reply in ids.items()} for ids in replies]
        return _turns(contexts, shared, self._packer.layout.turns), columns

    def batch(self, examples: Sequence[Example], rng: random.Random) -> dict[str, Any]:
        if not self._packer.layout.attends:
            inputs, columns = self.inputs(examples)
            closed = len(examples) if self._packer.layout.causal else 0
            return {"inputs": inputs, "targets": _targets(examples, columns, self._scales, closed)}
        examples = [widened(example, examples, rng) for example in examples]
        compared = [example for example in examples if is_compared(example)] or examples[:1]
        if self._start:
            compared = rehearsed(compared, self._start)
        apart = [
            Example(e.context, tuple((text, _APART_TRUST * trust) for text, trust in e.good[:1]))
            for e in examples
            if e.good and not e.tools
        ]
        inputs, found = in_context(self._packer, compared, apart)
        columns = [{text: i for (text, finished), i in row.items() if finished} for row in found]
        width = len(inputs["given"]["lengths"]) + len(inputs["alone"])
        targets = targets_in_context(compared, columns, self._scales, width, apart)
        targets["other"][len(compared) :, : len(inputs["given"]["lengths"])] = False
        openings = [
            (row, found[row][r.text, False], self._scales[r.scale], r.risk, r.weight)
            for row, example in enumerate(compared)
            for r in example.openings
        ]
        return {"inputs": inputs, "targets": targets | {"rated": torch.cat([targets["rated"], _table(openings, 5)])}}


def scales_of(groups: Sequence[ExampleGroup], plain: Sequence[str] = (), more: Sequence[str] = ()) -> dict[str, int]:
    """The number of each scale of ratings, and of `more`. Those in `plain` are taken as they stand, and share 0."""
    named = {r.scale for group in groups for example in group.examples for r in example.ratings}
    own = sorted({*named, *more} - {PLAIN_SCALE, *plain})
    return dict.fromkeys((PLAIN_SCALE, *plain), 0) | {name: i for i, name in enumerate(own, 1)}


def targets_in_context(
    compared: Sequence[Example], columns: Columns, scales: Mapping[str, int], width: int, apart: Sequence[Example] = ()
) -> dict[str, Tensor]:
    """Each of `compared` scores only the replies that were read in its context. Those `apart` score all."""
    targets = _targets([*compared, *apart], columns, scales, len(compared), width)
    for row, example in enumerate(compared):
        targets["other"][row, [columns[row][text] for text in example.foreign]] = True
    return targets


def _targets(
    examples: Sequence[Example], columns: Columns, scales: Mapping[str, int], closed: int, width: int = 0
) -> dict[str, Tensor]:
    """The first `closed` rows score their own replies only. The others score all, as free negatives."""
    shape = (len(examples), width or 1 + max(max(row.values()) for row in columns))
    bad, other = torch.zeros(shape, dtype=torch.bool), torch.ones(shape, dtype=torch.bool)
    other[:closed] = False
    good, rated, marked = [], [], []
    rows_of = defaultdict(list)
    for row, example in enumerate(examples):
        rows_of[tuple(turn.text for turn in example.context)].append(row)
    for rows in rows_of.values():
        for row in rows:
            other[rows, :] &= ~torch.isin(torch.arange(shape[1]), torch.tensor(list(columns[row].values())))
    for row, (example, column) in enumerate(zip(examples, columns, strict=True)):
        bad[row, [column[text] for text in example.bad]] = True
        bad[row, [column[text] for text, _ in example.good]] = False
        good += [(row, column[text], trust) for text, trust in example.good]
        rated += [(row, column[r.text], scales[r.scale], r.risk, r.weight) for r in example.ratings]
        marked += [(row, column[text], *targets) for text, targets in example.problems]
    labels = {"bad": bad, "other": other, "good": _table(good, 3), "rated": _table(rated, 5)}
    labels["problems"] = _table(marked, 2 + len(PROBLEMS))
    return labels


def _table(rows: Sequence[Sequence[float]], width: int) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32).reshape(-1, width)


def padded(rows: Sequence[Any], value: int) -> Tensor:
    return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True, padding_value=value)


def _turns(contexts: Sequence[Sequence[Ids]], replies: Sequence[Ids], depth: int) -> dict[str, Any]:
    """For an encoder: each distinct turn once, though it serves as reply, context and negative."""
    blocks = list(chunks(list({*replies, *(turn for context in contexts for turn in context)}), _BLOCK_SLOTS))
    place = {turn: i for i, turn in enumerate(turn for block in blocks for turn in block)}
    return {
        "blocks": [padded(block, -1) for block in blocks],
        "contexts": torch.tensor([[place[turn] for turn in c] + [-1] * (depth - len(c)) for c in contexts]),
        "replies": torch.tensor([place[reply] for reply in replies]),
    }


def _rows(contexts: Sequence[Sequence[Ids]], replies: Sequence[Sequence[Ids]]) -> dict[str, Any]:
    """For a causal model: one packed row per context. An owner is 0 for the context, n for reply n."""
    packed = [pack(context, own, causal=True) for context, own in zip(contexts, replies, strict=True)]
    owners = [
        [0] * len(row["context_ages"]) + [n for n, reply in enumerate(own, 1) for _ in reply]
        for row, own in zip(packed, replies, strict=True)
    ]
    return {
        "token_ids": padded([row["token_ids"] for row in packed], 0),
        "positions": padded([row["positions"] for row in packed], 0),
        "owners": padded(owners, -1),
        "ends": padded([row["reply_slots"].max(axis=1) for row in packed], 0),
    }


class Collating(Protocol):
    def batch(self, examples: Sequence[Example], rng: random.Random) -> dict[str, Any]: ...


class Batches(torch.utils.data.Dataset[dict[str, Any]]):
    """Each item is a whole batch and depends only on the seed and its index, so a run resumes exactly."""

    def __init__(self, dealt: Sequence[Sequence[ExampleGroup]], collator: Collating, seed: int) -> None:
        self._dealt, self._collator, self._seed = dealt, collator, seed

    def __len__(self) -> int:
        return len(self._dealt)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rng = random.Random(f"{self._seed} {index}")
        examples = [example for group in self._dealt[index] for example in group.examples]
        others = [text for example in examples for text in example.replies]
        return self._collator.batch([spoiled(example, others, rng) for example in examples], rng)
