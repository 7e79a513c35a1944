"""What teams use in a labeller's place. None of them reads the context."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dissat.conversation import Conversation
from dissat.labelling.label_set import ANY, PAPER_TYPES
from dissat.labelling.neighbours import Exact
from dissat.normalising import clipped
from dissat_training.corpora.catalogue import load_utterances

# An utterance with its context, if that is known.
Asked = tuple[str, Conversation | None]
# For each utterance, a probability for each type, "any", "dissatisfied" and "unreadable". A missing one is 0.
Guesses = Sequence[Mapping[str, float]]

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_NAMES = (*PAPER_TYPES, ANY, "dissatisfied")
_K = 7
_REACH = 300
# VADER's authors call a text negative from here down.
_VADER_NEGATIVE = -0.05


def vader(asked: Sequence[Asked]) -> Guesses:
    """Shifted so that 0.5 is VADER's own threshold."""
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    analyser = SentimentIntensityAnalyzer()
    scores = (analyser.polarity_scores(clipped(text, 1000))["compound"] for text, _ in asked)
    return [dict.fromkeys(_NAMES, 0.5 + (_VADER_NEGATIVE - score) / 2) for score in scores]


@cache
def _sentiment_model() -> Any:
    from transformers import pipeline

    return pipeline("text-classification", SENTIMENT_MODEL)


def sentiment(asked: Sequence[Asked]) -> Guesses:
    texts = [clipped(text, _REACH) for text, _ in asked]
    distinct = sorted(set(texts), key=len)
    results = _sentiment_model()(distinct, batch_size=32, truncation=True)
    negative = [r["score"] if r["label"] == "NEGATIVE" else 1 - r["score"] for r in results]
    found = dict(zip(distinct, negative, strict=True))
    return [dict.fromkeys(_NAMES, found[text]) for text in texts]


def stock_neighbours(asked: Sequence[Asked], data: Path) -> Guesses:
    """An untrained MiniLM, with the validation rows of `dissatisfaction-types` as its label set."""
    from dissat_training.evaluation.torch_judges import stock_vectors

    texts = [clipped(text, _REACH) for text, _ in asked]
    known = load_utterances("dissatisfaction-types:validation", data)
    vectors = stock_vectors([*texts, *(row.text for row in known)])
    search = Exact(np.array([vectors[row.text].numpy() for row in known]))
    nearest, _ = search.search(np.array([vectors[text].numpy() for text in texts]), _K)
    marks = [[*(t in r.labels for t in PAPER_TYPES), bool(r.labels), bool(r.labels.keys() - {"stop"})] for r in known]
    return [dict(zip(_NAMES, shares, strict=True)) for shares in np.array(marks)[nearest].mean(1).tolist()]
