"""`DissatScorer`: the risk that each candidate reply annoys the user."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from dissat.batches import batched
from dissat.conversation import Turn
from dissat.engine.bundle import open_bundle
from dissat.engine.hub import locate
from dissat.engine.packing import Context, Ids, packer_for
from dissat.engine.runtime import Device, open_session
from dissat.engine.tokenizer import Tokens
from dissat.errors import InputError, InputTypeError
from dissat.reading.messages import Candidate, read_candidates, read_conversation
from dissat.reading.records import located
from dissat.reading.roles import Roles
from dissat.scoring import repeats
from dissat.scoring.runs import Verdict, run_packed
from dissat.threads import in_thread

_log = logging.getLogger(__name__)
_REQUESTS_AT_ONCE = 256

_Given = tuple[Sequence[Turn], list[Candidate]]


@dataclass(frozen=True, slots=True)
class RankedReply:
    """One candidate with its risk.

    `index` is its place among the candidates as given. `p_dissatisfied` is `None` if it only calls a tool,
    and 1.0 if it is blank. `truncated` says that it was judged on its opening and its end alone.
    `problems` has a probability for each of the seven bot errors and for `"user_unclear"`. It is `None` if there
    was no text to judge, or if the model names no problems.
    """

    text: str
    index: int
    p_dissatisfied: float | None
    truncated: bool
    problems: dict[str, float] | None = field(default=None, hash=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Request(NamedTuple):
    context: Context
    candidates: list[Candidate]
    # Those that have something to judge.
    spoken: dict[str, Tokens]
    # The bot's turns from before the context.
    earlier: list[str]


class DissatScorer:
    """Ranks an assistant's candidate replies.

    >>> scorer = DissatScorer()
    >>> scorer.rank("My dog died this morning.", ["Cool! Do you have any pets?", "I'm so sorry."])[0].text
    "I'm so sorry."

    Args:
        model: A bundle's folder or a hub id; by default the model in the wheel.
        device: `"auto"` uses CUDA where it works. `"cuda"` raises where it does not.
        threads: CPU threads for one call; by default the available cores, up to four.
        revision: A hub model's branch, tag or commit. It is fetched once, then read from the cache.
        roles: Your own role names, such as `{"Kunde": "user"}`.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "auto",
        threads: int | None = None,
        *,
        revision: str | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        self._roles = Roles(roles)
        bundle = open_bundle(locate(model, revision, "predictor"), "predictor")
        self._session = open_session(bundle, device, threads)
        self._packer = packer_for(bundle)
        self._warned = False
        folder = None if model is None else bundle.folder
        self._settings = {"model": folder, "device": device, "threads": threads, "roles": dict(roles or {})}

    @property
    def device(self) -> str:
        """Where the model really runs: `"cpu"` or `"cuda"`."""
        return self._session.device

    def rank(self, conversation: Any, candidates: Iterable[Any], top_k: int | None = None) -> list[RankedReply]:
        """The candidates, lowest risk first; then those that only call a tool; then blank ones.

        Ties keep their order. `conversation` is a string, a list of strings that ends with the user's
        turn, or messages in any client's form. A candidate is a string or a message.

        >>> ranked = DissatScorer().rank(["Where is my order?"], ["", "It ships tomorrow."])
        >>> [reply.index for reply in ranked]
        [1, 0]
        """
        _check_top_k(top_k)
        return sorted(self._judge([self._read(conversation, candidates)])[0], key=_standing)[:top_k]

    def score(self, conversation: Any, candidates: Iterable[Any]) -> list[float | None]:
        """Each candidate's `p_dissatisfied`, in the order given.

        >>> apt, odd = DissatScorer().score("What time is it?", ["It's ten past four.", "I like turtles."])
        >>> apt < odd
        True
        """
        return [reply.p_dissatisfied for reply in self._judge([self._read(conversation, candidates)])[0]]

    def rank_many(
        self, conversations: Iterable[Any], candidates: Iterable[Iterable[Any]], top_k: int | None = None
    ) -> list[list[RankedReply]]:
        """What `rank()` gives for each conversation with its own list of candidates, in order.

        Small requests share runs of the model, and a turn that neighbouring requests share is read once.

        >>> first, second = DissatScorer().rank_many(["Hi!", "Bye."], [["Hello!"], ["Goodbye!", "Hello!"]])
        >>> len(first), len(second)
        (1, 2)
        """
        _check_top_k(top_k)
        # All are read first, so that a bad one is refused before any work is done.
        requests = list(self._read_many(_listed(conversations, "conversations"), _listed(candidates, "candidates")))
        batches = batched(requests, _REQUESTS_AT_ONCE)
        return [sorted(replies, key=_standing)[:top_k] for batch in batches for replies in self._judge(batch)]

    async def rank_async(
        self, conversation: Any, candidates: Iterable[Any], top_k: int | None = None
    ) -> list[RankedReply]:
        """`rank()` on a worker thread, which leaves the event loop free. So are the other `_async` methods."""
        return await in_thread(self.rank, conversation, candidates, top_k)

    async def score_async(self, conversation: Any, candidates: Iterable[Any]) -> list[float | None]:
        return await in_thread(self.score, conversation, candidates)

    async def rank_many_async(
        self, conversations: Iterable[Any], candidates: Iterable[Iterable[Any]], top_k: int | None = None
    ) -> list[list[RankedReply]]:
        return await in_thread(self.rank_many, conversations, candidates, top_k)

    def _read_many(self, conversations: list[Any], candidates: list[Any]) -> Iterator[_Given]:
        if len(conversations) != len(candidates):
            raise InputError(
                f"{len(conversations)} conversations need as many lists of candidates, not {len(candidates)}"
            )
        for place, pair in enumerate(zip(conversations, candidates, strict=True)):
            with located(f"request {place}"):
                yield self._read(*pair)

    def _read(self, conversation: Any, candidates: Iterable[Any]) -> _Given:
        reach = repeats.REACH if "problems" in self._session.outputs else self._packer.layout.turns
        turns = read_conversation(conversation, self._roles, latest=reach).turns[-reach:]
        return turns, read_candidates(candidates)

    def _tokenized(self, turns: Sequence[Turn], given: list[Candidate]) -> _Request:
        context = self._packer.context(turns)
        replies = {text: self._packer.reply(text) for text in {candidate.text for candidate in given}}
        # A reply of nothing but its control token is blank, whatever invisible characters it had.
        spoken = {text: tokens for text, tokens in replies.items() if len(tokens.ids) > 1}
        if not self._warned and not all(tokens.readable for tokens in (context[0], *spoken.values())):
            self._warned = True
            _log.warning(
                "the model cannot read some of this text, so its risks mean little (the shipped model reads "
                "English only); this is logged once"
            )
        seen = len(context) - (not turns or turns[-1].role == "bot")
        earlier = [turn.text for turn in turns[: len(turns) - seen] if turn.role == "bot"]
        return _Request(tuple(tokens.ids for tokens in context), given, spoken, earlier)

    def _judge(self, given: Sequence[_Given]) -> list[list[RankedReply]]:
        requests = [self._tokenized(*request) for request in given]
        wanted = ((r.context, (tokens.ids for tokens in r.spoken.values())) for r in requests)
        verdicts = run_packed(self._session, wanted, self._packer.layout)
        return [list(_results(request, verdicts)) for request in requests]

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        DissatScorer.__init__(self, **settings)


def _check_top_k(top_k: int | None) -> None:
    if top_k is not None and (not isinstance(top_k, Integral) or top_k < 0):
        raise InputError(f"top_k is a whole number from 0, or None, not {top_k!r}")


def _listed(items: Iterable[Any], name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputTypeError(f"{name} is a list with an item for each request, not {type(items).__name__}")
    return list(items)


def _results(request: _Request, verdicts: Mapping[tuple[Context, Ids], Verdict]) -> Iterator[RankedReply]:
    said = repeats.Said(request.earlier)
    for i, candidate in enumerate(request.candidates):
        if tokens := request.spoken.get(candidate.text):
            risk, problems = said.weighed(verdicts[request.context, tokens.ids], candidate.text)
            yield RankedReply(candidate.text, i, risk, tokens.truncated, problems and dict(problems))
        else:
            yield RankedReply(candidate.text, i, None if candidate.only_calls_tool else 1.0, False)


def _standing(reply: RankedReply) -> float:
    """The graph keeps a scored reply's risk under 1, so tool calls fit between those and blanks."""
    if reply.p_dissatisfied is None:
        return 1.0
    return 2.0 if reply.p_dissatisfied == 1 else reply.p_dissatisfied
