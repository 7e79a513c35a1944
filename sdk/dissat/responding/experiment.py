"""A blind comparison of two strategies, kept in a file (See & Manning, section 7)."""

import json
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from dissat.conversation import Conversation
from dissat.errors import InputError, located
from dissat.masking import masked
from dissat.reading.messages import read_conversation
from dissat.reading.objects import listed
from dissat.reading.records import read_records
from dissat.responding.endpoint import shown_address
from dissat.responding.repetition import UsedTrigrams
from dissat.responding.request import ChatMessage, Request
from dissat.responding.responder import Responder
from dissat.responding.strategies import Candidate, Strategy, choose, described
from dissat.storage import locked, staged_file

FORMAT_VERSION = 1
TIE, SAME, LEFT_OUT = "tie", "same", "left out"
_Z = 1.96


@dataclass
class Trial:
    conversation: list[ChatMessage]
    seed: int
    # By strategy, in the order in which they are shown.
    replies: dict[str, str] | None = None
    # A strategy, TIE, SAME where both chose one reply, or LEFT_OUT.
    verdict: str | None = None
    # Of those who judged it at the same time as another, and answered later. A context counts only once.
    later_verdicts: list[str] = field(default_factory=list)

    def show(self, replies: dict[str, str] | None) -> None:
        """Puts the replies in a shuffled order. `None` says that a strategy had none."""
        if replies is None:
            self.verdict = LEFT_OUT
        else:
            self.replies = dict(random.Random(f"sides {self.seed}").sample(sorted(replies.items()), 2))
            self.verdict = SAME if len(set(replies.values())) == 1 else None


