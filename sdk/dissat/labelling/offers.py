"""Which unlabelled utterances are most worth a person's time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from dissat.conversation import Conversation
from dissat.labelling.label_set import ANY, key_of
from dissat.labelling.labeller import DissatLabeller
from dissat.labelling.turns import context_at, label_turns
from dissat.logs.entries import LoggedConversation

# A sure answer may still be wrong, so frequent utterances are offered even then.
_LEAST_DOUBT = 0.05
_BAD_RATING_DOUBT = 0.3


@dataclass(slots=True)
class Offer:
    text: str
    # The turns before it, where it was first met.
    context: Conversation
    doubt: float
    count: int = 0
    worst_rating: float = math.inf
    thumbed_down: bool = False


def offers(labeller: DissatLabeller, conversations: Iterable[LoggedConversation]) -> list[Offer]:
    """Most useful first: frequent, uncertain, or from a conversation that was rated below the mean."""
    found: dict[str, Offer] = {}
    ratings, last, thumbed_down = [], None, False
    for conversation, i, label in label_turns(labeller, conversations):
        rating, text = conversation.overall.rating, conversation.turns[i].text
        if conversation is not last:
            last = conversation
            if rating is not None:
                ratings.append(rating)
            thumbed_down = any(d.thumbs == -1 for d in (conversation.overall, *conversation.details))
        if label.source == "stored" or not label.readable or not (key := key_of(text)):
            continue
        p = label.types[ANY]
        offer = found.setdefault(key, Offer(text, context_at(conversation, i), 4 * p * (1 - p)))
        offer.count += 1
        offer.thumbed_down |= thumbed_down
        offer.worst_rating = min(offer.worst_rating, math.inf if rating is None else rating)
    usual = fmean(ratings) if ratings else -math.inf

    def worth(offer: Offer) -> float:
        badly_rated = offer.thumbed_down or offer.worst_rating < usual
        return math.sqrt(offer.count) * (_LEAST_DOUBT + offer.doubt + _BAD_RATING_DOUBT * badly_rated)

    return sorted(found.values(), key=worth, reverse=True)
