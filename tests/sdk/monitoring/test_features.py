import math
from itertools import accumulate

import numpy as np
import pytest
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from dissat import Logs
from dissat.monitoring.cues import with_cues
from dissat.monitoring.events import event, events_of
from dissat.monitoring.features import FEATURES, MOST_TOPICS, Tally


def features(events, topics=()):
    *_, tally = accumulate(events, Tally.after, initial=Tally())
    return dict(zip(FEATURES, tally.features(topics).tolist(), strict=True))


def test_all_51_features_of_a_worked_example():
    said = ["yes i love films", "no", "no films please", "sure", "stop"]
    replies = ["which films", "sorry, could you repeat that?", "fine", "here is a shit film", "bye"]
    events = []
    for i, (user, bot) in enumerate(zip(said, replies, strict=True)):
        known = {"topic": ["films", None, None, None, "news"][i], "topic_accepted": [True, False, False, None, None][i]}
        events += [event("user", user, latency=i + 1, asr_confidence=[0.2, 0.6, 1], name_given=True, **known)]
        events += [event("bot", bot, latency=0.5 if i else 3, returning_user=False)]
    scores = [SentimentIntensityAnalyzer().polarity_scores(text) for text in said]
    positive, negative = ([score[kind] for score in scores] for kind in ("pos", "neg"))
    expected = [1, 4, positive[-1], negative[-1], sum(positive) / 5, sum(negative) / 5, 1 / 5, 2 / 5, 2 / 5, 0, 0, 0]
    expected += [10, 14, 2, 2.8, 1, 1, 1, 0, 0.5, 1, 3, 5, 3, 5, 0.2, 1, 0.6, 2, 1, 2, 0, 4, *[0] * 13, 1, 1, 1, 1]
    assert list(features(events, ["sport", "films"]).values()) == pytest.approx(expected) and len(expected) == 51


def test_overlaps_count_shared_words():
    texts = ["play some jazz", "playing some rock", "I said play jazz", "rock is some jazz"]
    found = features(event(("user", "bot")[i % 2], text) for i, text in enumerate(texts))
    assert (found["user_overlap"], found["bot_overlap"], found["user_bot_overlap"]) == (2, 2, 1)


def test_what_is_unknown_is_absent_and_not_zero():
    found = features([event("user", "hello"), event("bot", "hi")])
    absent = [place for place, value in enumerate(found.values(), 1) if math.isnan(value)]
    assert absent == [1, 2, 7, *range(19, 49)]
    assert features([event("user", "hello"), event("bot", "hi", latency=0)])["latency"] == 0


def test_scaling_keeps_a_steady_conversation_steady():
    tallies = list(accumulate([event("user", "no way"), event("bot", "pardon?")] * 50, Tally.after, initial=Tally()))
    np.testing.assert_allclose(tallies[10].scaled(), tallies[100].scaled(), rtol=1e-6)


@pytest.mark.parametrize(
    ("role", "text", "cues"),
    [
        ("user", "Yeah, sure", {"yes"}),
        ("user", "um, nope", {"no"}),
        ("user", "absolutely not", {"no"}),
        ("user", "no problem", set()),
        ("user", "nobody noticed yesterday", set()),
        ("user", "Stop!", {"stop"}),
        ("user", "stop the timer", set()),
        ("user", "could you repeat that", set()),
        ("bot", "Sorry, I didn't catch that.", {"clarification"}),
        ("bot", "No, that is bullshit.", {"profanity"}),
    ],
)
def test_cues_come_from_the_text(role, text, cues):
    assert {name for name, value in vars(with_cues(event(role, text))).items() if value is True} == cues


def test_the_callers_cues_win():
    found = features([event("user", "no", no=False, yes=True)])
    assert (found["yes_ratio"], found["no_ratio"]) == (1, 0)


def test_a_log_gives_its_details_and_nothing_from_later_turns(tmp_path):
    (tmp_path / "log.csv").write_text(
        "chat,role,text,time,topic,topic accepted,name given,asr\n"
        "1,user,hi,100,,,,0.9\n1,bot,Films?,102,films,,,\n1,user,I'm Ann. No,109,,no,yes,0.4\n"
    )
    first, second, third = events_of(next(iter(Logs(tmp_path / "log.csv"))))
    assert first == event("user", "hi", asr_confidence=0.9)
    assert (second.topic, second.latency, third.latency) == ("films", 2, 7)
    assert (third.topic_accepted, third.name_given, third.asr_confidence) == (False, True, (0.4,))


def test_topics_beyond_the_bound_lose_only_their_names():
    names = [name for number in range(3 * MOST_TOPICS) for name in (f"order {number}", "billing")]
    found = features([event("bot", "ok", topic=name) for name in names], ["billing"])
    assert (found["topic_1"], found["other_topics"], found["topic_breadth"] - 1) == (3 * MOST_TOPICS,) * 3
