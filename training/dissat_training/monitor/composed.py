"""Conversations put together by rule, for what the corpora lack: repeated commands, circles and failing tools."""

import random
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from dissat.conversation import ToolUse
from dissat.monitoring.attempts import Attempt, attempt
from dissat.monitoring.events import event
from dissat_training.monitor.labelled import CONTENTED, RECIPES, Labelled, part_of

_COMMAND_RUNS, _VARIED_RUNS, _CIRCLES, _TOOL_RUNS = 600, 150, 400, 1200
# The chance that a user is dissatisfied, by how often they have had to ask again.
_BY_RETRIES = (CONTENTED, 0.55, 0.85, 0.95)
_AFTER_A_RETRY = 0.15
_PLANTED_TURNS = 8

# What the user says, the chance that they are dissatisfied, and the reply.
_Exchange = tuple[str, float, str]


class _Composer:
    def __init__(self, seed: int) -> None:
        self._parts: dict[str, Any] = tomllib.loads((RECIPES / "commands.toml").read_text(encoding="utf-8"))
        self._rng = random.Random(seed)

    def _any(self, name: str) -> Any:
        return self._rng.choice(self._parts[name])

    def _filled(self, texts: Sequence[str], number: int, name: str | None = None) -> str:
        return self._rng.choice(texts).replace("{n}", str(number)).replace("{x}", name or self._any("names"))

    def varied(self) -> Iterator[_Exchange]:
        """One request, about one thing after another."""
        wording, reply = map(self._rng.choice, self._any("varied"))
        for number, name in enumerate(
            self._rng.sample(self._parts["names"], self._rng.randint(2, 6)), self._rng.randint(10, 20)
        ):
            yield self._filled([wording], number, name), CONTENTED, self._filled([reply], number, name)

    def commands(self) -> Iterator[_Exchange]:
        """All are carried out, but for one in some conversations, which the user then has to repeat."""
        rng, terse, chance = self._rng, self._rng.choice((0, 0, 0.3, 1)), CONTENTED
        fails = rng.random() < 0.3
        for _ in range(rng.randint(2, 5)):
            kind, number = rng.choice(("repeated", "single", "single")), rng.randint(2, 30)
            wordings, replies = self._any(kind)
            said = self._filled(wordings, number)
            reply = self._any("acknowledgements") if rng.random() < terse else self._filled(replies, number)
            if fails and rng.random() < 0.4:
                yield from self._retries([said], [self._any("failures") for _ in range(2)], reply)
                chance = _AFTER_A_RETRY
                continue
            same_reply = rng.random() < 0.3
            for more in range(rng.randint(1, 5) if kind == "repeated" else 1):
                yield said, chance, reply
                said, chance = said if rng.random() < 0.8 else self._filled(wordings, number), CONTENTED
                if not same_reply and reply not in self._parts["acknowledgements"]:
                    reply = self._filled(replies, number + more + 1)

    def circle(self) -> Iterator[_Exchange]:
        """A need that is met at once, or only after the user has put it several times."""
        for _ in range(self._rng.randint(0, 2)):
            *wordings, answer = self._any("needs")
            yield self._rng.choice(wordings), CONTENTED, answer
        *wordings, answer = self._any("needs")
        replies = [
            self._any(self._rng.choice(("evasions", "evasions", "failures"))) for _ in range(self._rng.randint(1, 3))
        ]
        yield from self._retries(self._rng.sample(wordings, self._rng.randint(1, len(wordings))), replies, answer)

    def _retries(self, wordings: Sequence[str], replies: Sequence[str], answer: str) -> Iterator[_Exchange]:
        last = self._rng.randint(1, len(_BY_RETRIES) - 1)
        for retries in range(last + 1):
            said = (self._any("again") if retries else "{}").format(wordings[retries % len(wordings)])
            solved = retries == last and self._rng.random() < 0.7
            yield said, _BY_RETRIES[retries], answer if solved else self._rng.choice(replies)
        if not solved:
            yield self._rng.choice(wordings), _BY_RETRIES[-1], answer

    def with_tools(self, calm: Labelled) -> Labelled:
        """Its opening, with calls planted in it. `targets.py` says what a run of failures does to the user."""
        rng = self._rng
        events = calm.events[: rng.randint(1, _PLANTED_TURNS)]
        places = [i for i, turn in enumerate(events) if turn.role == "bot" or i == len(events) - 1]
        stuck_from, same = rng.choice([None, *places[-2:], places[-1]]), rng.random() < 0.65
        for i in places:
            calls = [self._call(rng.randrange(4), rng.random() < 0.15) for _ in range(rng.choice((0, 1, 1, 2, 5, 12)))]
            if stuck_from is not None and i >= stuck_from:
                calls = calls if i == stuck_from else []
                calls += [
                    self._call(-1 if same else rng.randrange(50), True)
                    for _ in range(rng.choice((1, 1, 2, 2, 3, 4, 7)))
                ]
                calls += [self._call(-1, False)] if i == places[-1] and rng.random() < 0.25 else []
            events[i] = replace(events[i], attempts=tuple(calls))
        chances = {i: chance for i, chance in calm.dissatisfied.items() if i < len(events)}
        return Labelled("composed tools", events, "train", dissatisfied=chances)

    @staticmethod
    def _call(arguments: int, failed: bool) -> Attempt:
        return attempt(ToolUse("tool", str(arguments), "", failed=failed))


def composed(others: Sequence[Labelled], seed: int = 0) -> Iterator[Labelled]:
    """Tool calls are planted in those of `others` whose users are known to be calm at first."""
    composer = _Composer(seed)
    for source, count, compose in (
        ("composed commands", _COMMAND_RUNS, composer.commands),
        ("composed commands", _VARIED_RUNS, composer.varied),
        ("composed circles", _CIRCLES, composer.circle),
    ):
        for number in range(count):
            exchanges = list(compose())
            events = [turn for said, _, reply in exchanges for turn in (event("user", said), event("bot", reply))]
            chances = {2 * i: chance for i, (_, chance, _) in enumerate(exchanges)}
            yield Labelled(source, events, part_of(f"{source} {number}", False), dissatisfied=chances)
    others = [conversation for conversation in others if conversation.part == "train"]
    calm = [c for c in others if max((p for i, p in c.dissatisfied.items() if i < _PLANTED_TURNS), default=1) < 0.5]
    yield from map(composer.with_tools, random.Random(seed).sample(calm, min(len(calm), _TOOL_RUNS)))
