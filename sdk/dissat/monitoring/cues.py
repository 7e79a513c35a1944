"""What the paper's bot knew from its intent classifier, read here from the text."""

import re
from dataclasses import replace
from functools import cache
from typing import Any

from dissat.labelling.patterns import matching_types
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
_CLARIFICATION = re.compile(
    r"\b(?:(?:could|can|would) you (?:please )?(?:repeat|rephrase|say (?:that|it) again)|please (?:repeat|rephrase)"
    r"|i (?:didn'?t|did not|don'?t|do not|couldn'?t) (?:quite )?(?:catch|hear|understand|get) (?:that|you|what)"
    r"|(?:didn'?t|don'?t) understand\W{0,3}$|say that again|come again\?|pardon\?|what did you say)"
)


def with_cues(event: Event) -> Event:
    """Fills in what the caller left unknown."""
    text, user = normalise(event.text), event.role == "user"
    found: dict[str, Any] = {
        "yes": user and bool(_YES.search(text)),
        "no": user and bool(_NO.search(text)),
        "stop": user and bool(_STOP.search(text) or "stop" in matching_types(text)),
        "profanity": is_profane(text),
        "clarification": not user and bool(_CLARIFICATION.search(text)),
    }
    return replace(event, **{name: value for name, value in found.items() if getattr(event, name) is None})


@cache
def _vader() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


def sentiment(normalised: str) -> tuple[float, float]:
    """VADER's positive and negative shares. It takes time quadratic in the words, so it reads the first 64."""
    scores = _vader().polarity_scores(" ".join(normalised.split()[:64]))
    return scores["pos"], scores["neg"]
