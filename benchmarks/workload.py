"""Conversations and replies of exact lengths, from words that are one token each in MiniLM's vocabulary."""

import random

_WORDS = """i you we they it the a this that my your our is are was have had do can will would like want need know
think see go come take make find help call book order pay send open try wait work play read watch cook drive
today tomorrow morning evening week time home house train ticket table room phone account price dinner film music
weather friend sister doctor good great new old late early busy free really very still not and but or so with for
to from at on in about after before when where what how please thanks sorry sure""".split()  # noqa: SIM905


def text(tokens: int, rng: random.Random) -> str:
    return " ".join(rng.choices(_WORDS, k=tokens))


def request(candidates: int, reply_tokens: int, seed: int, running: bool = False) -> tuple[list[str], list[str]]:
    """100 tokens of context in five turns, and distinct candidates.

    Each seed gives new text. In a `running` conversation, the next seed keeps the last three turns and adds two.
    """
    rng, first = random.Random(f"{candidates} {reply_tokens} {seed}"), seed * (2 if running else 5)
    turns = [text(20, random.Random(f"{candidates} {reply_tokens} {running} {first + i}")) for i in range(5)]
    return turns, [text(reply_tokens, rng) for _ in range(candidates)]
