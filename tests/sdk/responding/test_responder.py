import copy
import json
import pickle
import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from dissat import DissatError, Responder, opener
from dissat.responding.openers import AREAS

SAD = ["My dog died this morning."]
KIND, TACTLESS = "I'm so sorry. How are you holding up?", "Cool! Do you have any pets, or would you like to get one?"


def two_replies(messages, n):
    return [TACTLESS, KIND]


def dropped(reply):
    return [candidate.dropped for candidate in sorted(reply.candidates, key=lambda candidate: candidate.index)]


def test_the_reply_is_the_scorers_choice(responder_for, scorer):
    reply = responder_for(["", TACTLESS, KIND]).respond(SAD)
    assert (reply.text, reply.hand_over) == (KIND, None)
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


def test_each_filter_gives_its_reason(responder_for):
    conversation = ["Hi", "What did you do today?", "I went hiking"]
    samples = {
        "Nice, where to?": None,
        "nice,  where to?": "duplicate",
        " ... ": "empty",
        "What a lovely hobby to have. You are an idiot. Have a wonderful day!": "offensive",
        "Hiking is fucking great.": "offensive",
        "Scunthorpe has a classic trail.": None,
        "And what did you see?": "repetitive",
        "That sounds like a lovely way to spend a day outdoors, so tell me, what did you see on the trail?": None,
    }
    assert dropped(responder_for(list(samples)).respond(conversation)) == list(samples.values())


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("Sorry, could you say that again?", None),
        ("repeat that please", None),
        ("what was the code again", None),
        ("pardon?", None),
        ("Thanks, I have noted it.", "repetitive"),
        ("don't say that again", "repetitive"),
        ("you keep repeating yourself", "repetitive"),
    ],
)
def test_a_repeat_is_allowed_only_when_asked_for(responder_for, said, reason):
    code = "Your door code is four one seven."
    assert dropped(responder_for([code]).respond(["What is my code?", code, said])) == [reason]


def test_an_old_turn_counts_only_for_a_near_copy(responder_for):
    history = ["Hi", "What do you like to cook at home?", *(f"turn {i}" for i in range(21))]
    samples = ["What do you like to cook at home?", "What do you think of jazz music?"]
    assert dropped(responder_for(samples).respond(history)) == ["repetitive", None]


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("goodbye", "stop"),
        ("can we talk about something else", "negative_navigation"),
        ("get me a human", "wants_human"),
    ],
)
def test_it_hands_over_when_the_user_asks(responder_for, said, reason):
    reply = responder_for(["Of course."]).respond(said)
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
    asking = responder_for([KIND, TACTLESS, *statements * 2], strategy="chirpy").respond(SAD)
    assert (asking.text, asking.hand_over) == (TACTLESS, None)
    stating = responder_for([KIND, TACTLESS, *statements * 2, "Oh no."], strategy="chirpy").respond(SAD)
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
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(DissatError, match=next(iter(options))):
        Responder(two_replies, **options)


def test_a_function_that_returns_one_string_is_blamed(responder_for):
    with pytest.raises(TypeError, match="what the generator returned"):
        responder_for(lambda messages, n: "Hello").respond(SAD)


def test_without_the_export_extra_the_error_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("DISSAT_CACHE", str(tmp_path))
    code = "import sys; sys.modules['torch'] = None; import dissat; dissat.Responder()"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[export]"' in error and "dissat export generator HuggingFaceTB/" in error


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
