"""Further examples made from a good reply, for a model that reads it in its context."""

import random
import re
from dataclasses import replace

from dissat.conversation import Turn
from dissat.scoring.problems import CONTRADICTS_CONTEXT
from dissat_training.corpora.names import another_person
from dissat_training.predictor import faults
from dissat_training.predictor.examples import PLAIN_SCALE, Example, Rating

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_VALUE = re.compile(rf"(?<![\w.,])(?:[1-9]\d{{1,5}}|[2-9](?= ?[ap]m)|{'|'.join(_DAYS)})\b(?![.,]\d)")
_OPEN_WORDS = (
    "the|a|an|to|and|of|with|your|because|which|if|for|by|is|or|but|at|from|into|its|their|our|my|will|are|has|been"
    "|than|until|unless|when|where|whether|each|every|should|would|must|be|within|between|I|we|I'll|you'll|it's"
)
# After one of these, more must follow.
_UNFINISHED = re.compile(rf"(?: (?:{_OPEN_WORDS})|[a-z*][:,])(?=\s+\S)")
_AGAIN = (
    "Sorry, what was that?", "Could you repeat that?", "say again", "I didn't catch that", "Come again?",
    "one more time please", "repeat that", "Sorry, I missed that. Again?", "Pardon?", "tell me again",
    "Would you mind saying it once more?", "you broke up, say that again", "read that back to me", "sorry, when?",
)  # fmt: skip
_SHARE_AGAIN, _SHARE_CHANGED, _SHARE_CUT = 0.12, 0.3, 0.13
_SHARE_RENAMED = 0.35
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
    if (ends := [match.end() for match in _UNFINISHED.finditer(real, len(real) // 3)]) and rng.random() < _SHARE_CUT:
        return _with_bad(example, real[: rng.choice(ends)], "cut_off")
    return example


def renamed(example: Example, rng: random.Random) -> Example:
    """Now and then with other people's names throughout, so that no name bears on a risk."""
    if rng.random() >= _SHARE_RENAMED:
        return example
    given = [text for use in example.tools for text in (use.arguments, use.result) if text]
    texts = [example.system or "", *(turn.text for turn in example.context), *given, *example.replies]
    new = {"": "", **dict(zip(texts, another_person(texts, rng), strict=True))}
    return replace(
        example,
        context=tuple(replace(turn, text=new[turn.text]) for turn in example.context),
        system=example.system and new[example.system],
        tools=tuple(replace(u, arguments=new[u.arguments], result=u.result and new[u.result]) for u in example.tools),
        good=tuple((new[text], trust) for text, trust in example.good),
        bad=tuple(new[text] for text in example.bad),
        ratings=tuple(rating._replace(text=new[rating.text]) for rating in example.ratings),
        problems=tuple((new[text], targets) for text, targets in example.problems),
    )


def _changed(text: str, value: re.Match[str], rng: random.Random) -> str:
    digits = len(value[0])
    choices = _DAYS if value[0] in _DAYS else [str(rng.randrange(10 ** (digits - 1), 10**digits)) for _ in range(20)]
    other = rng.choice([choice for choice in choices if choice != value[0]])
    return text[: value.start()] + other + text[value.end() :]


def _with_bad(example: Example, text: str, fault: str) -> Example:
    ratings = (*example.ratings, Rating(text, 0.95, _WEIGHT, PLAIN_SCALE))
    problems = (*example.problems, (text, faults.of_kind(fault)))
    return replace(example, bad=(*example.bad, text), ratings=ratings, problems=problems)
