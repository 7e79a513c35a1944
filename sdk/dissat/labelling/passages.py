"""The pieces in which a turn is embedded. One vector for a long turn would drown a short complaint."""

import re

from dissat.identities import anonymous
from dissat.labelling.own_words import own_words
from dissat.normalising import clipped

PASSAGE_WORDS = 28
MOST_PASSAGES = 5
_REPLY_WORDS = (12, 6)
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?])\s+|\n")
# Words with which people speak to an assistant, or about its answer.
_ADDRESS = re.compile(
    r"\b(?:your?|you're|answer|reply|wrong|incorrect|not|no|still|again|said|asked|meant|useless|human|agent)\b|n't\b",
    re.IGNORECASE,
)


def passages(text: str) -> list[str]:
    """The user's own words, in runs of whole sentences. Of many: the first, the last and the likeliest to matter."""
    runs: list[list[str]] = [[]]
    for sentence in _BETWEEN_SENTENCES.split(anonymous(own_words(text))):
        words = sentence.split()
        if len(runs[-1]) + len(words) <= PASSAGE_WORDS:
            runs[-1] += words
        elif len(words) <= PASSAGE_WORDS * 3 // 2:
            runs.append(words)
        else:  # With no stops to go by, they overlap, so that a phrase is whole in one of them.
            runs += [words[start : start + PASSAGE_WORDS] for start in range(0, len(words) - 6, PASSAGE_WORDS - 6)]
    found = [" ".join(run) for run in runs if run] or [""]
    if len(found) <= MOST_PASSAGES:
        return found
    middle = sorted(range(1, len(found) - 1), key=lambda i: -len({*_ADDRESS.findall(found[i].lower())}))
    return [found[i] for i in (0, *sorted(middle[: MOST_PASSAGES - 2]), -1)]


def gist(reply: str) -> str:
    """How a reply begins and ends, which tells an answer from a refusal, a failure or a question."""
    first, last = _REPLY_WORDS
    words = anonymous(own_words(clipped(reply, 200))).split()
    return " ".join(words if len(words) <= first + last else words[:first] + words[-last:])
