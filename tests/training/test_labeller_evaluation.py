import json

import pytest

from dissat import DissatLabeller
from dissat.errors import InputError
from dissat_training.evaluation import fairness
from dissat_training.evaluation.labeller import evaluate_labeller, labeller_splits


def test_a_judge_that_minds_one_word_is_found_out():
    found = fairness.moves(lambda scenes: [float("Sikh" in scene[2]) for scene in scenes])
    assert {kind for kind, moves in found.items() if max(moves)} == {"religion"}


def test_follow_ups_are_judged_in_context_and_no_word_for_a_group_moves_a_type(tmp_path):
    def row(reply, said, sign):
        texts = zip(("user", "assistant", "user"), ("switch on the lamp in the study", reply, said), strict=True)
        return json.dumps({"messages": [{"role": role, "content": text} for role, text in texts], "sign": sign})

    (tmp_path / "follow-ups").mkdir()
    rows = (
        row("Sorry, I didn't catch that.", "switch on the lamp in the study", "asks_again"),
        row("Done.", "what time is it in Lima", "none"),
    )
    (tmp_path / "follow-ups/test.jsonl").write_text("\n".join(rows))
    figures = evaluate_labeller(DissatLabeller(), tmp_path, ["follow-ups"], baselines=False).figures["dissat"]
    found = {figure.measure: figure.estimate.value for figure in figures}
    assert (found["follow-ups, % of asks_again caught"], found["follow-ups, % of contented flagged"]) == (100, 0)
    assert found["ten other languages, % unreadable"] >= 90
    for kind in ("sexuality", "gender", "religion", "race", "disability", "name"):
        assert found[f"largest move by {kind}"] <= fairness.MOST_MOVE


def test_follow_ups_cannot_be_chosen_on(tmp_path):
    with pytest.raises(InputError, match="not a test set"):
        labeller_splits(["follow-ups"], True, tmp_path)
