"""The judges that need no torch."""

from collections.abc import Sequence

from dissat import DissatScorer
from dissat.conversation import Conversation
from dissat_training.corpora.records import Case
from dissat_training.evaluation.measures import Judge


def through(scorer: DissatScorer) -> Judge:
    def judge(cases: Sequence[Case]) -> list[list[float]]:
        rows = (scorer.score(Conversation(case.context), [reply.text for reply in case.replies]) for case in cases)
        return [[risk for risk in row if risk is not None] for row in rows]

    return judge


def longest_reply(cases: Sequence[Case]) -> list[list[float]]:
    return [[-len(reply.text.split()) for reply in case.replies] for case in cases]
