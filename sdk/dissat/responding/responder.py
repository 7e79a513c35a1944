"""`Responder`: generate, filter, rank (See & Manning, sections 2 and 7)."""

import json
import logging
import os
import random
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any, Literal, Protocol

from dissat.conversation import Conversation
from dissat.engine.bundle import open_bundle
from dissat.engine.devices import Device
from dissat.engine.runtime import open_session
from dissat.errors import InputError, InputTypeError, ServerError, located
from dissat.escaping import well_formed
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.labelling.turns import context_at
from dissat.reading.objects import json_text
from dissat.reading.roles import Roles
from dissat.responding.advice import advice_after
from dissat.responding.filters import Filter, Filters
from dissat.responding.finding import find_generator
from dissat.responding.judging import Judging
from dissat.responding.local import LocalGenerator
from dissat.responding.remote import ChatServer, ServerGenerator
from dissat.responding.request import ChatMessage, Request
from dissat.responding.samples import Sample, read_samples
from dissat.responding.sampling import Sampling
from dissat.responding.strategies import STRATEGIES, Candidate, Strategy, choose, few_questions
from dissat.scoring.scorer import DissatScorer
from dissat.threads import in_own_thread, in_thread, on_callers_loop

HandOver = Literal["wants_human", "stop", "negative_navigation", "no_candidates", "risky", "few_questions"]
Function = Callable[[list[ChatMessage], int], Iterable[Any] | Coroutine[Any, Any, Iterable[Any]]]

