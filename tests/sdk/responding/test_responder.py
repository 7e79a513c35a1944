import copy
import json
import pickle
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from dissat import DissatError, DissatLabeller, Responder, opener
from dissat.responding.advice import advice_after
from dissat.responding.openers import AREAS
from dissat.responding.strategies import Candidate

SAD = ["My dog died this morning."]
KIND, TACTLESS = "I'm so sorry. How are you holding up?", "Cool! Do you have any pets, or would you like to get one?"


def two_replies(messages, n):
    return [TACTLESS, KIND]


def test_the_reply_is_the_scorers_choice(responder_for, scorer):
    reply = responder_for(["", TACTLESS, KIND], max_risk=1).respond(SAD)
    assert (reply.text, reply.hand_over, reply.samples) == (KIND, None, 3)
    assert [c.index for c in reply.candidates] == [2, 1, 0]
    assert [c.p_dissatisfied for c in reply.candidates] == [*scorer.score(SAD, [KIND, TACTLESS]), None]
    assert json.loads(json.dumps(reply.to_dict()))["candidates"][2]["dropped"] == "empty"


def test_a_function_gets_plain_messages_and_the_count(responder_for):
    calls = []
    conversation = {"system": "Be brief.", "messages": [{"role": "human", "content": [{"type": "text", "text": "Hi"}]}]}
    before = copy.deepcopy(conversation)
    responder_for(lambda *given: calls.append(given) or ["Hello!"], samples=3).respond(conversation)
    assert calls == [([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}], 3)]
    assert conversation == before


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("goodbye", "stop"),
        ("can we talk about something else", "negative_navigation"),
        ("get me a human", "wants_human"),
    ],
)
def test_it_hands_over_when_the_user_asks(responder_for, said, reason):
    reply = responder_for(["Of course."]).respond(["Hi", "What did you do today?", said])
    assert (reply.text, reply.hand_over) == ("Of course.", reason)


@pytest.mark.parametrize("samples", [[], ["", "fuck off"]])
def test_it_hands_over_when_nothing_is_left(responder_for, samples):
    reply = responder_for(samples).respond(SAD)
    assert (reply.text, reply.hand_over, len(reply.candidates)) == (None, "no_candidates", len(samples))


def test_it_hands_over_when_all_are_risky(responder_for, scorer):
    [risk] = scorer.score(SAD, [KIND])
    assert responder_for([KIND], max_risk=risk).respond(SAD).hand_over is None
    assert responder_for([KIND], max_risk=risk / 2).respond(SAD).hand_over == "risky"


def test_chirpy_takes_the_longest_question_or_else_a_statement(responder_for):
    statements = ["That is a very sad thing to have happened to you, and so early in the day too.", "Oh dear."]
    asking = responder_for([KIND, TACTLESS, *statements * 2], strategy="chirpy", max_risk=1).respond(SAD)
    assert (asking.text, asking.hand_over) == (TACTLESS, None)
    stating = responder_for([KIND, TACTLESS, *statements * 2, "Oh no."], strategy="chirpy", max_risk=1).respond(SAD)
    assert (stating.text, stating.hand_over) == (statements[0], "few_questions")


def test_random_follows_the_seed(responder_for):
    responder = responder_for([KIND, TACTLESS, ""], strategy="random")
    texts = [responder.respond(SAD, seed=seed).text for seed in [*range(8)] * 2]
    assert set(texts) == {KIND, TACTLESS} and texts[:8] == texts[8:]


def test_a_deadline_stops_a_function_that_yields(responder_for):
    responder = responder_for(lambda messages, n: (f"Reply number {i}." for i in range(100)))
    assert [len(responder.respond(SAD, deadline=seconds).candidates) for seconds in (0, 600)] == [1, 20]


def test_it_remembers_nothing_and_pickles(responder_for):
    responder = responder_for(two_replies)
    first = responder.respond(SAD)
    assert responder.respond(SAD) == first == pickle.loads(pickle.dumps(responder_for(two_replies))).respond(SAD)


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "best"},
        {"samples": 0},
        {"top_p": 1.5},
        {"temperature": float("nan")},
        {"seed": -1},
        {"max_risk": 2},
        {"accept": -1},
        {"accept": 0.3, "strategy": "random"},
        {"filters": len},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(DissatError, match=next(iter(options))):
        Responder(two_replies, **options)


def test_a_function_that_returns_one_string_is_blamed(responder_for):
    with pytest.raises(TypeError, match="what the generator returned"):
        responder_for(lambda messages, n: "Hello").respond(SAD)