@dataclass
class Experiment:
    strategies: Sequence[Strategy]
    # What the replies depend on. A run goes on only under the same.
    settings: dict[str, Any]
    trials: list[Trial]

    @classmethod
    def start(
        cls, strategies: Sequence[Strategy], settings: dict[str, Any], contexts: Iterable[Conversation], seed: int
    ) -> "Experiment":
        """The file is passed round among judges, so the contexts are masked."""
        rng = random.Random(seed)
        trials = [Trial(Request(_masked(context)).messages(), rng.getrandbits(31)) for context in contexts]
        return cls(strategies, settings, trials)

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        records = read_records(path)
        place, header = next(records, (str(path), None))
        if not isinstance(header, dict) or header.keys() != {"format_version", "strategies", "settings"}:
            raise InputError(f"{place}: this is not an experiment of dissat ab; choose another --out")
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(f"{place}: this dissat reads format {FORMAT_VERSION} only; upgrade dissat")
        if not isinstance(header["settings"], dict) or not _are_two_names(header["strategies"]):
            raise InputError(f"{place}: an experiment has two strategies, and a table of settings")
        experiment = cls(header["strategies"], header["settings"], [])
        for place, record in records:
            with located(place):
                experiment.trials.append(experiment._checked(record))
        return experiment

    def _checked(self, record: Any) -> Trial:
        try:
            trial = Trial(**record)
        except TypeError:
            raise InputError("a trial has conversation, seed, replies and verdict") from None
        trial.conversation = Request(read_conversation(trial.conversation)).messages()
        verdicts = (None, *self.strategies, TIE, SAME, LEFT_OUT)
        for verdict in (trial.verdict, *listed(trial.later_verdicts)):
            if verdict not in verdicts:
                raise InputError(f"the verdict is one of {json.dumps(verdicts)}, not {verdict!r}")
        trial.later_verdicts = list(listed(trial.later_verdicts))
        if trial.replies is not None and (
            not isinstance(trial.replies, dict) or {*trial.replies} != {*self.strategies}
        ):
            raise InputError(f"replies has a text for each of {' and '.join(self.strategies)}")
        return trial

    def create(self, path: Path) -> None:
        with locked(path):
            if path.exists():
                raise InputError(f"{path} has been begun meanwhile; run the command again to join in")
            self._write(path)

    def _write(self, path: Path) -> None:
        settings = dict(self.settings)
        if isinstance(server := settings.get("server"), str):
            settings["server"] = shown_address(server)
        header = {"format_version": FORMAT_VERSION, "strategies": self.strategies, "settings": settings}
        rows = [{name: value for name, value in asdict(trial).items() if value != []} for trial in self.trials]
        with staged_file(path) as staging:
            staging.write_text("".join(json.dumps(line) + "\n" for line in (header, *rows)))

    def _identity(self) -> object:
        settings = {name: value for name, value in self.settings.items() if name != "server"}
        return list(self.strategies), settings, [trial.seed for trial in self.trials]

    @contextmanager
    def _changing(self, path: Path, number: int) -> Iterator[Trial]:
        """Takes in what others have saved, and saves the change to one trial with it."""
        with locked(path):
            if path.exists():
                stored = Experiment.load(path)
                if stored._identity() != self._identity():
                    raise InputError(f"{path} now holds another experiment; the last answer was not saved")
                self.trials = stored.trials
            yield self.trials[number]
            self._write(path)

    def record(self, path: Path, number: int, verdict: str) -> None:
        with self._changing(path, number) as trial:
            if trial.verdict is None:
                trial.verdict = verdict
            else:
                trial.later_verdicts.append(verdict)

    def withdraw(self, path: Path, number: int, verdict: str) -> None:
        """Undoes one `record`, and leaves other judges' verdicts."""
        with self._changing(path, number) as trial:
            if verdict in trial.later_verdicts:
                trial.later_verdicts.remove(verdict)
            elif trial.verdict == verdict:
                trial.verdict = trial.later_verdicts.pop(0) if trial.later_verdicts else None

    def prepare(self, path: Path, number: int, responder: Responder) -> None:
        """Generates a trial's replies. If another judge has meanwhile, theirs stand."""
        trial = self.trials[number]
        if trial.replies is None and trial.verdict is None:
            replies = self._chosen(trial, responder.respond(trial.conversation, seed=trial.seed).candidates)
            with self._changing(path, number) as trial:
                if trial.replies is None and trial.verdict is None:
                    trial.show(replies)

    def _chosen(self, trial: Trial, candidates: Sequence[Candidate]) -> dict[str, str] | None:
        """Both strategies choose among the same samples. As in the paper, `random` takes one of the others."""
        rng, replies = random.Random(trial.seed), dict[str, str]()
        for strategy in sorted(self.strategies, key=lambda name: name == "random"):
            allowed = candidates
            if strategy == "random":
                allowed = [c for c in candidates if masked(described(c)) not in replies.values()]
            elif strategy == "chirpy":
                used = UsedTrigrams(read_conversation(trial.conversation))
                allowed = [replace(c, dropped="repetitive") if c.text in used else c for c in candidates]
            if (chosen := choose(strategy, allowed, rng)) is None:
                return None
            replies[strategy] = masked(described(chosen))
        return replies

    def results(self) -> dict[str, Any]:
        """Shares are of the judged contexts, with Wilson's 95% interval. The test leaves ties out."""
        counts = Counter(trial.verdict for trial in self.trials)
        first, second = self.strategies
        outcomes = {first: counts[first], second: counts[second], TIE: counts[TIE] + counts[SAME]}
        judged, decided = sum(outcomes.values()), counts[first] + counts[second]
        return {
            "judged": judged,
            "same_reply": counts[SAME],
            "left_out": counts[LEFT_OUT],
            "judged_again": sum(len(trial.later_verdicts) for trial in self.trials),
            "to_go": counts[None],
            "outcomes": {name: {"count": n, **_share(n, judged)} for name, n in outcomes.items()} if judged else {},
            "p_one_sided": _at_least(counts[first], decided),
            "p_two_sided": min(1.0, 2 * _at_least(max(counts[first], counts[second]), decided)),
        }


def _are_two_names(names: Any) -> bool:
    return isinstance(names, list) and len(names) == 2 and all(isinstance(name, str) for name in names)


def _masked(context: Conversation) -> Conversation:
    turns = tuple(replace(turn, text=masked(turn.text)) for turn in context.turns)
    tools = [replace(u, arguments=masked(u.arguments), result=u.result and masked(u.result)) for u in context.tools]
    return Conversation(turns, context.system and masked(context.system), tools=tuple(tools))


def _at_least(heads: int, tosses: int) -> float:
    chance: float = sum(math.comb(tosses, k) for k in range(heads, tosses + 1)) / 2**tosses
    return chance


def _share(count: int, total: int) -> dict[str, float]:
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return {"share": count / total, "low": max(0, centre - reach), "high": min(1, centre + reach)}
