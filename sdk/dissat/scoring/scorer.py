"""`DissatScorer`: the risk that each candidate reply annoys the user."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from dissat.batches import batched
from dissat.conversation import Conversation
from dissat.engine.bundle import Bundle, open_bundle
from dissat.engine.devices import Device, onnxruntime
from dissat.engine.hub import locate
from dissat.engine.level import Level, level_of
from dissat.errors import InputError, InputTypeError, located
from dissat.escaping import well_formed
from dissat.readability import readable
from dissat.reading.candidates import GivenReply, read_candidates
from dissat.reading.messages import read_conversation
from dissat.reading.roles import Roles
from dissat.scoring import repeats
from dissat.scoring.order import in_order
from dissat.scoring.watch import Watch
from dissat.threads import in_thread, meanwhile

if TYPE_CHECKING:  # See `_text_side`.
    from dissat.engine.packing import Ids, Packer
    from dissat.engine.tokenizer import Tokens
    from dissat.scoring.model import Prepared
    from dissat.scoring.runs import RawRisk

_log = logging.getLogger(__name__)
_REQUESTS_AT_ONCE = 256

_Given = tuple[Conversation, list[GivenReply]]


@dataclass(frozen=True, slots=True)
class RankedReply:
    """One candidate with its risk.

    `index` is its place among the candidates as given. `p_dissatisfied` is `None` if it only calls a tool,
    and 1.0 if it is blank. `truncated` says that it was judged on its opening and its end alone.
    `problems` has a probability for each problem that the model names. It is `None` if there was no text to judge,
    or if the model names none. `readable` is false if the reply or the last turn is not English: its risk then means
    little.
    """

    text: str
    index: int
    p_dissatisfied: float | None
    truncated: bool
    problems: dict[str, float] | None = field(default=None, hash=False)
    readable: bool = True

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"text": well_formed(self.text)}


class _Context(NamedTuple):
    prepared: "Prepared"
    # From before the turns that the model reads.
    earlier: repeats.EarlierReplies
    readable: bool


class DissatScorer:
    """Ranks an assistant's candidate replies.

    >>> scorer = DissatScorer()
    >>> scorer.rank("My dog died this morning.", ["Cool! Do you have any pets?", "I'm so sorry."])[0].text
    "I'm so sorry."

    Args:
        model: A bundle's folder or a hub id; by default the model in the wheel.
        device: `"auto"` uses CUDA where it works. `"cuda"` raises where it does not.
        threads: CPU threads for one call; by default the available cores, up to four.
        revision: A hub model's branch, tag or commit.
        roles: Your own role names, such as `{"Kunde": "user"}`.

    Raises:
        NotFoundError: `model` is neither a folder nor a hub id.
        BundleError: The bundle is damaged, of another kind, or from a newer release.
        DownloadError: A hub model cannot be fetched, and is not in the cache.
        DeviceError: `device` is `"cuda"`, and CUDA does not work.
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
        with meanwhile(onnxruntime):
            bundle = open_bundle(locate(model, revision, "predictor"), "predictor")
        from dissat.engine.runtime import open_session  # It needs numpy, which has come with the runtime.

        with meanwhile(partial(_text_side, bundle)):
            session = open_session(bundle, device, threads)
            from dissat.scoring.model import ScorerModel

            self._model = ScorerModel(bundle, session)
        self._level = level_of(bundle)
        self._warned = False
        folder = None if model is None else bundle.folder
        self._settings = {"model": folder, "device": device, "threads": threads, "roles": dict(roles or {})}

    @property
    def device(self) -> str:
        """Where the model really runs: `"cpu"` or `"cuda"`."""
        return self._model.session.device

    def rank(self, conversation: Any, candidates: Iterable[Any], top_k: int | None = None) -> list[RankedReply]:
        """The candidates, lowest risk first; then those that only call a tool; then blank ones.

        Where most candidates call a tool, those that make the commonest call come first. Ties keep their order.

        Args:
            conversation: A string, a list of strings that ends with the user's turn, or messages in any client's
                form, with their system prompt and tool results.
            candidates: Strings or messages, or a client's whole response.
            top_k: How many to return; by default all.

        Raises:
            InputError: An argument is of no known form, or past a limit.

        >>> ranked = DissatScorer().rank(["Where is my order?"], ["", "It ships tomorrow."])
        >>> [reply.index for reply in ranked]
        [1, 0]
        """
        _check_top_k(top_k)
        return next(self._ranked([self._read(conversation, candidates)], top_k))

    def score(self, conversation: Any, candidates: Iterable[Any]) -> list[float | None]:
        """Each candidate's `p_dissatisfied`, in the order given. Its arguments and errors are those of `rank()`.

        >>> apt, odd = DissatScorer().score("What time is it?", ["It's ten past four.", "I like turtles."])
        >>> apt < odd
        True
        """
        return [reply.p_dissatisfied for reply in self._judge([self._read(conversation, candidates)])[0]]

    def rank_many(
        self, conversations: Iterable[Any], candidates: Iterable[Iterable[Any]], top_k: int | None = None
    ) -> list[list[RankedReply]]:
        """What `rank()` gives for each conversation with its own list of candidates, in order.

        A turn that neighbouring requests share is read once.

        Args:
            conversations: One for each request, in any form that `rank()` takes.
            candidates: A list of replies, or a client's response, for each conversation.
            top_k: How many to return for each; by default all.

        Raises:
            InputError: The two lists differ in length, or a request is bad. The error gives its number.

        >>> first, second = DissatScorer().rank_many(["Hi!", "Bye."], [["Hello!"], ["Goodbye!", "Hello!"]])
        >>> len(first), len(second)
        (1, 2)
        """
        _check_top_k(top_k)
        # All are read first, so that a bad one is refused before any work is done.
        requests = list(self._read_many(_listed(conversations, "conversations"), _listed(candidates, "candidates")))
        return [replies for batch in batched(requests, _REQUESTS_AT_ONCE) for replies in self._ranked(batch, top_k)]

    def watch(self, conversation: Any) -> Watch[RankedReply]:
        """Judges one reply to `conversation` while it is streamed. The conversation is read once, now.

        Args:
            conversation: Everything before the reply, in any form that `rank()` takes.

        Raises:
            InputError: The conversation is of no known form, or past a limit.

        >>> watch = DissatScorer().watch("When do you close?")
        >>> watch.feed("We close"), watch.feed(" at six. See").text, watch.close().text
        (None, 'We close at six.', 'We close at six. See')
        """
        context = self._context(self._read(conversation, [])[0])
        return Watch(lambda text, finished: self._judge_in([(context, [GivenReply(text)])], finished)[0][0])

    async def rank_async(
        self, conversation: Any, candidates: Iterable[Any], top_k: int | None = None
    ) -> list[RankedReply]:
        """`rank()` on a worker thread, which leaves the event loop free."""
        return await in_thread(self.rank, conversation, candidates, top_k)

    async def score_async(self, conversation: Any, candidates: Iterable[Any]) -> list[float | None]:
        """`score()` on a worker thread."""
        return await in_thread(self.score, conversation, candidates)

    async def rank_many_async(
        self, conversations: Iterable[Any], candidates: Iterable[Iterable[Any]], top_k: int | None = None
    ) -> list[list[RankedReply]]:
        """`rank_many()` on a worker thread."""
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
        reach = repeats.REACH if self._model.problems else self._model.packer.layout.turns
        return read_conversation(conversation, self._roles, latest=reach), read_candidates(candidates)

    def _context(self, conversation: Conversation) -> _Context:
        turns, prepared = conversation.turns, self._model.prepare(conversation)
        unread = turns[max(0, len(turns) - repeats.REACH) : prepared.unread]
        earlier = repeats.EarlierReplies(turn.text for turn in unread if turn.role == "bot")
        return _Context(prepared, earlier, not turns or readable(turns[-1].text))

    def _judge(self, given: Sequence[_Given]) -> list[list[RankedReply]]:
        return self._judge_in([(self._context(conversation), candidates) for conversation, candidates in given])

    def _judge_in(
        self, requests: Sequence[tuple[_Context, list[GivenReply]]], finished: bool = True
    ) -> list[list[RankedReply]]:
        texts = {candidate.text for _, candidates in requests for candidate in candidates}
        # A reply of nothing but its control token is blank, whatever invisible characters it had.
        spoken = {text: tokens for text in texts if len((tokens := self._model.packer.reply(text)).ids) > 1}
        wanted = [(c.prepared, [spoken[one.text].ids for one in given if one.text in spoken]) for c, given in requests]
        verdicts = self._model.verdicts(wanted, finished)
        judged = zip(requests, verdicts, strict=True)
        results = [list(_results(*request, spoken, found, self._level)) for request, found in judged]
        if not self._warned and not all(reply.readable for replies in results for reply in replies):
            self._warned = True
            _log.warning(
                "some of this text is not English, so its risks mean little: see `readable`; this is logged once"
            )
        return results

    def _ranked(self, given: Sequence[_Given], top_k: int | None) -> Iterator[list[RankedReply]]:
        for (_, candidates), replies in zip(given, self._judge(given), strict=True):
            yield [replies[i] for i in in_order(candidates, [reply.p_dissatisfied for reply in replies])[:top_k]]

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        DissatScorer.__init__(self, **settings)


