"""Deals whole conversations out in batches: to this process, to one process for each core, or to a Ray cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import TypeVar

from dissat.conversation import Conversation
from dissat.dealing.orders import order_for, results_in
from dissat.dealing.pools import cluster, processes
from dissat.errors import InputError

_Kind = TypeVar("_Kind", bound=Conversation)
_Result = TypeVar("_Result")

# A batch is about a second of work. Its size is in characters, and a turn costs something however short it is.
_BATCH_SIZE = 200_000
_SIZE_OF_A_TURN = 128
# Little of a system prompt or a tool's result is read, but they take memory.
_SIZE_BESIDE = 0.25
# So many batches are done here sooner than other processes could load their models and do them.
_FEW_BATCHES = 2


def dealt(
    work: Callable[[list[_Kind]], Sequence[_Result]],
    conversations: Iterable[_Kind],
    workers: int = 1,
    ray: str | None = None,
    file_bytes: int = 0,
) -> Generator[tuple[_Kind, _Result], None, None]:
    """Each conversation with its result, in order. The batches are the same wherever they are worked on.

    Args:
        work: Gives a result for each conversation of a batch. A worker gets a pickle of it, and so loads its models.
        conversations: They are read only a few batches ahead, so memory stays flat.
        workers: The most processes to start. With 1, or for a small log, all is done in this one.
        ray: The address of a running Ray cluster, whose cores then do all the work.
        file_bytes: The size of the files that they come from. If it is large, the workers load their models, and
            `work` gets an empty batch, while the first conversations are being read.

    Raises:
        InputError: `workers` is no count, or there is no cluster at `ray`; and whatever `work` raises.
        WorkerError: A worker died, or has other models than this process.
    """
    if not isinstance(workers, int) or workers < 1:
        raise InputError(f"workers is a whole number from 1, not {workers!r}")
    order = cache(partial(order_for, work))
    with processes(workers) if ray is None else cluster(ray) as pool:
        if ray is None and workers > 1:
            for _ in range(min(workers, file_bytes // (_FEW_BATCHES * _BATCH_SIZE))):
                pool.submit(order(), pickle.dumps([]))
        batches = _batches(conversations, _BATCH_SIZE)
        first = list(islice(batches, _FEW_BATCHES + 1))
        is_small = len(first) <= _FEW_BATCHES
        batches = iter(first) if is_small else _tapered(chain(iter(first), batches))
        del first
        if ray is None and (is_small or workers == 1):
            for batch in batches:
                yield from zip(batch, work(batch), strict=True)
            return
        waiting = deque[tuple[list[_Kind], Callable[[], bytes]]]()
        while True:
            # With twice as many batches out as there are workers, few wait for a slow neighbour.
            more = islice(batches, max(0, 2 * pool.size() - len(waiting)))
            waiting.extend((batch, pool.submit(order(), pickle.dumps(batch))) for batch in more)
            if not waiting:
                return
            batch, answer = waiting.popleft()
            yield from zip(batch, results_in(answer()), strict=True)


def _batches(conversations: Iterable[_Kind], full: float) -> Iterator[list[_Kind]]:
    batch, size = [], 0.0
    for conversation in conversations:
        batch.append(conversation)
        if (size := size + _size(conversation)) >= full:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _tapered(batches: Iterable[list[_Kind]]) -> Iterator[list[_Kind]]:
    """The last full batch and what follows it are cut in quarters, so that the workers finish together."""
    held: list[_Kind] = []
    for batch in batches:
        if held and sum(map(_size, batch)) >= _BATCH_SIZE:
            yield held
            held = []
        held += batch
    yield from _batches(held, _BATCH_SIZE / 4)


def _size(conversation: Conversation) -> float:
    beside = len(conversation.system or "") + sum(len(u.arguments) + len(u.result or "") for u in conversation.tools)
    return sum(_SIZE_OF_A_TURN + len(turn.text) for turn in conversation.turns) + _SIZE_BESIDE * beside
