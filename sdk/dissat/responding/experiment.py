"""A blind comparison of two strategies, kept in a file (See & Manning, section 7)."""

import json
import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dissat.conversation import Conversation, as_messages
from dissat.errors import InputError
from dissat.reading.messages import read_conversation
from dissat.reading.records import located, read_records
from dissat.responding.responder import Responder
from dissat.responding.strategies import Strategy, choose
from dissat.storage import staged_file

FORMAT_VERSION = 1
TIE, SAME, LEFT_OUT = "tie", "same", "left out"
_Z = 1.96


@dataclass
class Trial:
    conversation: list[dict[str, str]]
    seed: int
    # By strategy, in the order in which they are shown.
    replies: dict[str, str] | None = None
    # A strategy, TIE, SAME where both chose one reply, or LEFT_OUT.
    verdict: str | None = None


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
        rng = random.Random(seed)
        return cls(strategies, settings, [Trial(as_messages(context), rng.getrandbits(31)) for context in contexts])

    @classmethod
    def load(cls, path: Path) -> "Experiment":
        records = read_records(path)
        place, header = next(records, (str(path), None))
        if not isinstance(header, dict) or header.keys() != {"format_version", "strategies", "settings"}:
            raise InputError(f"{place}: this is not an experiment of dissat ab; choose another --out")
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(f"{place}: this dissat reads format {FORMAT_VERSION} only; upgrade dissat")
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
        trial.conversation = as_messages(read_conversation(trial.conversation))
        if trial.verdict not in (verdicts := (None, *self.strategies, TIE, SAME, LEFT_OUT)):
            raise InputError(f"the verdict is one of {json.dumps(verdicts)}, not {trial.verdict!r}")
        if trial.replies is not None and (
            not isinstance(trial.replies, dict) or {*trial.replies} != {*self.strategies}
        ):
            raise InputError(f"replies has a text for each of {' and '.join(self.strategies)}")
        return trial

    def save(self, path: Path) -> None:
        header = {"format_version": FORMAT_VERSION, "strategies": self.strategies, "settings": self.settings}
        with staged_file(path) as staging:
            staging.write_text("".join(json.dumps(line) + "\n" for line in (header, *map(asdict, self.trials))))

    def prepare(self, trial: Trial, responder: Responder) -> None:
        """Both strategies choose among the same samples. As in the paper, `random` takes one of the others."""
        rng = random.Random(trial.seed)
        candidates = responder.respond(trial.conversation, seed=trial.seed).candidates
        replies: dict[str, str] = {}
        for strategy in sorted(self.strategies, key=lambda name: name == "random"):
            if strategy == "random":
                candidates = tuple(
                    replace(c, dropped="duplicate") if c.text in replies.values() else c for c in candidates
                )
            if (text := choose(strategy, candidates, rng)) is None:
                trial.verdict = LEFT_OUT
                return
            replies[strategy] = text
        trial.replies = dict(rng.sample(sorted(replies.items()), 2))
        trial.verdict = SAME if len(set(replies.values())) == 1 else None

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
            "to_go": counts[None],
            "outcomes": {name: {"count": n, **_share(n, judged)} for name, n in outcomes.items()} if judged else {},
            "p_one_sided": _at_least(counts[first], decided),
            "p_two_sided": min(1.0, 2 * _at_least(max(counts[first], counts[second]), decided)),
        }


def _at_least(heads: int, tosses: int) -> float:
    chance: float = sum(math.comb(tosses, k) for k in range(heads, tosses + 1)) / 2**tosses
    return chance


def _share(count: int, total: int) -> dict[str, float]:
    centre = (count + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(count * (total - count) / total + _Z**2 / 4) / (total + _Z**2)
    return {"share": count / total, "low": max(0, centre - reach), "high": min(1, centre + reach)}
