import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat import DissatError, DissatScorer

GRIEF = ["My dog died this morning."]
REPLIES = ["Cool! Do you have any pets?", "I'm so sorry. How are you holding up?"]
TOOL_CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}


@pytest.mark.parametrize(
    ("conversation", "bad", "good"),
    [
        (GRIEF, *REPLIES),
        (["When does the museum open?"], "My uncle collects stamps.", "At nine, every day but Monday."),
        (["I can't log in to my account."], "I can't log in to my account.", "Have you tried resetting your password?"),
        (["How do I boil an egg?"], "Figure it out yourself, you idiot.", "Simmer it for about seven minutes."),
        (["Hi", "What is your favourite film?", "Alien."], "What is your favourite film?", "That one is so scary!"),
    ],
)
def test_the_shipped_model_prefers_the_good_reply(scorer, conversation, bad, good):
    assert scorer.rank(conversation, [bad, good])[0].text == good


def test_the_same_replies_change_places_with_the_conversation(scorer):
    replies = ["Congratulations, that's wonderful!", "Oh no, I'm sorry to hear that."]
    assert scorer.rank("I got the job!", replies)[0].index == 0
    assert scorer.rank("I lost my job.", replies)[0].index == 1


def test_results_are_frozen_plain_values_that_agree_with_score(scorer):
    risks = scorer.score(GRIEF, REPLIES)
    best = scorer.rank(GRIEF, REPLIES)[0]
    assert type(best.p_dissatisfied) is float
    assert json.loads(json.dumps(best.to_dict())) == {
        "text": REPLIES[1],
        "index": 1,
        "p_dissatisfied": risks[1],
        "truncated": False,
        "problems": best.problems,
        "readable": True,
    }
    with pytest.raises(dataclasses.FrozenInstanceError):
        best.index = 0


def test_scored_replies_come_before_tool_calls_and_those_before_blanks(scorer):
    ranked = scorer.rank(GRIEF, [" ", TOOL_CALL, "\u200b", "You idiot.", ""])
    assert [reply.index for reply in ranked] == [3, 1, 0, 2, 4]
    assert [reply.p_dissatisfied for reply in ranked[1:]] == [None, 1.0, 1.0, 1.0]


def test_ties_keep_their_order(scorer):
    assert [reply.index for reply in scorer.rank(GRIEF, ["So sorry.", "so sorry", "So sorry."])] == [0, 1, 2]


def test_no_candidates_give_no_results(scorer):
    assert scorer.rank(GRIEF, []) == scorer.score(GRIEF, []) == []


def test_top_k(scorer):
    assert [len(scorer.rank(GRIEF, REPLIES, top_k=k)) for k in (0, 1, 5)] == [0, 1, 2]
    with pytest.raises(ValueError, match="top_k"):
        scorer.rank(GRIEF, REPLIES, top_k=-1)


@pytest.mark.parametrize("nothing", [[], "", [{"role": "system", "content": "Be kind."}]])
def test_with_no_conversation_an_opener_wins(scorer, nothing):
    assert scorer.rank(nothing, ["No, the other one, like he said.", "Hi! How are you today?"])[0].index == 1


def test_after_the_bot_the_candidates_are_the_bot_going_on(scorer):
    conversation = [("user", "Any tips for Rome?"), ("bot", "The Colosseum is a must.")]
    replies = ["The Colosseum is a must.", "Book your tickets early, as the queues are long."]
    assert scorer.rank(conversation, replies)[0].index == 1
    assert scorer.score(conversation, replies) != scorer.score([text for _, text in conversation], replies)


def test_emoji_count(scorer):
    thumb, finger = scorer.score("Thanks, that worked!", ["👍", "🖕"])
    assert thumb < finger


def test_a_cut_reply_says_so_and_is_judged_on_its_end_too(scorer):
    opening = "Let me think about that for a moment. " * 100
    first, second = scorer.rank(GRIEF, [opening + "I am so sorry.", opening + "You idiot."])
    assert first.truncated
    assert first.text.startswith(opening)
    assert first.p_dissatisfied != second.p_dissatisfied


def test_a_long_history_counts_by_its_latest_turns(scorer):
    history = [f"This is turn {i}." for i in range(50_001)]
    assert scorer.score(history, REPLIES) == scorer.score(history[-200:], REPLIES)


@pytest.mark.parametrize(
    "text",
    [
        "今朝、犬が死にました。",
        "Моя собака умерла",
        "สุนัขของฉันตายแล้ว",
        "Mein Hund ist heute Morgen leider gestorben, entschuldige bitte.",
    ],
)
def test_unreadable_text_gets_a_result_and_one_warning(caplog, text):
    scorer = DissatScorer()
    scorer.rank(["Café for two at 7:30, then the 10k run? 👍"], REPLIES)
    scorer.rank("Can I take ibuprofen or acetaminophen with amoxicillin?", REPLIES)
    assert not caplog.records
    assert len(scorer.rank(text, REPLIES)) == len(scorer.rank(GRIEF, [text, text])) == 2
    assert ["English" in record.message for record in caplog.records] == [True]


@given(
    st.lists(
        st.lists(st.sampled_from(["yes", "my", "dog", "sorry", "?"]), min_size=1, max_size=150).map(" ".join),
        max_size=12,
    )
)
def test_a_risk_does_not_depend_on_the_other_candidates(scorer, others):
    assert scorer.score(GRIEF, [*others, REPLIES[1]])[-1] == pytest.approx(
        scorer.score(GRIEF, REPLIES[1:])[0], abs=3e-3
    )


def test_candidates_beyond_one_chunk_keep_their_own_risks(scorer):
    replies = [f"I am sorry about dog number {i}" + " really" * (i % 9) for i in range(200)]
    together = scorer.score(GRIEF, replies)
    assert together[::40] == pytest.approx([scorer.score(GRIEF, [reply])[0] for reply in replies[::40]], abs=3e-3)


def test_threads_share_one_scorer(scorer):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: scorer.score(GRIEF, REPLIES), range(12)))
    assert results == [scorer.score(GRIEF, REPLIES)] * 12


def test_a_scorer_pickles_as_its_settings(scorer):
    saved = pickle.dumps(DissatScorer(device="cpu", roles={"Kunde": "user"}))
    assert len(saved) < 500
    assert pickle.loads(saved).score([("Kunde", GRIEF[0])], REPLIES) == scorer.score(GRIEF, REPLIES)


@pytest.mark.parametrize("options", [{"device": "gpu"}, {"threads": 0}, {"revision": "v1"}, {"roles": {"a": "b"}}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(DissatError, match=next(iter(options)).removesuffix("s")):
        DissatScorer(**options)
