from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from dissat import DissatScorer
from dissat.engine.cache import Cache
from dissat.engine.encoded import encoded

ATTENDING = DissatScorer(Path(__file__).parent / "formats/3/predictor", "cpu")
TURNS = st.lists(
    st.sampled_from(["hello there", "what would you like", "i want figs now", "no", "limes " * 9]), max_size=6
)
REPLIES = ["here are your figs", "go away"]


def test_the_entry_used_longest_ago_goes_first_and_none_may_pass_the_size():
    cache = Cache(10)
    for key in "ab":
        cache.put(key, key, 4)
    cache.get("a")
    cache.put("c", "c", 4)
    cache.put("huge", "huge", 11)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == ["a", None, "c", None]
    assert cache.held == 8


@given(TURNS, TURNS)
def test_a_result_does_not_depend_on_what_is_cached(turns, earlier):
    encoded.clear()
    cold = ATTENDING.score(turns, REPLIES)
    assert ATTENDING.score(turns, REPLIES) == cold
    encoded.clear()
    ATTENDING.score(earlier, REPLIES)
    assert ATTENDING.score(turns, REPLIES) == cold


def test_the_next_turn_encodes_only_what_is_new(monkeypatch):
    session, sizes = ATTENDING._model.session, []
    run = session.run
    monkeypatch.setattr(
        session, "run", lambda inputs, *rest: sizes.append(len(inputs["turn_token_slots"])) or run(inputs, *rest)
    )
    encoded.clear()
    ATTENDING.score(["hello there", "what would you like", "figs"], REPLIES)
    ATTENDING.score(["hello there", "what would you like", "figs", "no", "limes"], REPLIES)
    assert sizes == [3 + 5 + 2, 2 + 2]
