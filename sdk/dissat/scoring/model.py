"""A scorer's graph with what feeds it, whichever format its bundle has."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dissat.conversation import Conversation, Turn
from dissat.engine.bundle import MANIFEST, Bundle
from dissat.engine.encoded import AttendingGraph
from dissat.engine.packing import CHUNK_SLOTS, Ids, chunks, packer_for
from dissat.engine.runtime import Session
from dissat.errors import BundleError
from dissat.scoring.context import Passage, read_context
from dissat.scoring.marks import Marker
from dissat.scoring.problems import PAPER_PROBLEMS
from dissat.scoring.runs import LARGE_CALL_TOKENS, RawRisk, run_packed

# On the CPU, a large call is as fast in chunks of this size, which need less than half the working memory.
_LARGE_CALL_SLOTS = 384


@dataclass(frozen=True)
class ScorerDetails:
    """A scorer's part of its manifest, beside the layout."""

    # In the order of the graph's output, if it has that output.
    problems: tuple[str, ...] = PAPER_PROBLEMS


class Prepared(NamedTuple):
    """A conversation as the model reads it."""

    # Newest first.
    turns: tuple[Ids, ...]
    # How many of the conversation's turns lie before those.
    unread: int
    # For a model that attends.
    passages: tuple[Passage, ...] = ()
    marker: Marker | None = None


def _unread(turns: Sequence[Turn], packed: int) -> int:
    """Where the user has not spoken last, one of the packed turns only stands for their silence."""
    silent = not turns or turns[-1].role == "bot"
    return len(turns) - (packed - 1 if silent else packed)


class ScorerModel:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        self.session, self.packer = session, packer_for(bundle)
        layout = self.packer.layout
        self.problems = bundle.details(ScorerDetails).problems if "problems" in session.outputs else ()
        if layout.attends != ("marks" in session.inputs):
            raise BundleError(f'{bundle.folder / MANIFEST}: "layout" does not match the graph')
        self._graph = AttendingGraph(session, layout.control_id) if layout.attends else None

    def prepare(self, conversation: Conversation) -> Prepared:
        if not self._graph:
            turns = tuple(turn.ids for turn in self.packer.context(conversation.turns))
            return Prepared(turns, _unread(conversation.turns, len(turns)))
        passages, marker, answered = read_context(conversation, self.packer)
        turns = tuple(ids for kind, ids in passages if kind < self.packer.layout.turns)
        return Prepared(turns, _unread(answered, len(turns)), passages, marker)

    def verdicts(
        self, requests: Sequence[tuple[Prepared, Sequence[Ids]]], finished: bool = True
    ) -> list[dict[Ids, RawRisk]]:
        """For each context, a verdict on each of its replies. A model that does not attend takes all as finished."""
        if self._graph:
            return [dict(self._attended(context, replies, finished)) for context, replies in requests]
        wanted = [(context.turns, replies) for context, replies in requests]
        found = run_packed(self.session, wanted, self.packer.layout, self.problems)
        return [{reply: found[turns, reply] for reply in replies} for turns, replies in wanted]

    def risks(self, conversation: Conversation, texts: Iterable[str]) -> list[float]:
        """The graph's own risks, in order, to check a bundle by."""
        replies = [self.packer.reply(text).ids for text in texts]
        [found] = self.verdicts([(self.prepare(conversation), replies)])
        return [found[reply].risk for reply in replies]

    def _attended(self, context: Prepared, replies: Sequence[Ids], finished: bool) -> Iterator[tuple[Ids, RawRisk]]:
        assert self._graph and context.marker
        is_large = sum(map(len, replies)) > LARGE_CALL_TOKENS
        slots = _LARGE_CALL_SLOTS if is_large and self.session.device == "cpu" else CHUNK_SLOTS
        for part in chunks([*{*replies}], slots):
            found = self._graph.judge(context.passages, len(context.turns), part, context.marker(part, finished))
            for reply, risk, problems in zip(part, *found, strict=True):
                yield reply, RawRisk(risk, dict(zip(self.problems, problems, strict=True)))
        if is_large:
            self._graph.shrink()
