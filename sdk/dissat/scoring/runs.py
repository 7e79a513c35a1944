"""Contexts and their replies, dealt into runs of the graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from dissat.conversation import Turn
from dissat.engine.packing import CHUNK_SLOTS, Context, Ids, Layout, Packer, chunks, pack_together
from dissat.engine.runtime import Session
from dissat.scoring.problems import PROBLEMS

# Each context is compared with each reply of its run, so the work on pairs grows with the square of this.
_MOST_CONTEXTS = 16
# A call with more tokens of replies hands its working memory back.
_LARGE_CALL_TOKENS = 4096

_Run = dict[Context, list[Ids]]


class Verdict(NamedTuple):
    risk: float
    # `None` from a model that names no problems.
    problems: dict[str, float] | None


def run_packed(
    session: Session, requests: Iterable[tuple[Context, Iterable[Ids]]], layout: Layout
) -> dict[tuple[Context, Ids], Verdict]:
    wanted: dict[Context, set[Ids]] = defaultdict(set)
    for context, replies in requests:
        wanted[context].update(replies)
    verdicts = {}
    runs = list(_runs(wanted, _MOST_CONTEXTS if "contexts" in session.inputs else 1))
    large = sum(len(reply) for replies in wanted.values() for reply in replies) > _LARGE_CALL_TOKENS
    for run in runs:
        column = {reply: i for i, reply in enumerate(dict.fromkeys(chain(*run.values())))}
        packed, shrink = pack_together([*run], [*column], layout), large and run is runs[-1]
        outputs = dict(zip(session.outputs, session.run(packed, shrink), strict=True))
        risks, problems = outputs["p_dissatisfied"], outputs.get("problems")
        for row, (context, replies) in enumerate(run.items()):
            for reply in replies:
                at = row * len(column) + column[reply]
                named = None if problems is None else dict(zip(PROBLEMS, problems[at].tolist(), strict=True))
                verdicts[context, reply] = Verdict(float(risks[at]), named)
    return verdicts


def risks_of(session: Session, packer: Packer, turns: Sequence[Turn], texts: Sequence[str]) -> list[float]:
    """The graph's own risks for one context, in order, to check a bundle by."""
    context = tuple(turn.ids for turn in packer.context(turns))
    replies = [packer.reply(text).ids for text in texts]
    verdicts = run_packed(session, [(context, replies)], packer.layout)
    return [verdicts[context, reply].risk for reply in replies]


def _runs(wanted: dict[Context, set[Ids]], most_contexts: int) -> Iterator[_Run]:
    run: _Run = {}
    for context, replies in wanted.items():
        for chunk in chunks(list(replies)):
            if run and (context in run or len(run) == most_contexts or not _fits(run | {context: chunk})):
                yield run
                run = {}
            run[context] = chunk
    if run:
        yield run


def _fits(run: _Run) -> bool:
    return _slots([*{*chain(*run)}]) + _slots([*{*chain(*run.values())}]) <= CHUNK_SLOTS


def _slots(rows: Sequence[Ids]) -> int:
    return len(rows) * max(map(len, rows))