def test_the_labeller_gets_the_turns_before(responder_for, scorer):
    labeller, offer = DissatLabeller(), "Shall I put you through to Priya?"
    labeller.add("go on then", ["wants_human"], ["My card was declined.", offer])
    responder = Responder(lambda messages, n: ["One moment."], scorer=scorer, labeller=labeller, max_risk=1)
    assert responder.respond(["My card was declined.", offer, "go on then"]).hand_over == "wants_human"
    assert responder.respond(["I am bored.", "Want to hear a joke?", "go on then"]).hand_over is None


def test_an_unreadable_turn_causes_no_hand_over(scorer):
    labeller, said = DissatLabeller(), "Je voudrais savoir quand la piscine ouvre demain matin"
    labeller.label = lambda *given, label=labeller.label: replace(
        label(*given), types={"wants_human": 1, "stop": 0, "negative_navigation": 0}
    )
    responder = Responder(lambda messages, n: ["At seven."], scorer=scorer, labeller=labeller, max_risk=0)
    assert responder.respond(said).hand_over is None
    assert responder.respond("When does the pool open?").hand_over == "wants_human"


def test_half_an_emoji_can_be_written_as_json(responder_for):
    reply = responder_for([{"role": "assistant", "content": "Well done \ud83c"}]).respond("I passed!")
    assert json.dumps(reply.to_dict(), ensure_ascii=False).encode().count("\ufffd".encode()) == 3


class Drafts:
    """Gives one text at a time, and records the system prompt of each call."""

    def __init__(self, *texts):
        self.texts, self.prompts = iter(texts), []

    def __call__(self, messages, n):
        assert n == 1
        self.prompts.append(messages[0]["content"] if messages[0]["role"] == "system" else None)
        return [next(self.texts)]


def test_accept_stops_at_the_first_reply_that_is_good_enough(responder_for, scorer):
    kind, tactless = scorer.score(SAD, [KIND, TACTLESS])
    drafts = Drafts(TACTLESS, "You are an idiot.", "Have a refund.", KIND, "Never asked for.")
    no_refunds = [lambda text, conversation: "never offer refunds" if "refund" in text else None]
    responder = responder_for(drafts, accept=(kind + tactless) / 2, filters=no_refunds)
    reply = responder.respond({"system": "Be kind.", "messages": SAD})
    assert (reply.text, reply.samples, reply.candidates[0].index) == (KIND, 4, 3)
    assert drafts.prompts[0] == "Be kind." and all(p.startswith("Be kind.\n\nA draft") for p in drafts.prompts[1:])
    assert "offensive" in drafts.prompts[2] and "never offer refunds" in drafts.prompts[3]
    assert responder_for(Drafts(KIND), accept=(kind + tactless) / 2).respond(SAD).samples == 1


def test_the_advice_names_the_likeliest_fault_of_the_bots():
    problems = {"user_unclear": 0.9, "contradicts_context": 0.6, "ignore": 0.3}
    assert "contradicted" in advice_after(Candidate("Done!", 0, 0.8, None, problems))


def test_when_none_is_accepted_the_best_of_all_is_said(responder_for):
    reply = responder_for(Drafts(TACTLESS, KIND, TACTLESS), accept=0, samples=3).respond(SAD)
    assert (reply.text, reply.samples) == (KIND, 3)
    assert responder_for(Drafts(TACTLESS, KIND), accept=0).respond(SAD, deadline=0).samples == 1
    assert responder_for([], accept=0).respond(SAD).hand_over == "no_candidates"


def test_openers_fit_the_hour_and_the_day():
    def asked(area, now):
        return " ".join({opener(area=area, now=now, seed=seed) for seed in range(20)})

    friday = datetime(2027, 1, 1)
    assert "breakfast" in asked("food", friday + timedelta(hours=8)) and len(AREAS) == 7
    assert "dinner" in asked("food", friday + timedelta(hours=19))
    assert "weekend" in asked("future_activities", friday + timedelta(hours=15))
    assert "weekend" not in asked("future_activities", friday + timedelta(days=3, hours=15))
    assert "Thursday night" in asked("current_activities", friday + timedelta(hours=1))
    assert all(opener(area=a, now=friday + timedelta(hours=h)).endswith("?") for a in AREAS for h in range(168))


def test_openers_follow_up_and_do_not_repeat():
    assert "your little sister" in opener("I saw my little sister", area="family")
    conversation = ["hi"]
    for _ in range(3):
        conversation += [opener(conversation, area="emotions", seed=0), "fine"]
    assert len(set(conversation[1::2])) == 3
