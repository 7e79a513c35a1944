"""Examples to the tutor's inputs. Examples that begin alike share those passages, as the branches of a tree do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch

from dissat.engine.packing import Ids
from dissat.engine.tokenizer import Tokenizer
from dissat.speech import spoken
from dissat_training.predictor.examples import Example

# A word of a passage is marked where an earlier passage of one of these kinds has it.
KINDS = ("system", "tool", "user", "bot")
_LIMITS = {"system": 144, "tool": 128, "user": 112, "bot": 160}
_LABELS = {"system": "system", "tool": "tool", "user": "user", "bot": "assistant"}
# Old turns are dropped this many at a time, so that neighbouring examples still begin alike.
_STRIDE = 4
_MOST_TURNS = 8
_CONTEXT_TOKENS = 440
_MOST_RESULTS = 3
_SPACE_BEFORE = "\u0120"

# Each passage's kind and tokens, from the first to the one that the path names.
_Path = tuple[tuple[str, Ids], ...]


class Trees:
    def __init__(self, definition: str, opening: int, closing: int) -> None:
        """`opening` is the token that begins a conversation, and `closing` the one that ends each passage."""
        self._tokenizer, self._opening, self._closing = Tokenizer(definition), opening, closing

    def __call__(self, examples: Sequence[Example]) -> tuple[dict[str, Any], list[dict[str, int]]]:
        """The model's inputs, and for each example the column of each of its replies."""
        contexts = [self._context(example) for example in examples]
        replies = [
            {text: (*context, self._passage("bot", text)) for text in example.replies}
            for example, context in zip(examples, contexts, strict=True)
        ]
        column = {path: i for i, path in enumerate(dict.fromkeys(chain(*(own.values() for own in replies))))}
        trees: dict[_Path, dict[_Path, None]] = defaultdict(dict)
        for path in column:
            trees[path[:1]] |= dict.fromkeys(path[:length] for length in range(1, len(path) + 1))
        paths = [*chain(*trees.values())]
        owners = torch.repeat_interleave(torch.tensor([len(path[-1][1]) for path in paths]))
        place = {path: i for i, path in enumerate(paths)}
        inputs = {
            "token_ids": torch.tensor([token for path in paths for token in path[-1][1]]),
            "positions": torch.tensor([i for path in paths for i in _positions(path)]),
            "marks": torch.tensor([row for path in paths for row in self._marks(path)], dtype=torch.float32),
            "sees": [_sees([*tree]) for tree in trees.values()],
            "members": (torch.tensor([place[path] for path in column])[:, None] == owners).float(),
        }
        return inputs, [{text: column[path] for text, path in own.items()} for own in replies]

    def _passage(self, kind: str, text: str) -> tuple[str, Ids]:
        text = text if kind == "tool" else spoken(text)
        return kind, (*self._tokenizer.encode(f"{_LABELS[kind]}: {text}", _LIMITS[kind]).ids, self._closing)

    def _context(self, example: Example) -> _Path:
        turns, uses = example.context, [use for use in example.tools if use.result is not None][-_MOST_RESULTS:]
        start = max(0, -(-(len(turns) - _MOST_TURNS) // _STRIDE) * _STRIDE)
        timed: list[tuple[float, str, str]] = [(i + 0.5, t.role, t.text) for i, t in enumerate(turns) if i >= start]
        timed += [(use.after, "tool", f"{use.name} {use.arguments} => {use.result}") for use in uses]
        passages = [self._passage(kind, text) for _, kind, text in sorted(timed, key=lambda item: item[0])]
        prompt = [self._passage("system", example.system)] if example.system else []
        while len(passages) > 2 and sum(len(ids) for _, ids in (*prompt, *passages)) > _CONTEXT_TOKENS:
            del passages[0]
        (kind, first), *rest = [*prompt, *passages] or [self._passage("user", "")]
        return ((kind, (self._opening, *first)), *rest)

    def _marks(self, path: _Path) -> list[list[bool]]:
        def word(token: int) -> str:
            return (self._tokenizer.piece(token) or "").removeprefix(_SPACE_BEFORE)

        known = [{word(token) for own, ids in path[:-1] if own == kind for token in ids} for kind in KINDS]
        return [[word(token) in words for words in known] for token in path[-1][1]]


def _positions(path: _Path) -> range:
    start = sum(len(ids) for _, ids in path[:-1])
    return range(start, start + len(path[-1][1]))


def _sees(paths: Sequence[_Path]) -> torch.Tensor:
    leads = torch.tensor([[path[: len(other)] == other for other in paths] for path in paths])
    owners = torch.repeat_interleave(torch.tensor([len(path[-1][1]) for path in paths]))
    return leads[owners][:, owners]
