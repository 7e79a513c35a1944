"""What a conversation or a case teaches: which replies fit a context, and how each was rated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from dissat.conversation import Conversation, ToolUse, Turn, merged
from dissat_training.corpora.records import Case, Dialogue
from dissat_training.predictor import faults

# The scale of plain good-or-bad labels. Every other scale gets a learned gain and offset.
PLAIN_SCALE = "plain"
MODEL_SCALE = "model-labelled"
REHEARSAL_SCALE = "rehearsal"
TUTOR_SCALE = "tutor"

_GROUP_TURNS = 16
_LEAD_IN_TURNS = 2
# Users answer bots less faithfully than people answer people.
_USER_TO_BOT_WEIGHT = 0.3
# A conversation's rating says little about any one turn.
_WHOLE_RATING_WEIGHT = 0.1
# The turns that lead up to a case were not vouched for: some are the mistake that the user complains of.
_LEAD_IN_WEIGHT = 0.45
_LONGEST_LEAD_IN = 60
_GOOD_RISK = 0.3
_PLAIN_WEIGHT = 0.15


class Rating(NamedTuple):
    text: str
    risk: float
    weight: float
    scale: str


@dataclass(frozen=True)
class Example:
    context: tuple[Turn, ...]
    # Replies that fit, each with how far to trust that.
    good: tuple[tuple[str, float], ...] = ()
    bad: tuple[str, ...] = ()
    ratings: tuple[Rating, ...] = ()
    problems: tuple[tuple[str, faults.Targets], ...] = ()
    # What the user said to a real bot's reply.
    answer: str = ""
    system: str | None = None
    tools: tuple[ToolUse, ...] = ()
    # Of the case that it comes from.
    group: str | None = None
    # Replies that a stream has not finished yet.
    openings: tuple[Rating, ...] = ()
    # Good replies to other contexts.
    foreign: tuple[str, ...] = ()
    # The weight of the starting model's risks for these replies.
    rehearsal: float = 0.0

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.context, self.system, tools=self.tools)

    @property
    def replies(self) -> list[str]:
        texts = [*(text for text, _ in self.good), *self.bad, *(rating.text for rating in self.ratings)]
        return list(dict.fromkeys([*texts, *(text for text, _ in self.problems), *self.foreign]))


@dataclass(frozen=True)
class ExampleGroup:
    """Examples from neighbouring turns. They go in one batch, where an encoder reads each turn once."""

    source: str
    examples: tuple[Example, ...]
    rated: bool = False


def _before(turns: tuple[Turn, ...], speaker: str) -> tuple[Turn, ...]:
    """The context as `speaker` sees it: whoever replies is the bot."""
    if speaker == "user":
        turns = tuple(replace(turn, role="bot" if turn.role == "user" else "user") for turn in turns)
    return tuple(merged(turns))


def from_dialogue(
    dialogue: Dialogue, source: str, weight: float, model_risks: Mapping[int, float], problem_codes: str = ""
) -> Iterator[ExampleGroup]:
    turns = dialogue.turns
    problems = faults.of_turns((i for i, turn in enumerate(turns) if turn.role == "bot"), problem_codes)
    with_bot = dialogue.rating is not None or bool(dialogue.risks)
    for start in range(0, len(turns), _GROUP_TURNS):
        examples, rated = [], False
        for i in range(start, min(start + _GROUP_TURNS, len(turns))):
            if not turns[i].text.strip():
                continue
            labels = ((source, dialogue.risks, weight), (MODEL_SCALE, model_risks, 1.0))
            ratings = [Rating(turns[i].text, risks[i], w, scale) for scale, risks, w in labels if i in risks]
            rated = rated or bool(ratings)
            trust = _trust(dialogue, turns[i], ratings)
            if not ratings and turns[i].role == "bot" and dialogue.rating is not None:
                ratings = [Rating(turns[i].text, 1 - dialogue.rating, _WHOLE_RATING_WEIGHT, f"{source} whole")]
            context = _before(turns[max(0, start - _LEAD_IN_TURNS) : i], turns[i].role)
            marked = ((turns[i].text, problems[i]),) if i in problems else ()
            answered = with_bot and [turn.role for turn in turns[i : i + 2]] == ["bot", "user"]
            if trust or ratings or marked:
                good, answer = ((turns[i].text, trust),) if trust else (), turns[i + 1].text if answered else ""
                example = Example(context, good, (), tuple(ratings), marked, answer)
                if turns[i].role == "bot":
                    dropped = i - len(context)
                    tools = (
                        replace(use, after=max(0, use.after - dropped)) for use in dialogue.tools if use.after <= i
                    )
                    example = replace(example, system=dialogue.system, tools=tuple(tools))
                examples.append(example)
        if examples:
            yield ExampleGroup(source, tuple(examples), rated)


def _trust(dialogue: Dialogue, turn: Turn, ratings: list[Rating]) -> float:
    """How sure we are that a turn fits its context."""
    if ratings:
        return float(max(rating.risk for rating in ratings) <= _GOOD_RISK)
    if dialogue.rating is None and not dialogue.risks:  # Nobody rated it, as no bot took part.
        return 1.0
    if turn.role == "user":
        return _USER_TO_BOT_WEIGHT
    return max(0.0, (dialogue.rating or 0) - 0.6)


def in_case(case: Case) -> Example:
    """With the case's context, and no replies yet."""
    return Example(case.context, system=case.system, tools=case.tools, group=case.group)


def from_case(case: Case, source: str, weight: float, good_weight: float = 1.0) -> ExampleGroup:
    """Quality runs from 0 to 1. A lone reply is a rating; several are also a comparison."""
    replies = [reply for reply in case.replies if reply.text.strip()]
    if len(replies) == 1:
        rating = Rating(replies[0].text, 0.9 - 0.6 * replies[0].quality, weight, source)
        return ExampleGroup(source, (replace(in_case(case), ratings=(rating,)),))
    weights = {False: weight * _PLAIN_WEIGHT, True: weight * _PLAIN_WEIGHT * good_weight}
    compared = replace(
        in_case(case),
        good=tuple((reply.text, 1.0) for reply in replies if reply.quality > 0.5),
        bad=tuple(reply.text for reply in replies if reply.quality < 0.5),
        ratings=tuple(Rating(r.text, 0.95 - 0.9 * r.quality, weights[r.quality > 0.5], PLAIN_SCALE) for r in replies),
        problems=tuple((r.text, faults.CLEAN if r.kind == "good" else faults.of_kind(r.kind)) for r in replies),
    )
    earlier = (
        Example(_before(case.context[:i], turn.role), ((turn.text, _LEAD_IN_WEIGHT),))
        for i, turn in enumerate(case.context)
        if i and not (case.system or case.tools) and turn.text.count(" ") < _LONGEST_LEAD_IN
    )
    return ExampleGroup(source, (compared, *earlier))
