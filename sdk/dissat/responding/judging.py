"""One turn's samples, filtered and ranked as they come."""

from collections.abc import Sequence
from dataclasses import replace

from dissat.conversation import Conversation
from dissat.normalising import normalise
from dissat.reading.candidates import GivenReply
from dissat.responding.filters import Filters
from dissat.responding.samples import Calls, Sample
from dissat.responding.strategies import Candidate
from dissat.scoring.order import in_order
from dissat.scoring.scorer import DissatScorer


class Judging:
    def __init__(self, conversation: Conversation, scorer: DissatScorer, filters: Filters) -> None:
        self._conversation, self._scorer, self._filters = conversation, scorer, filters
        self.samples: list[Sample] = []
        # By a sample's index: the first that equals it, and the verdict on each such first.
        self._firsts: list[int] = []
        self._verdicts: dict[int, Candidate] = {}
        self._by_content: dict[tuple[str, Calls], int] = {}
        self._unreadable: set[int] = set()

    def add(self, samples: Sequence[Sample]) -> list[Candidate]:
        """Gives the verdict on each, which for a duplicate is that on its original."""
        start = len(self.samples)
        self.samples += samples
        for i, sample in enumerate(samples, start):
            self._firsts.append(self._by_content.setdefault((normalise(sample.text), sample.calls), i))
        new = [i for i in range(start, len(self.samples)) if self._firsts[i] == i]
        for i, reason in zip(new, self._filters.reasons([self.samples[i] for i in new]), strict=True):
            self._verdicts[i] = Candidate(self.samples[i].text, i, None, reason, calls=self.samples[i].calls)
        worded = [i for i in new if self.samples[i].text and not self._verdicts[i].dropped]
        for ranked in self._scorer.rank(self._conversation, [self.samples[i].text for i in worded]) if worded else ():
            i = worded[ranked.index]
            self._verdicts[i] = replace(
                self._verdicts[i], p_dissatisfied=ranked.p_dissatisfied, problems=ranked.problems
            )
            if not ranked.readable:
                self._unreadable.add(i)
        return [self._verdicts[first] for first in self._firsts[start:]]

    def exceeds(self, candidate: Candidate, risk: float) -> bool:
        """Never for a call without words, nor in a language where the scorer's number means little."""
        return (candidate.p_dissatisfied or 0) > risk and candidate.index not in self._unreadable

    def candidates(self) -> tuple[Candidate, ...]:
        """Best first, and then the dropped. Duplicates have their say in the vote on tool calls."""
        voters = [self._verdicts[first] for first in self._firsts if not self._verdicts[first].dropped]
        order = in_order([GivenReply(c.text, c.calls) for c in voters], [c.p_dissatisfied for c in voters])
        kept = {voters[place].index: voters[place] for place in order}
        return (*kept.values(), *(self._dropped(i) for i in range(len(self.samples)) if i not in kept))

    def _dropped(self, i: int) -> Candidate:
        sample, first = self.samples[i], self._verdicts[self._firsts[i]]
        reason = first.dropped if first.index == i or first.dropped == "empty" else "duplicate"
        return Candidate(sample.text, i, None, reason, calls=sample.calls)