_log = logging.getLogger(__name__)
_REQUESTS: tuple[HandOver, ...] = ("wants_human", "stop", "negative_navigation")
# Filtering and ranking get this share of a deadline, and at most these seconds.
_RESERVED_SHARE, _RESERVED_SECONDS = 0.2, 0.15


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is `None` if every candidate was dropped. `hand_over` is `None`, or why the assistant should take over.

    `candidates` come best first, and then those that were dropped. `message` is the chosen sample as the generator
    gave it, ready to append to the history; if it only calls a tool, `text` is empty. `samples` is how many were drawn.
    """

    text: str | None
    candidates: tuple[Candidate, ...]
    hand_over: HandOver | None
    message: Any = field(default=None, hash=False)
    samples: int = 0

    def to_dict(self) -> dict[str, Any]:
        return {
            "text": self.text and well_formed(self.text),
            "candidates": [candidate.to_dict() for candidate in self.candidates],
            "hand_over": self.hand_over,
            "message": json.loads(well_formed(json_text([self.message])))[0],
            "samples": self.samples,
        }


class _Generator(Protocol):
    def sample(self, request: Request, how: Sampling) -> list[Sample]: ...


@dataclass(frozen=True)
class _Called:
    function: Function

    def sample(self, request: Request, how: Sampling) -> list[Sample]:
        replies = self.function(request.messages(), how.samples)
        if isinstance(replies, Coroutine):
            replies = on_callers_loop(replies, "an async generator function needs respond_async()")
        if isinstance(replies, Iterator):
            replies = list(_until(how.until, islice(replies, how.samples)))
        with located("what the generator returned"):
            return read_samples(replies)


def _until(moment: float, items: Iterator[Any]) -> Iterator[Any]:
    for item in items:
        yield item
        if time.monotonic() >= moment:
            return


class Responder:
    """Takes an assistant's whole turn. It remembers no conversation.

    >>> responder = Responder(generator=lambda messages, n: ["", "I like trains.", "Oh no. Is it badly hurt?"])
    >>> responder.respond("My cat hurt its paw.").text
    'Oh no. Is it badly hurt?'

    Args:
        generator: A bundle's folder, a causal model's hub id, a `ChatServer`, or `f(messages, n)` that gives
            replies. By default SmolLM2, which is fetched on first use.
        strategy: `"rerank"`, `"chirpy"` or `"random"`.
        samples: How many replies to draw, with `temperature`, `top_p`, `max_tokens` and `seed`.
        max_risk: It hands over when every candidate's risk is above this.
        accept: Draw one sample at a time, up to `samples`, and stop at the first whose risk is no higher than this.
            The generator is told what was wrong with the one before.
        filters: Your own functions `f(text, conversation)`, which give a reason to drop a sample, or `None`.
        scorer: Your own, or one that you have loaded already; so is `labeller`.
        device: As for `DissatScorer`; so are `threads` and `roles`.

    Raises:
        InputError: An option has no such value.
        DownloadError: A hub model could not be fetched.
        MissingExtraError: A hub model has to be exported first, and the `export` extra is not installed.
        DissatError: A model cannot be loaded, for the other reasons that `DissatScorer` lists.
    """

    def __init__(
        self,
        generator: str | os.PathLike[str] | ChatServer | Function | None = None,
        *,
        strategy: Strategy = "rerank",
        samples: int = 20,
        temperature: float = 0.7,
        top_p: float = 0.9,
        max_tokens: int | None = None,
        seed: int | None = None,
        max_risk: float = 0.8,
        accept: float | None = None,
        filters: Sequence[Filter] = (),
        scorer: DissatScorer | None = None,
        labeller: DissatLabeller | None = None,
        device: Device = "auto",
        threads: int | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        if strategy not in STRATEGIES:
            raise InputError(f"strategy is one of {', '.join(STRATEGIES)}, not {strategy!r}")
        for name, risk in (("max_risk", max_risk), ("accept", 0 if accept is None else accept)):
            if not isinstance(risk, int | float | Real) or not 0 <= risk <= 1:
                raise InputError(f"{name} is a number from 0 to 1, not {risk!r}")
        if accept is not None and strategy != "rerank":
            raise InputError(f'accept goes by the risk, so it needs strategy="rerank", not {strategy!r}')
        if not isinstance(filters, list | tuple) or not all(map(callable, filters)):
            raise InputTypeError("filters is a list of functions f(text, conversation)")
        if not isinstance(scorer, DissatScorer | None) or not isinstance(labeller, DissatLabeller | None):
            raise InputTypeError('scorer is a DissatScorer and labeller a DissatLabeller, as in DissatScorer("folder")')
        self._how = Sampling(samples, temperature, top_p, max_tokens, seed)
        self._strategy, self._max_risk, self._roles = strategy, float(max_risk), Roles(roles)
        self._accept, self._filters = accept, tuple(filters)
        self._generator: _Generator | ChatServer
        if isinstance(generator, str | os.PathLike | None):
            bundle = open_bundle(find_generator(generator), "generator")
            self._generator = LocalGenerator(bundle, open_session(bundle, device, threads))
            self._generator.check(self._how)
            generator = bundle.folder
        elif isinstance(generator, ChatServer):
            self._generator = generator
        elif callable(generator):
            self._generator = _Called(generator)
        else:
            raise InputTypeError(f"generator is a folder, a hub id, a ChatServer or a function, not {generator!r}")
        self._scorer = scorer or DissatScorer(None, device, threads)
        self._labeller = labeller or DissatLabeller(None, device, threads)
        self._settings: dict[str, Any] = {
            "generator": generator, "strategy": strategy, "samples": samples, "temperature": temperature,
            "top_p": top_p, "max_tokens": max_tokens, "seed": seed, "max_risk": max_risk, "scorer": self._scorer,
            "labeller": self._labeller, "device": device, "threads": threads, "roles": dict(roles or {}),
            "accept": accept, "filters": self._filters,
        }  # fmt: skip

    @property
    def device(self) -> str:
        """Where the generator really runs, or the scorer if the generator is a server or a function."""
        return self._generator.device if isinstance(self._generator, LocalGenerator) else self._scorer.device

    def respond(self, conversation: Any, *, deadline: float | None = None, seed: int | None = None) -> Reply:
        """The reply to a conversation, in any form that `DissatScorer.rank()` takes.

        >>> Responder(lambda messages, n: ["One moment."]).respond("get me a human").hand_over
        'wants_human'

        Args:
            conversation: The generator gets it whole, with its system prompt, tool calls and results.
            deadline: Seconds from now. Sampling stops short of it, and the best reply so far is returned.
            seed: Replaces the responder's for this call.

        Raises:
            InputError: The conversation, or what a function of yours returned, is of no known form.
            ServerError: A `ChatServer` gave no sample.
        """
        return self._respond(conversation, _end_of_sampling(deadline), seed)

    async def respond_async(
        self, conversation: Any, *, deadline: float | None = None, seed: int | None = None
    ) -> Reply:
        """`respond()`, in a thread. The generator may also be an `async` function, which runs on the caller's loop."""
        work = partial(self._respond, conversation, _end_of_sampling(deadline), seed)
        return await (in_own_thread(work) if isinstance(self._generator, _Called) else in_thread(work))

    def _respond(self, given: Any, until: float, seed: int | None) -> Reply:
        how = replace(self._how, seed=self._how.seed if seed is None else seed, until=until)
        given = list(given) if isinstance(given, Iterator) else given
        request = Request.of(given, self._roles)
        filters = Filters(request.conversation, given, self._labeller, self._filters, self._strategy == "chirpy")
        judging = Judging(request.conversation, self._scorer, filters)
        generator = ServerGenerator(self._generator) if isinstance(self._generator, ChatServer) else self._generator
        accepted = None
        if self._accept is None:
            judging.add(generator.sample(request, how))
        else:
            accepted = _first_accepted(generator, request, how, judging, self._accept)
        candidates = judging.candidates()
        if accepted:
            candidates = (accepted, *(candidate for candidate in candidates if candidate is not accepted))
        hand_over = self._requested(request.conversation) or self._lacking(candidates, judging)
        chosen = choose(self._strategy, candidates, random.Random(None if how.seed is None else int(how.seed)))
        if chosen is None:
            return Reply(None, candidates, hand_over, None, len(candidates))
        has_strings = isinstance(given, list | tuple) and bool(given) and isinstance(given[-1], str)
        message = _message(judging.samples[chosen.index], has_strings)
        return Reply(chosen.text, candidates, hand_over, message, len(candidates))

    def _requested(self, conversation: Conversation) -> HandOver | None:
        turns = conversation.turns
        if not turns or turns[-1].role != "user":
            return None
        label = self._labeller.label(turns[-1].text, context_at(conversation, len(turns) - 1))
        likeliest = max(_REQUESTS, key=label.types.__getitem__)
        return likeliest if label.readable and label.types[likeliest] >= THRESHOLD else None

    def _lacking(self, candidates: Sequence[Candidate], judging: Judging) -> HandOver | None:
        if not candidates or candidates[0].dropped:
            return "no_candidates"
        if candidates[0].calls:
            return None
        if judging.exceeds(candidates[0], self._max_risk):
            return "risky"
        return "few_questions" if self._strategy == "chirpy" and few_questions(candidates) else None

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Responder.__init__(self, **settings)


