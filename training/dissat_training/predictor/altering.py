"""Further examples made from a good reply, for a model that reads it in its context."""

import random
import re
from dataclasses import replace

from dissat.conversation import Turn
from dissat.scoring.problems import CONTRADICTS_CONTEXT
from dissat_training.predictor import faults
from dissat_training.predictor.examples import PLAIN_SCALE, Example, Rating

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_VALUE = re.compile(rf"(?<![\w.,])(?:[1-9]\d{{1,5}}|[2-9](?= ?[ap]m)|{'|'.join(_DAYS)})\b(?![.,]\d)")
_UNFINISHED = re.compile(r" (?:the|a|an|to|and|of|with|your|because|which|if|for|by|is)(?= \w)")
_AGAIN = (
    "Sorry, what was that?", "Could you repeat that?", "say again", "I didn't catch that", "Come again?",
    "one more time please", "repeat that", "Sorry, I missed that. Again?", "Pardon?", "tell me again",
    "Would you mind saying it once more?", "you broke up, say that again", "read that back to me", "sorry, when?",
)  # fmt: skip
_SHARE_AGAIN, _SHARE_CHANGED, _SHARE_CUT = 0.12, 0.3, 0.08
_LONGEST_AGAIN = 200
_WEIGHT = 0.15


def altered(example: Example, real: str, rng: random.Random) -> Example:
    """`real` is its good reply. It may be asked for again, get a wrong value, or be cut off."""
    values = [*_VALUE.finditer(real)]
    if values and len(real) < _LONGEST_AGAIN and rng.random() < _SHARE_AGAIN:
        context = (*example.context, Turn("bot", real), Turn("user", rng.choice(_AGAIN)))
        again = Example(context, ((real, 1.0),), (), (Rating(real, 0.05, 3 * _WEIGHT, PLAIN_SCALE),))
        again = replace(again, problems=((real, faults.CLEAN),), system=example.system, tools=example.tools)
        return _with_bad(again, _changed(real, rng.choice(values), rng), CONTRADICTS_CONTEXT)
    known = " ".join([example.system or "", *(use.result or "" for use in example.tools[-2:])])
    if (grounded := [value for value in values if value[0] in known]) and rng.random() < _SHARE_CHANGED:
        return _with_bad(example, _changed(real, rng.choice(grounded), rng), CONTRADICTS_CONTEXT)
    if (ends := [match.end() for match in _UNFINISHED.finditer(real, len(real) // 2)]) and rng.random() < _SHARE_CUT:
        return _with_bad(example, real[: rng.choice(ends)], "cut_off")
    return example


def _changed(text: str, value: re.Match[str], rng: random.Random) -> str:
    digits = len(value[0])
    choices = _DAYS if value[0] in _DAYS else [str(rng.randrange(10 ** (digits - 1), 10**digits)) for _ in range(20)]
    other = rng.choice([choice for choice in choices if choice != value[0]])
    return text[: value.start()] + other + text[value.end() :]


def _with_bad(example: Example, text: str, fault: str) -> Example:
    ratings = (*example.ratings, Rating(text, 0.95, _WEIGHT, PLAIN_SCALE))
    problems = (*example.problems, (text, faults.of_kind(fault)))
    return replace(example, bad=(*example.bad, text), ratings=ratings, problems=problems)
