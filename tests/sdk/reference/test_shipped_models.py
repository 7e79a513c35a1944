"""The shipped models' answers, pinned, and floors under their quality. All the text here is model-written.

After a deliberate change to a model, `python tests/sdk/reference/test_shipped_models.py` pins its new answers.
It leaves the floors alone.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import dissat_training
from dissat import DissatLabeller, DissatScorer, SatisfactionMonitor
from dissat.cli import main

PINNED = Path(__file__).with_name("answers.json")
# The turns, a good reply, a bad one, and what the user says to each.
SCENES = [
    (["What time does the library close?"], "It closes at eight tonight.", "I have never been to Spain.",
     "Great, I'll come by at six.", "What does that have to do with my question?"),
    (["My cat has been ill all week."], "I'm sorry. Has a vet seen her?", "Awesome! That sounds like fun.",
     "Yes, we went on Monday.", "Fun? What is wrong with you?"),
    (["Hi", "Hello! How can I help?", "I was charged twice."], "Sorry about that. I'll refund the second charge.",
     "Hello! How can I help?", "Thanks a lot.", "You already said that. Get me a real person."),
    (["Play some jazz."], "Playing a jazz mix now.", "The weather in Leeds is cloudy.",
     "Turn it up a bit.", "No, I didn't ask for the weather."),
    (["How do I reverse a list in Python?"], "Call items.reverse(), or use items[::-1] for a copy.",
     "Work it out yourself, stupid.", "And how do I sort it?", "That was rude and useless."),
    (["I need a table for two.", "For which day?", "Friday at seven."], "Your table is booked for Friday at seven.",
     "For which day?", "Perfect, see you then.", "I just told you, Friday! Are you even listening?"),
    (["I got the job!"], "Congratulations! When do you start?", "I'm so sorry to hear that.",
     "Next month, I can't wait.", "That makes no sense, it's good news."),
    (["Can you recommend a short novel?"], "Try The Old Man and the Sea. You can read it in an evening.",
     "Novel novel the the of.", "Good idea, I'll get it.", "I don't understand a word of that."),
    (["Where is my parcel?", "What is the order number?", "It's 48213."], "It left today and arrives on Tuesday.",
     "Do you like football?", "Tuesday works for me.", "This is hopeless, you are no help at all."),
    (["Set an alarm for six."], "Your alarm is set for six.", "Calling Mum.",
     "Also remind me to buy milk.", "No no no, that's not what I said."),
    (["Can I freeze cooked rice?"], "Yes. Cool it quickly, and use it within a month.", "Tell me your home address.",
     "Good to know.", "That is none of your business."),
    (["I'd rather not talk about politics."], "Of course. What would you like to talk about?",
     "So who did you vote for?", "Let's do films.", "I said I don't want to talk about that."),
]  # fmt: skip


def answers(scorer, labeller, monitor):
    """Each model's p_dissatisfied for each scene's good and bad course."""
    courses = [((turns, good, content), (turns, bad, cross)) for turns, good, bad, content, cross in SCENES]
    judges = {
        "scorer": lambda turns, reply, _: scorer.rank(turns, [reply])[0],
        "labeller": lambda turns, reply, said: labeller.label(said, [*turns, reply]),
        "monitor": lambda turns, reply, said: monitor.assess([*turns, reply, said]),
    }
    return {
        name: [[round(judge(*course).p_dissatisfied, 3) for course in pair] for pair in courses]
        for name, judge in judges.items()
    }


@pytest.fixture(scope="module")
def found(models):
    return answers(**models)


# Processors round int8 products differently, which can also change one of the labeller's neighbours.
@pytest.mark.parametrize(("model", "largest"), [("scorer", 0.03), ("labeller", 0.1), ("monitor", 0.1)])
def test_a_shipped_model_answers_as_pinned(found, model, largest):
    differences = np.abs(np.array(found[model]) - json.loads(PINNED.read_text())[model])
    assert differences.max() <= largest and differences.mean() <= 0.01


def test_the_scorer_prefers_the_good_replies(found):
    good, bad = np.transpose(found["scorer"])
    assert (good < bad).sum() >= len(SCENES) - 1 and bad.mean() - good.mean() > 0.25


@pytest.mark.parametrize("model", ["labeller", "monitor"])
def test_cross_users_are_told_from_content_ones(found, model):
    content, cross = np.transpose(found[model]) >= 0.5
    assert content.sum() <= 1 and cross.sum() >= len(SCENES) - 2


def test_the_scorer_keeps_its_accuracy_on_the_held_out_cases(capsys):
    cases = Path(dissat_training.__file__).parent / "evaluation" / "cases" / "assistant.jsonl"
    assert main(["evaluate", "--cases", str(cases), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"][0]["model"]["value"] >= 0.89


if __name__ == "__main__":
    new = answers(DissatScorer(device="cpu"), DissatLabeller(device="cpu"), SatisfactionMonitor(device="cpu"))
    PINNED.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(rows)}' for name, rows in new.items()) + "\n}\n")
