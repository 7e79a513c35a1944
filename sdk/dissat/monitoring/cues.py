"""What the paper's bot knew from its intent classifier, read here from the text."""

import re
from dataclasses import replace
from functools import cache
from string import punctuation
from typing import Any

from dissat.labelling.patterns import shows_type
from dissat.labelling.phrases import Phrases
from dissat.monitoring.events import Event
from dissat.normalising import normalise
from dissat.profanity import is_profane

_FILLER = r"^(?:(?:oh|um+|uh+|well|hm+|haha|lol)\W{1,3}){0,3}"
_YES = re.compile(
    rf"{_FILLER}(?:y+e+s+|yeah?|yep|yup|sure|ok(?:ay)?|alright|(?:of course|absolutely|definitely|certainly)(?! not)"
    r"|correct|exactly|i agree|me too|(?:that )?sounds (?:good|great)|that'?s (?:right|correct)|go ahead|why not$)\b"
)
_NO = re.compile(
    rf"{_FILLER}(?:no+(?! (?:problem|worries|one|doubt|idea))|nope|nah|never(?! mind)|not (?:really|at all|now)"
    r"|(?:of course|absolutely|definitely|certainly) not|i (?:disagree|don'?t think so)|i'd rather not|wrong)\b"
)
_STOP = re.compile(rf"{_FILLER}(?:please )?(?:stop(?: it| talking)?|quit|exit|cancel|shut up)(?: please)?\W{{0,3}}$")
_NOT_HEARD = r"\bi (?:didn'?t|did not|don'?t|do not|couldn'?t) (?:quite )?"
_CLARIFICATION = Phrases(
    (r"\b(?:(?:could|can|would) you (?:please )?|please )", "repeat|rephrase", ""),
    (r"\b(?:could|can|would) you (?:please )?", "say it again", ""),
    (_NOT_HEARD, "catch |hear |understand |get ", "that|you|what"),
    (r"\b(?:didn'?t|don'?t) ", "understand", r"\W{0,3}$"),
    (r"\b", "say that again|come again?|pardon?|what did you say", ""),
)


def cues(event: Event, normalised: str) -> dict[str, bool]:
    """What the caller said of the turn, or else what its text shows."""
    text, user = normalised, event.role == "user"
    found = {
        "yes": user and bool(_YES.match(text)),
        "no": user and bool(_NO.match(text)),
        "stop": user and bool(_STOP.match(text) or shows_type(text, "stop")),
        "profanity": is_profane(text),
        "clarification": not user and _CLARIFICATION.found_in(text),
    }
    return {name: shown if (given := getattr(event, name)) is None else given for name, shown in found.items()}


def with_cues(event: Event) -> Event:
    """Fills in what the caller left unknown."""
    found: dict[str, Any] = cues(event, normalise(event.text))
    return replace(event, **found)


@cache
def _vader() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


def sentiment(normalised: str) -> tuple[float, float]:
    """VADER's positive and negative shares. It takes time quadratic in the words, so it reads the first 64."""
    words, lexicon = normalised.split()[:64], _vader().lexicon
    if normalised.isascii() and not any(word in lexicon or word.strip(punctuation) in lexicon for word in words):
        return 0.0, 0.0
    scores = _vader().polarity_scores(" ".join(words))
    return scores["pos"], scores["neg"]
