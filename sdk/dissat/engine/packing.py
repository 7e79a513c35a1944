"""Truncation and packing, shared by training and inference.

One row holds the context once and every candidate after it, without padding. A candidate's positions
and what it may attend to never depend on its neighbours.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dissat.conversation import Turn
from dissat.engine.bundle import TOKENIZER, Bundle
from dissat.engine.tokenizer import CHARACTERS_PER_TOKEN, Tokens, shared_tokenizer
from dissat.identities import anonymous, without_groups
from dissat.normalising import clipped
from dissat.speech import spoken, without_thinking

Ids = tuple[int, ...]
# Newest turn first.
Context = tuple[Ids, ...]

# Padded reply tokens in one run of the graph: this bounds memory for any number of candidates.
CHUNK_SLOTS = 1024
# The same for rows of equal length. The runtime keeps the working memory of its largest run.
_EQUAL_SLOTS = 256
_TURNS_KEPT = 256


@dataclass(frozen=True)
class Layout:
    """How one model wants its input. Token limits include the control token."""

    # A causal model reads the turns as one text, each closed by the control token.
    # An encoder reads each turn by itself, opened by the control token.
    causal: bool
    control_id: int
    unknown_id: int | None = None
    turns: int = 8
    context_tokens: int = 192
    turn_tokens: int = 96
    reply_tokens: int = 192
    # In an encoder that attends, a reply also sees the turns, the system prompt and the tools' results.
    attends: bool = False
    system_tokens: int = 128
    tool_tokens: int = 160

    def __post_init__(self) -> None:
        if not all(isinstance(value, int) for value in {**vars(self), "unknown_id": self.unknown_id or 0}.values()):
            raise TypeError("ids and limits are whole numbers")
        if not 0 <= self.control_id < 2**31 or max(self.turns, self.context_tokens, self.longest) > 2**16:
            raise ValueError("an id or a limit is out of range")
        smallest = min(self.turns, self.turn_tokens, self.reply_tokens, self.system_tokens, self.tool_tokens)
        if smallest < 3 or 2 * self.turn_tokens > self.context_tokens:
            raise ValueError("each limit must be 3 or more, and turn_tokens at most half of context_tokens")
        if self.attends and self.causal:
            raise ValueError("attends is for an encoder")

    def within(self, limits: Mapping[str, Any]) -> "Layout":
        """With some limits changed. Raises `ValueError` for a name or a value that will not do."""
        if unknown := [name for name in limits if name not in vars(self) or not name.endswith(("turns", "_tokens"))]:
            raise ValueError(f'"{unknown[0]}" is not a limit')
        return replace(self, **limits)

    @property
    def longest(self) -> int:
        """How many positions the backbone needs."""
        if self.causal:
            return self.context_tokens + self.reply_tokens
        beside = (self.system_tokens, self.tool_tokens) if self.attends else ()
        return max(self.turn_tokens, self.reply_tokens, *beside)


@lru_cache(_TURNS_KEPT)
def _as_read(turn: str) -> str:
    """Who the user is must not move a risk. A running conversation brings its turns again with every call."""
    return anonymous(without_groups(spoken(turn)))


class Packer:
    def __init__(self, tokenizer_definition: str, layout: Layout) -> None:
        self.layout = layout
        self.tokenizer = shared_tokenizer(tokenizer_definition)

    def _turn(self, text: str, limit: int, is_reply: bool = False) -> Tokens:
        if self.layout.attends:
            # The reach leaves room for markup, so that the tokenizer still finds a long text long.
            text = clipped(without_thinking(text), 2 * limit * CHARACTERS_PER_TOKEN)
            # A reply keeps its words, as they are checked against the context's.
            text = spoken(text) if is_reply else _as_read(text)
        ids, truncated = self.tokenizer.encode(text, limit - 1)
        control = self.layout.control_id
        return Tokens((*ids, control) if self.layout.causal else (control, *ids), truncated)

    def turn(self, text: str) -> Tokens:
        return self._turn(text, self.layout.turn_tokens)

    def reply(self, text: str) -> Tokens:
        return self._turn(text, self.layout.reply_tokens, is_reply=True)

    def context(self, turns: Sequence[Turn]) -> list[Tokens]:
        """The latest turns that fit, newest first.

        The newest is always the user's, so a turn's age tells its role. An empty turn stands for a user
        who has not spoken yet, or not since the bot did.
        """
        texts = [turn.text for turn in turns[-self.layout.turns :]]
        silent = not turns or turns[-1].role == "bot"
        kept: list[Tokens] = []
        room = self.layout.context_tokens
        for age, text in enumerate([*([""] if silent else []), *reversed(texts)][: self.layout.turns]):
            limit = self.layout.turn_tokens
            if silent and age == 1:
                limit -= 1  # The silent turn's one token, so that the user's turn before still fits.
            elif self.layout.attends and age > 1 and age % 2:
                limit = max(3, limit // 3)  # The bot's older answers give way to the requests behind them.
            tokens = self._turn(text, limit)
            room -= len(tokens.ids)
            if room < 0:
                break
            kept.append(tokens)
        return kept


@dataclass(frozen=True)
class _WithLayout:
    layout: Layout


def packer_for(bundle: Bundle) -> Packer:
    return Packer(bundle.read(TOKENIZER).decode(), bundle.details(_WithLayout).layout)


def equal_lengths(rows: Sequence[Ids], slots: int = _EQUAL_SLOTS) -> Iterator[list[Ids]]:
    """Without padding, a vector does not depend on what else was in its batch."""
    for length, group in groupby(sorted(set(rows), key=lambda ids: (len(ids), ids)), len):
        same, size = list(group), max(1, slots // length)
        yield from (same[start : start + size] for start in range(0, len(same), size))


def chunks(replies: Sequence[Ids], slots: int = CHUNK_SLOTS) -> Iterator[list[Ids]]:
    """Group replies of like length, so that each group pads to at most `slots` tokens."""
    chunk: list[Ids] = []
    for reply in sorted(replies, key=lambda ids: (len(ids), ids)):
        if chunk and (len(chunk) + 1) * len(reply) > slots:
            yield chunk
            chunk = []
        chunk.append(reply)
    if chunk:
        yield chunk


def pack(context: Sequence[Ids], replies: Sequence[Ids], causal: bool) -> dict[str, NDArray[np.int64]]:
    """The graph's inputs, for a context given newest turn first.

    token_ids, positions  [all tokens]        the context, oldest turn first, then the replies
    context_ages          [context tokens]    0 for the newest turn
    reply_slots           [replies, longest]  where each reply's tokens are in the row
    reply_mask            [replies, longest]  0 where `reply_slots` is padding
    token_slots           [reply tokens]      the way back from the padded block to the row

    An encoder's graph takes the context as such a block too: turn_slots, turn_mask and turn_token_slots.
    """
    turns = context[::-1]
    lengths = np.array([len(turn) for turn in turns], dtype=np.int64)
    context_length = int(lengths.sum())
    reply_slots, reply_mask, token_slots, reply_positions = _block(replies, context_length)
    turn_slots, turn_mask, turn_token_slots, turn_positions = _block(turns, 0)
    if causal:
        turn_positions, reply_positions = np.arange(context_length), reply_positions + context_length
    return {
        "token_ids": np.fromiter(chain(*turns, *replies), dtype=np.int64),
        "positions": np.concatenate([turn_positions, reply_positions], dtype=np.int64),
        "context_ages": np.repeat(np.arange(len(turns), dtype=np.int64)[::-1], lengths),
        "reply_slots": reply_slots,
        "reply_mask": reply_mask,
        "token_slots": token_slots,
        "turn_slots": turn_slots,
        "turn_mask": turn_mask,
        "turn_token_slots": turn_token_slots,
    }


def pack_alone(rows: Sequence[Ids]) -> dict[str, NDArray[np.int64]]:
    """Those of `pack`'s inputs that an embedder's graph takes, which reads each row as a reply without a context."""
    slots, _, back, positions = _block(rows, 0)
    tokens = np.fromiter(chain(*rows), dtype=np.int64)
    return {"token_ids": tokens, "positions": positions, "reply_slots": slots, "token_slots": back}


def _block(rows: Sequence[Ids], start: int) -> tuple[NDArray[np.int64], ...]:
    lengths = np.array([len(row) for row in rows], dtype=np.int64)
    steps = np.arange(lengths.max(initial=1), dtype=np.int64)
    mask = steps < lengths[:, None]
    back = np.flatnonzero(mask).astype(np.int64)
    starts = start + np.cumsum(lengths) - lengths
    return starts[:, None] + steps * mask, mask.astype(np.int64), back, back % len(steps)


def pack_together(contexts: Sequence[Context], replies: Sequence[Ids], layout: Layout) -> dict[str, NDArray[np.int64]]:
    """The same for every reply against each of several contexts, with each distinct turn once.

    contexts  [contexts, layout.turns]  each turn's row among the turns and then the replies, or -1

    Only a graph that has this input can take more than one context.
    """
    turns = contexts[0]
    if len(contexts) > 1:
        turns = (*turns, *sorted({*chain(*contexts)} - {*turns, *replies}))
    row = {ids: i for i, ids in enumerate((*turns[::-1], *replies))}
    table = [[row[ids] for ids in context] + [-1] * (layout.turns - len(context)) for context in contexts]
    return pack(turns, replies, layout.causal) | {"contexts": np.array(table, np.int64)}
