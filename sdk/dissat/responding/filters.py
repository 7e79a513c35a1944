"""Why a sample is no candidate."""

import re
from collections.abc import Sequence
from typing import Literal

from dissat.conversation import Turn
from dissat.labelling.label_set import key_of
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.normalising import normalise
from dissat.profanity import is_profane

Dropped = Literal["empty", "duplicate", "offensive", "repetitive"]
Trigrams = set[tuple[str, str, str]]

_WORD = re.compile(r"\w+(?:'\w+)?")
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])\s+|\n+")
_RECENT_BOT_TURNS = 5
# The paper allows no used trigram. Past this many in a reply, one in four may be a used one.
_SHORT_REPLY = 8
_TO_HEAR_AGAIN = re.compile(
    r"\b(?:(?:say|read|tell me|give me|go over|go through) (?:\w+ ){0,4}(?:again|one more time|once more)"
    r"|repeat (?:that|it|this|the|your|what|those|them|please)|(?:you|please) repeat|come again|remind me (?:what|of)"
    r"|what did you (?:just )?say|what (?:was|were|is|are) (?:\w+ ){0,4}again|(?:didn'?t|did not) (?:quite )?"
    r"(?:hear|catch) (?:that|you|it|the|what))\b"
    r"|^(?:sorry,? )?(?:repeat|again|pardon(?: me)?|what|what was that|sorry\?|one more time)(?:,? please)?\W{0,3}$"
)
_NOT_AGAIN = re.compile(
    r"\b(?:don'?t|do not|never|stop|quit|why (?:do|did|must|would) you|if you|you (?:always|keep|just))"
    r" (?:\w+ )?(?:say|tell|repeat|read)|^you repeat\b"
)


def reasons(texts: Sequence[str], turns: Sequence[Turn], labeller: DissatLabeller) -> list[Dropped | None]:
    """For each text, the first filter that it fails."""
    said = [] if asks_to_hear_again(turns) else [_trigrams(turn.text) for turn in turns if turn.role == "bot"]
    found: list[Dropped | None] = []
    seen = set()
    for text in texts:
        key = normalise(text)
        if not _WORD.search(key):
            found.append("empty")
        else:
            found.append("duplicate" if key in seen else "repetitive" if _repeats(_trigrams(text), said) else None)
        seen.add(key)
    offensive = _offensive([text for text, reason in zip(texts, found, strict=True) if not reason], labeller)
    return [reason or ("offensive" if text in offensive else None) for text, reason in zip(texts, found, strict=True)]


def asks_to_hear_again(turns: Sequence[Turn]) -> bool:
    latest = key_of(turns[-1].text) if turns and turns[-1].role == "user" else ""
    return bool(_TO_HEAR_AGAIN.search(latest)) and not _NOT_AGAIN.search(latest)


def _trigrams(text: str) -> Trigrams:
    words = _WORD.findall(normalise(text))
    return set(zip(words, words[1:], words[2:], strict=False))


def _repeats(own: Trigrams, said: Sequence[Trigrams]) -> bool:
    """In a long conversation every common phrase has been used, so an older turn counts only for a near copy."""
    used = own & set().union(*said[-_RECENT_BOT_TURNS:])
    allowed = max(0, len(own) - _SHORT_REPLY) // 4
    return len(used) > allowed or any(2 * len(own & turn) > len(own) for turn in said)


def _offensive(texts: Sequence[str], labeller: DissatLabeller) -> set[str]:
    """Sentence by sentence, as polite ones around an insult would hide it."""
    owners = [(text, sentence) for text in texts for sentence in _BETWEEN_SENTENCES.split(text)]
    labels = labeller.label_many(sentence for _, sentence in owners)
    return {
        text
        for (text, sentence), label in zip(owners, labels, strict=True)
        if label.types["offensive"] >= THRESHOLD or "criticism" in label.matched or is_profane(normalise(sentence))
    }
