"""Why a sample is no candidate."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from dissat.conversation import Conversation
from dissat.errors import InputTypeError
from dissat.labelling.labeller import DissatLabeller
from dissat.normalising import normalise
from dissat.responding.offence import offensive
from dissat.responding.repetition import Copies, UsedTrigrams, loops
from dissat.responding.samples import Sample
from dissat.speech import spoken

# Given a reply and the conversation as the caller has it, a reason to drop the reply, or None.
Filter = Callable[[str, Any], str | None]

# A word, or enough marks to be a drawing.
_CONTENT = re.compile(r"\w|(?:[^\s.,!?] *){12}")


class Filters:
    """The filters for one turn. `strict` takes See & Manning's rule for repeats."""

    def __init__(
        self, conversation: Conversation, given: Any, labeller: DissatLabeller, own: Sequence[Filter], strict: bool
    ) -> None:
        self._given, self._labeller, self._own = given, labeller, own
        self._repeats = UsedTrigrams(conversation) if strict else Copies(conversation)

    def reasons(self, samples: Sequence[Sample]) -> list[str | None]:
        """For each sample, the first filter that it fails."""
        found = [self._lacking(sample) for sample in samples]
        rude = offensive([s.text for s, reason in zip(samples, found, strict=True) if not reason], self._labeller)
        return [
            reason or ("offensive" if sample.text in rude else self._vetoed(sample.text))
            for sample, reason in zip(samples, found, strict=True)
        ]

    def _lacking(self, sample: Sample) -> str | None:
        if sample.calls:  # An agent may well announce each call in the same words.
            return None
        if not _CONTENT.search(normalise(spoken(sample.text))):
            return "empty"
        return "repetitive" if loops(sample.text) or sample.text in self._repeats else None

    def _vetoed(self, text: str) -> str | None:
        for function in self._own if text else ():
            if not isinstance(reason := function(text, self._given), str | None):
                name = getattr(function, "__name__", "a filter")
                raise InputTypeError(f"{name} must return a reason to drop the reply, or None, not {reason!r}")
            if reason:
                return reason
        return None
