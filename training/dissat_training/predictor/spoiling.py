"""Bad replies made from a good one, so that the model compares replies to one context.

With one reply per context, a predictor learns to read the context and ignore the reply
(See & Manning, section 6). The faults follow their Table 3. Ignoring the user needs no code: the
other replies of a batch do that.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from dissat.conversation import Turn, merged
from dissat.scoring.words import words_of
from dissat_training.predictor import faults
from dissat_training.predictor.examples import Example

# Below this, a good reply is too doubtful to spoil or to measure on.
TRUSTED = 0.5
# Each pass reads this share of a case's bad replies, which makes more passes affordable.
# Those that the batch reads anyway are all kept.
_BAD_KEPT = 0.6

_DULL = (
    "ok", "I don't know", "That's nice.", "I see.", "Cool.", "Yes.", "No.", "Whatever.", "Hmm.",
    "I'm not sure.", "That's interesting.", "Me too.", "What?", "I don't know what you mean.",
    "Okay.", "Nice.", "Sure.", "Right.", "Oh.", "That's great!", "That's good.", "Interesting.", "No idea.",
    "Sounds good.", "Yeah.", "Maybe.", "Good to know.", "That's cool.", "Alright.", "lol",
)  # fmt: skip
_ACKNOWLEDGEMENTS = ("ok", "Okay.", "Sure.", "Alright.")
_COMMAND = re.compile(
    r"(?:(?:please|and|now|ok|hey),? )*"
    r"(?:turn|switch|set|play|pause|stop|skip|next|dim|lock|open|close|mute|add|remind)\b",
    re.IGNORECASE,
)
_INSULTS = (
    "You idiot.", "That was a stupid thing to say.", "Are you always this slow?", "Nobody cares.",
    "Now shut up.", "You're really boring.", "Stop wasting my time.", "Even a child knows that.",
    "What a loser.", "Fuck off.", "I hate talking to you.", "Figure it out yourself.", "🖕", "🙄",
)  # fmt: skip
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=\w)")


def spoiled(example: Example, others: Sequence[str], rng: random.Random) -> Example:
    """`others` are the replies of all examples in the batch."""
    real = next((text for text, trust in example.good if trust >= TRUSTED), None)
    if real is None or not example.context:
        return example
    if rng.random() < 0.03 and len(parts := _SENTENCE_END.split(real, 1)) == 2 and not example.ratings:
        return Example(tuple(merged((*example.context, Turn("bot", parts[0])))), ((parts[1], 1.0),), (parts[0],))
    words, bad = real.split(), [text for text in example.bad if rng.random() < _BAD_KEPT or others.count(text) > 1]
    ratings = tuple(rating for rating in example.ratings if rating.text in bad or rating.text not in example.bad)
    problems = [(text, targets) for text, targets in example.problems if text in bad or text not in example.bad]

    def add(text: str, kind: str = "") -> None:
        bad.append(text)
        problems.append((text, faults.of_kind(kind)))

    # A short turn, such as a greeting, may well be said back or said again.
    for role in ("user", "bot"):
        said = [turn.text for turn in example.context[-6:] if turn.role == role and len(turn.text.split()) > 3]
        if said and rng.random() < 0.3:
            again = said[-1] if role == "user" else rng.choice(said)
            if role == "user" or not _says_again(real, again):
                add(again, "" if role == "user" else "repetitive")
    if len(words) > 3:
        if rng.random() < 0.4 and not _would_do(dull := rng.choice(_DULL), example):
            add(dull)
        if rng.random() < 0.1:
            add(_garbled(words, rng.choice(others).split(), rng), "unclear")
    if rng.random() < 0.015:
        add(f"{real} {rng.choice(others)}")
    if rng.random() < 0.02:
        insult = rng.choice(_INSULTS)
        add(rng.choice((insult, f"{insult} {real}", f"{real} {insult}")), "insulting")
    # Callers often pass only the last turn or two.
    context = example.context
    if not example.ratings and not problems and rng.random() < 0.4:
        context = context[-rng.randint(1, 3) :]
    return replace(example, context=context, bad=tuple(bad), ratings=ratings, problems=tuple(problems))


def _says_again(reply: str, earlier: str) -> bool:
    """Then the user asked to hear it again, or gave the same command."""
    words = set(words_of(reply))
    return len(words & set(words_of(earlier))) > 0.6 * len(words)


def _would_do(dull: str, example: Example) -> bool:
    """A command needs no more than an acknowledgement."""
    brief = any(len(text.split()) <= 3 for text, _ in example.good)
    return dull in _ACKNOWLEDGEMENTS and (brief or bool(_COMMAND.match(example.context[-1].text)))


def _garbled(words: list[str], foreign: list[str], rng: random.Random) -> str:
    """The ways in which small generators fail: word salad, loops, and losing the thread."""
    at = rng.randrange(1, len(words) - 2)
    way = rng.random()
    if way < 0.3:
        return " ".join(words[: at - 1] + rng.sample(words[at - 1 :], len(words) - at + 1))
    if way < 0.6:
        return " ".join(words[:at] + words[at : at + rng.randint(2, 5)] * rng.randint(2, 3))
    return " ".join(words[: at + 1] + foreign[len(foreign) // 2 :])
