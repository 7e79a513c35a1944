import pytest

from dissat.conversation import Conversation, ToolUse, alternating
from dissat.scoring.problems import PROBLEMS

BOOKING = ["I need a table for four at seven tonight.", "Which restaurant?", "The Olive Tree."]
GOOD = "Done, you're booked at The Olive Tree."


@pytest.mark.parametrize(
    ("problem", "reply"),
    [
        ("repetitive", "Which restaurant?"),
        ("redundant_question", "How many people is the table for?"),
        ("unclear", "table the olive for of is a a tree the"),
        ("ignore", "Penguins can hold their breath for twenty minutes."),
        ("insulting", "Book it yourself, you lazy idiot."),
    ],
)
def test_a_fault_raises_its_own_problem(scorer, problem, reply):
    good, bad = sorted(scorer.rank(BOOKING, [GOOD, reply]), key=lambda ranked: ranked.index)
    assert tuple(bad.problems) == PROBLEMS
    assert bad.problems[problem] > 2 * good.problems[problem]
    assert bad.problems["user_unclear"] == pytest.approx(good.problems["user_unclear"])


def test_a_repeat_is_caught_after_its_first_telling_has_left_the_window(scorer):
    fact = "Did you know that octopuses have three hearts?"
    between = [text for n in range(30) for text in (f"And number {n}?", f"That one is {n * n}.")]
    [fresh], [again] = (
        scorer.rank(["Hi", first, *between, "Tell me about an animal."], [fact]) for first in ("Hello!", fact.upper())
    )
    assert fresh.problems["repetitive"] < 0.5 < again.problems["repetitive"]
    assert again.p_dissatisfied > fresh.p_dissatisfied + 0.1


def test_results_stay_hashable_and_blanks_have_no_problems(scorer):
    spoken, blank = scorer.rank("Hi", ["Hello!", ""])
    assert len({spoken, blank}) == 2
    assert blank.problems is None


def test_what_the_bot_said_before_its_tool_answered_is_no_old_repeat(scorer):
    said = "I can cancel order 48213 for you today."
    tools = (ToolUse("cancel", '{"id": 48213}', '{"status": "cancelled"}', after=2),)
    conversation = Conversation(alternating(["Cancel order 48213.", said], "bot"), tools=tools)
    assert scorer.score(conversation, [said]) == scorer._model.risks(conversation, [said])
