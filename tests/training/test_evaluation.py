import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dissat.cli import main
from dissat_training.evaluation.judges import longest_reply
from dissat_training.evaluation.measures import MeasuredSet
from dissat_training.statistics import bootstrap, pair_outcomes, spearman


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=30))
def test_spearman_agrees_with_scipy_also_on_ties(rows):
    columns = list(zip((0, 0), (1, 1), *rows, strict=True))
    assert spearman(*columns) == pytest.approx(stats.spearmanr(*columns)[0])


def test_pairs_need_half_a_point_and_a_tie_counts_half():
    assert list(pair_outcomes([4.1, 3.6, 3.5, 1.0], [0.2, 0.2, 0.1, 0.9])) == [0.5, 0, 1, 1, 1]


def test_the_interval_treats_a_group_as_one_observation():
    values = np.random.default_rng(1).normal(size=200)
    estimate = bootstrap([np.full(10, value) for value in values], np.mean)
    assert estimate.value == pytest.approx(values.mean())
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.15)


def test_the_command_scores_good_ranking_high_on_each_kind_of_measure(tmp_path, capsys):
    good, bad, question = ("It opens at nine in the morning.", "Purple frog frog frog.", "When does the shop open?")
    rated = [
        {"Context": question, "Response": good, "HumanScores": "[5]"},
        {"Context": question, "Response": bad, "HumanScores": "[1]"},
    ]
    talks = [
        {"turns": [{"user": f"User: {question}", "chatbot": f"Chatbot: {text}", "overall impression": mark}]}
        for text, mark in ((good, 2), (bad, 0))
    ]
    for path, content in (("grade/human_judgement.json", rated), ("conture/data.json", talks)):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(json.dumps(content))
    command = ["evaluate", "--data", str(tmp_path), "--corpus", "grade", "--corpus", "conture", "--no-baselines"]
    assert main([*command, "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]["dissat"]
    assert [(figure["count"], figure["estimate"]["value"]) for figure in figures] == [(1, 1), (2, pytest.approx(1))]
    assert main(command) == 0
    assert "1.000 (1.000 to 1.000)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "counts"),
    [("grade", [428]), ("dailydialog-plusplus", [25700] * 2), ("conture", [1066]), ("dbdc3", [2000])],
)
def test_the_measures_cover_the_whole_test_sets(corpora, name, counts):
    measured = MeasuredSet(name, corpora)
    assert [figure.count for figure in measured.figures(longest_reply(measured.cases))] == counts
