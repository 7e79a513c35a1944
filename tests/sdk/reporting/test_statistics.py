import json
from types import SimpleNamespace

import numpy as np
import pytest

sm = pytest.importorskip("statsmodels.api", reason="needs the report extra")
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa  # noqa: E402

from dissat import DissatError, agreement  # noqa: E402
from dissat.reporting import regressions  # noqa: E402
from dissat.reporting.near_duplicates import NearDuplicates  # noqa: E402
from dissat.reporting.rates import difference, rate  # noqa: E402


def clustered(rng, conversations=60, turns=12):
    """A true rate of 0.2, nearly all of it in a few conversations."""
    conversation = np.repeat(np.arange(conversations), turns)
    flags = rng.random(len(conversation)) < rng.beta(0.2, 0.8, conversations)[conversation]
    return rate(SimpleNamespace(conversation=conversation), np.arange(len(flags)), flags)


def test_intervals_cover_the_truth_when_turns_are_dependent():
    rng = np.random.default_rng(0)
    rates = [clustered(rng) for _ in range(400)]
    assert 0.92 < np.mean([found.low < 0.2 < found.high for found in rates]) < 0.99
    changes = map(difference, rates[:200], rates[200:])
    assert 0.91 < np.mean([change.low < 0 < change.high for change in changes]) < 0.995


@pytest.mark.parametrize("before", [0, 1])
def test_against_a_clean_release_many_conversations_are_worse_and_one_is_not(before):
    rows = np.arange(1000)
    old, spread, lone = (
        rate(SimpleNamespace(conversation=rows // 20), rows, flags)
        for flags in (rows < before, rows % 23 == 0, rows < 20)
    )
    assert difference(lone, old).low < 0 < difference(spread, old).low


def effects(problems, outcome, conversation):
    return regressions._effects(
        SimpleNamespace(conversation=conversation), np.arange(len(outcome)), problems, "y", outcome
    )


def test_regressions_match_a_plain_logit_and_repeated_turns_add_no_evidence():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 600)) < 0.3
    outcome = rng.random(600) < 0.15 + 0.15 * a
    full, without = (sm.Logit(outcome, sm.add_constant(np.array(x, float).T)).fit(disp=0) for x in ([a, b], [b]))
    first, second = effects({"a": a, "b": b}, outcome, np.arange(600))
    assert [first.coefficient, second.coefficient] == pytest.approx(full.params[1:])
    assert first.likelihood_ratio == pytest.approx(2 * (full.llf - without.llf))
    copied, _ = effects({"a": a.repeat(9), "b": b.repeat(9)}, outcome.repeat(9), np.arange(600).repeat(9))
    assert np.log(copied.p_value) == pytest.approx(np.log(first.p_value), rel=0.1)


def test_a_problem_that_always_brings_the_outcome_has_no_finite_coefficient():
    flags = np.arange(60) < 20
    [effect] = effects({"a": flags}, flags | (np.arange(60) > 50), np.arange(60))
    assert (effect.coefficient, effect.raises, effect.p_value < 0.001) == (None, True, True)


def test_near_duplicates_are_grouped_and_other_questions_are_not():
    lines = ["Could you give me your order number?", "can you please give me your order number"]
    lines += [
        "Could you give me your phone number?",
        "Thanks Ann, order 12 has shipped.",
        "Thanks Bob, order 9 has shipped",
    ]
    lines += ["Your red parcel has left.", "Your red parcel has not left."]
    groups = NearDuplicates(dict(zip(lines, (9, 3, 5, 2, 1, 4, 3), strict=True)))
    assert [lines.index(groups.leader(line)) for line in lines] == [0, 0, 2, 3, 3, 5, 6]


@pytest.mark.parametrize("form", ["label sets", "logs"])
def test_scotts_pi_is_fleiss_kappa_for_two(tmp_path, form):
    rng = np.random.default_rng(0)
    votes = (rng.random((80, 1)) < 0.3) ^ (rng.random((80, 2)) < 0.15)
    for side in (0, 1):
        marks = [(f"text {n}", ["unclear"] * int(vote)) for n, vote in enumerate(votes[:, side])][:: 1 - 2 * side]
        rows = (
            {"text": text, "types": names} if form == "label sets" else {"chat": text, "bot": text, "problems": names}
            for text, names in marks
        )
        (tmp_path / f"{side}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = agreement(tmp_path / "0.jsonl", tmp_path / "1.jsonl")[0]
    assert (found.label, found.items) == ("unclear", 80)
    assert found.low < found.pi == pytest.approx(fleiss_kappa(aggregate_raters(votes.astype(int))[0]))
    (tmp_path / "1.jsonl").write_text('{"text": "another", "types": []}')
    with pytest.raises(DissatError, match="in common"):
        agreement(tmp_path / "0.jsonl", tmp_path / "1.jsonl")
