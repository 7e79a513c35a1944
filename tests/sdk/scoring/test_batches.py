from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissat import DissatError, DissatScorer
from dissat.scoring import model

TEXTS = st.sampled_from(["Hi", "my dog is ill", "", "So sorry to hear that.", "why? " * 30, "Do you like jazz at all?"])
REQUESTS = st.lists(st.tuples(st.lists(TEXTS, max_size=4), st.lists(TEXTS, max_size=4)), max_size=5)


def numbers(ranked):
    by_index = sorted(ranked, key=lambda reply: reply.index)
    return [value for reply in by_index for value in (reply.p_dissatisfied, *(reply.problems or {}).values())]


@settings(max_examples=15)
@given(REQUESTS, st.sampled_from([40, 1024]))
def test_batching_order_duplicates_and_chunking_change_no_result(scorer, requests, slots):
    alone = [numbers(scorer.rank(*request)) for request in requests]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "CHUNK_SLOTS", slots)
        found = scorer.rank_many([turns for turns, _ in requests[::-1]], [texts * 2 for _, texts in requests[::-1]])
    for expected, ranked in zip(alone, found[::-1], strict=True):
        assert numbers(ranked) == pytest.approx(expected * 2, abs=3e-3)


def test_small_requests_share_a_run_of_a_graph_that_does_not_attend(monkeypatch):
    scorer = DissatScorer(Path(__file__).parents[1] / "formats/2/predictor")
    calls, run = [], scorer._model.session.run
    monkeypatch.setattr(scorer._model.session, "run", lambda *given: calls.append(1) or run(*given))
    assert len(scorer.rank_many([f"Is it {n}?" for n in range(10)], [["Yes.", "No."]] * 10, top_k=1)) == 10
    assert len(calls) == 1


def test_a_late_request_past_a_limit_is_refused_before_any_is_scored(scorer, monkeypatch):
    monkeypatch.setattr(scorer._model.session, "run", lambda *_: pytest.fail("the model ran"))
    with pytest.raises(DissatError, match=r"request 300.*MAX_CANDIDATES"):
        scorer.rank_many(["Hi"] * 301, [["Yo"]] * 300 + [["Yo"] * 10_001])


@pytest.mark.parametrize(
    ("conversations", "candidates", "cause"),
    [("Hi", [["a"]], "conversations is a list"), (["a", "b"], [["c"]], "as many"), (["a"], ["c"], "request 0")],
)
def test_a_bad_request_is_named(scorer, conversations, candidates, cause):
    with pytest.raises(DissatError, match=cause):
        scorer.rank_many(conversations, candidates)
