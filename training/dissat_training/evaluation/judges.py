"""The judges that need no torch."""

from collections.abc import Sequence

from dissat import DissatScorer
from dissat_training.corpora.records import Case, Judge


def as_judge(scorer: DissatScorer) -> Judge:
    def judge(cases: Sequence[Case]) -> list[list[float]]:
        texts = [[reply.text for reply in case.replies] for case in cases]
        rows = scorer.rank_many([case.conversation for case in cases], texts)
        return [[reply.p_dissatisfied or 0.0 for reply in sorted(row, key=lambda reply: reply.index)] for row in rows]

    return judge


def longest_reply(cases: Sequence[Case]) -> list[list[float]]:
    return [[-len(reply.text.split()) for reply in case.replies] for case in cases]