def _first_accepted(
    generator: _Generator, request: Request, how: Sampling, judging: Judging, risk: float
) -> Candidate | None:
    while len(judging.samples) < how.samples:
        drawn = len(judging.samples)
        seed = None if how.seed is None else (int(how.seed) + drawn) % 2**64
        try:
            verdicts = judging.add(generator.sample(request, replace(how, samples=1, seed=seed)))
        except ServerError as error:
            if not drawn:
                raise
            _log.warning("going on with %d of %d samples: %s", drawn, how.samples, error)
            break
        if good := [verdict for verdict in verdicts if not verdict.dropped and not judging.exceeds(verdict, risk)]:
            return min(good, key=lambda verdict: verdict.p_dissatisfied or 0)
        if not verdicts or time.monotonic() >= how.until:
            break
        request = replace(request, advice=advice_after(verdicts[-1]))
    return None


def _message(sample: Sample, has_strings: bool) -> Any:
    """A history of plain strings can take only another."""
    if has_strings and not sample.calls:
        return sample.text
    return {"role": "assistant", "content": sample.text} if sample.message is None else sample.message


def _end_of_sampling(deadline: float | None) -> float:
    if deadline is None:
        return float("inf")
    if not isinstance(deadline, int | float | Real) or not deadline >= 0:
        raise InputError(f"deadline is a number of seconds from now, or None, not {deadline!r}")
    return time.monotonic() + deadline - min(_RESERVED_SHARE * deadline, _RESERVED_SECONDS)
