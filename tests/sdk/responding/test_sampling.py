import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissat.responding import sampling
from dissat.responding.samples import whole_sentences
from dissat.responding.sampling import Sampling, draw, sample

STOP = 0


class Dice:
    """Stands in for a decoder: every token is equally likely. Records what it is given."""

    def __init__(self):
        self.steps = []

    def step(self, token_ids, temperature):
        self.steps.append(token_ids)
        return np.full((len(token_ids), 1, 5), 0.2, np.float32)

    def share(self):
        pass

    def keep(self, rows):
        pass


@given(st.integers(0, 1000), st.floats(0.05, 0.999), st.floats(0.3, 6))
def test_draws_follow_the_nucleus_of_a_full_sort(seed, top_p, spread):
    weights = np.exp(spread * np.random.default_rng(seed).normal(size=3000))
    probabilities = (weights / weights.sum()).astype(np.float32)
    order = np.argsort(-probabilities)
    nucleus = order[np.cumsum(probabilities[order], dtype=np.float64) - probabilities[order] < top_p]
    expected = np.zeros(3000)
    expected[nucleus] = probabilities[nucleus] / probabilities[nucleus].sum()
    drawn = draw(probabilities, top_p, np.arange(5000) / 5000)
    assert np.bincount(drawn, minlength=3000) / 5000 == pytest.approx(expected, abs=5e-4)


def test_the_prompt_is_read_once_and_finished_samples_leave():
    dice = Dice()
    drawn = sample(dice, [1, 2, 3], {STOP}, Sampling(top_p=1, seed=0), max_tokens=8)
    assert dice.steps[0] == [[1, 2, 3]] and len(drawn) == 20
    for length, rows in enumerate(dice.steps[1:], 1):
        assert len(rows) == len({tuple(tokens[:length]) for tokens, _ in drawn if len(tokens) >= length})
    assert {ended for _, ended in drawn} == {True, False}
    assert all(ended == (len(tokens) < 8) and STOP not in tokens for tokens, ended in drawn)


def test_a_deadline_keeps_what_has_been_drawn(monkeypatch):
    dice = Dice()
    monkeypatch.setattr(sampling.time, "monotonic", lambda: len(dice.steps))
    stopped = sample(dice, [1], {STOP}, Sampling(seed=0, until=3), max_tokens=30)
    assert stopped == sample(Dice(), [1], {STOP}, Sampling(seed=0), max_tokens=3)


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("Really? That is so", "Really?"),
        ('She said "go." Then', 'She said "go."'),
        ("Sure. It costs 3.", "Sure."),
        ("Try these:\n1. Rest well.\n2. Dri", "Try these:\n1. Rest well."),
        ("Good. Use a tool, e.g. the", "Good."),
        ("no end in sight", ""),
    ],
)
def test_a_cut_off_text_goes_back_to_a_whole_sentence(text, whole):
    assert whole_sentences(text) == whole