def _text_side(bundle: Bundle) -> "Packer":
    """The code and the vocabulary that turn text into the graph's inputs.

    They are loaded while the runtime opens the graph, which takes as long and leaves Python free.
    """
    import dissat.scoring.model  # noqa: F401
    from dissat.engine.packing import packer_for

    return packer_for(bundle)


def _check_top_k(top_k: int | None) -> None:
    if top_k is not None and (not isinstance(top_k, Integral) or top_k < 0):
        raise InputError(f"top_k is a whole number from 0, or None, not {top_k!r}")


def _listed(items: Iterable[Any], name: str) -> list[Any]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputTypeError(f"{name} is a list with an item for each request, not {type(items).__name__}")
    return list(items)


def _results(
    context: _Context,
    candidates: Sequence[GivenReply],
    spoken: Mapping[str, "Tokens"],
    verdicts: Mapping["Ids", "RawRisk"],
    level: Level,
) -> Iterator[RankedReply]:
    for i, candidate in enumerate(candidates):
        if tokens := spoken.get(candidate.text):
            risk, problems = context.earlier.weighed(verdicts[tokens.ids], candidate.text)
            legible = context.readable and readable(candidate.text)
            yield RankedReply(candidate.text, i, level(risk), tokens.truncated, problems and dict(problems), legible)
        else:
            yield RankedReply(candidate.text, i, None if candidate.calls else 1.0, False)
