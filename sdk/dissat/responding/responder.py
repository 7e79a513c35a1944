"""`Responder`: generate, filter, rank (See & Manning, sections 2 and 7)."""

import os
import random
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any, Literal, Protocol

from dissat.conversation import Conversation, as_messages
from dissat.engine.bundle import open_bundle
from dissat.engine.runtime import Device, open_session
from dissat.errors import InputError, InputTypeError
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.reading.messages import read_candidates, read_conversation
from dissat.reading.records import located
from dissat.reading.roles import Roles
from dissat.responding import filters
from dissat.responding.local import LocalGenerator, find_generator
from dissat.responding.remote import ChatServer
from dissat.responding.sampling import Sample, Sampling, whole_sentences
from dissat.responding.strategies import STRATEGIES, Candidate, Strategy, choose, few_questions
from dissat.scoring.scorer import DissatScorer
from dissat.threads import in_own_thread, in_thread, on_callers_loop

HandOver = Literal["wants_human", "stop", "negative_navigation", "no_candidates", "risky", "few_questions"]
Function = Callable[[list[dict[str, str]], int], Iterable[Any] | Coroutine[Any, Any, Iterable[Any]]]

_REQUESTS: tuple[HandOver, ...] = ("wants_human", "stop", "negative_navigation")
# Filtering and ranking get this share of a deadline, and at most these seconds.
_RESERVED_SHARE, _RESERVED_SECONDS = 0.2, 0.15


@dataclass(frozen=True, slots=True)
class Reply:
    """`text` is `None` if every candidate was dropped. `hand_over` is `None`, or why the assistant should take over.

    `candidates` come lowest risk first, and then those that were dropped.
    """

    text: str | None
    candidates: tuple[Candidate, ...]
    hand_over: HandOver | None

    def to_dict(self) -> dict[str, Any]:
        return {"text": self.text, "candidates": [c.to_dict() for c in self.candidates], "hand_over": self.hand_over}


class _Generator(Protocol):
    def sample(self, conversation: Conversation, how: Sampling) -> list[Sample]: ...


@dataclass(frozen=True)
class _Called:
    function: Function

    def sample(self, conversation: Conversation, how: Sampling) -> list[Sample]:
        replies = self.function(as_messages(conversation), how.samples)
        if isinstance(replies, Coroutine):
            replies = on_callers_loop(replies, "an async generator function needs respond_async()")
        if isinstance(replies, Iterator):
            replies = list(_until(how.until, islice(replies, how.samples)))
        with located("what the generator returned"):
            return [Sample(candidate.text) for candidate in read_candidates(replies)]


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
            replies. By default SmolLM2, exported on first use.
        strategy: `"rerank"`, `"chirpy"` or `"random"`.
        samples: How many replies to draw, with `temperature`, `top_p`, `max_tokens` and `seed`.
        max_risk: It hands over when every candidate's risk is above this.
        scorer: Your own, or one that you have loaded already; so is `labeller`.
        device: As for `DissatScorer`; so are `threads` and `roles`.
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
        max_risk: float = 0.6,
        scorer: DissatScorer | None = None,
        labeller: DissatLabeller | None = None,
        device: Device = "auto",
        threads: int | None = None,
        roles: Mapping[str, str] | None = None,
    ) -> None:
        if strategy not in STRATEGIES:
            raise InputError(f"strategy is one of {', '.join(STRATEGIES)}, not {strategy!r}")
        if not isinstance(max_risk, int | float | Real) or not 0 <= max_risk <= 1:
            raise InputError(f"max_risk is a number from 0 to 1, not {max_risk!r}")
        if not isinstance(scorer, DissatScorer | None) or not isinstance(labeller, DissatLabeller | None):
            raise InputTypeError('scorer is a DissatScorer and labeller a DissatLabeller, as in DissatScorer("folder")')
        self._how = Sampling(samples, temperature, top_p, max_tokens, seed)
        self._strategy, self._max_risk, self._roles = strategy, float(max_risk), Roles(roles)
        self._generator: _Generator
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
        }  # fmt: skip

    @property
    def device(self) -> str:
        """Where the generator really runs, or the scorer if the generator is a server or a function."""
        return self._generator.device if isinstance(self._generator, LocalGenerator) else self._scorer.device

    def respond(self, conversation: Any, *, deadline: float | None = None, seed: int | None = None) -> Reply:
        """The reply to a conversation, in any form that `DissatScorer.rank()` takes.

        `deadline` is in seconds from now: sampling stops short of it, and the best reply so far is returned.
        `seed` replaces the responder's for this call.

        >>> Responder(lambda messages, n: ["One moment."]).respond("get me a human").hand_over
        'wants_human'
        """
        return self._respond(conversation, _end_of_sampling(deadline), seed)

    async def respond_async(
        self, conversation: Any, *, deadline: float | None = None, seed: int | None = None
    ) -> Reply:
        """Here the generator may also be an `async` function, which runs on the caller's loop."""
        work = partial(self._respond, conversation, _end_of_sampling(deadline), seed)
        return await (in_own_thread(work) if isinstance(self._generator, _Called) else in_thread(work))

    def _respond(self, conversation: Any, until: float, seed: int | None) -> Reply:
        how = replace(self._how, seed=self._how.seed if seed is None else seed, until=until)
        read = read_conversation(conversation, self._roles)
        candidates = self._judge(read, self._generator.sample(read, how))
        text = choose(self._strategy, candidates, random.Random(None if how.seed is None else int(how.seed)))
        return Reply(text, candidates, self._requested(read) or self._lacking(candidates))

    def _judge(self, conversation: Conversation, samples: Sequence[Sample]) -> tuple[Candidate, ...]:
        texts = [(sample.text if sample.finished else whole_sentences(sample.text)).strip() for sample in samples]
        reasons = filters.reasons(texts, conversation.turns, self._labeller)
        kept = [i for i, reason in enumerate(reasons) if not reason]
        ranked = self._scorer.rank(conversation, [texts[i] for i in kept])
        return (
            *(Candidate(reply.text, kept[reply.index], reply.p_dissatisfied, None, reply.problems) for reply in ranked),
            *(Candidate(texts[i], i, None, reason) for i, reason in enumerate(reasons) if reason),
        )

    def _requested(self, conversation: Conversation) -> HandOver | None:
        if not conversation.turns or conversation.turns[-1].role != "user":
            return None
        types = self._labeller.label(conversation.turns[-1].text).types
        likeliest = max(_REQUESTS, key=types.__getitem__)
        return likeliest if types[likeliest] >= THRESHOLD else None

    def _lacking(self, candidates: Sequence[Candidate]) -> HandOver | None:
        if not candidates or (lowest := candidates[0].p_dissatisfied) is None:
            return "no_candidates"
        if lowest > self._max_risk:
            return "risky"
        return "few_questions" if self._strategy == "chirpy" and few_questions(candidates) else None

    def __getstate__(self) -> dict[str, Any]:
        return self._settings

    def __setstate__(self, settings: dict[str, Any]) -> None:
        Responder.__init__(self, **settings)


def _end_of_sampling(deadline: float | None) -> float:
    if deadline is None:
        return float("inf")
    if not isinstance(deadline, int | float | Real) or not deadline >= 0:
        raise InputError(f"deadline is a number of seconds from now, or None, not {deadline!r}")
    return time.monotonic() + deadline - min(_RESERVED_SHARE * deadline, _RESERVED_SECONDS)
