"""Conversations as token sequences in which only the bot's turns are learned."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dissat.conversation import Conversation
from dissat.responding.prompt import Prompter

UNLEARNED = -100
_BATCH_TOKENS = 768


class LabelledIds(NamedTuple):
    ids: list[int]
    # The same, with UNLEARNED for all but the bot's words and the token that ends them.
    labels: list[int]


def rows_of(conversation: Conversation, prompter: Prompter) -> Iterator[LabelledIds]:
    """Each reply follows the very prompt that the SDK would build. Replies share a row until a prompt is cut."""
    template, row = prompter.template, LabelledIds([], [])
    for i, turn in enumerate(conversation.turns):
        if turn.role != "bot" or not i:
            continue
        reply = prompter.encode(turn.text, template.reply_tokens)
        if len(reply) == template.reply_tokens:  # Too long to have been read whole.
            continue
        reply.append(template.stops[0])
        prompt = prompter.prompt(conversation.before(i))
        if prompt[: len(row.ids)] != row.ids:
            yield row
            row = LabelledIds([], [])
        row = LabelledIds(prompt + reply, row.labels + [UNLEARNED] * (len(prompt) - len(row.ids)) + reply)
    if row.ids:
        yield row


def batches_of(conversations: Iterable[Conversation], prompter: Prompter, seed: int) -> list[dict[str, Tensor]]:
    """Rows of like length, padded on the right, where a causal model needs no mask."""
    rows = [row for conversation in conversations for row in rows_of(conversation, prompter)]
    random.Random(seed).shuffle(rows)
    groups: list[list[LabelledIds]] = []
    for row in sorted(rows, key=lambda row: len(row.ids)):
        if not groups or (len(groups[-1]) + 1) * len(row.ids) > _BATCH_TOKENS:
            groups.append([])
        groups[-1].append(row)
    return [
        {"token_ids": _padded([row.ids for row in group], 0), "labels": _padded([r.labels for r in group], UNLEARNED)}
        for group in groups
    ]


def _padded(rows: Sequence[list[int]], value: int) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)
