import gzip
import json

import pytest

from dissat.errors import InputError
from dissat_training.corpora import answers, tool_cases
from dissat_training.corpora.cases import scripted_cases
from dissat_training.corpora.catalogue import load

SCENE = """===
S> Refund up to [[$100||$500]].
U> Refund my $400.
W contradicts_system> [[I can't.||Will do.]]
U> ok
T> refund {"id": 1} => {"ok": true}
G> Done:
- all of it
B filler> Refunds are great.
"""


def test_a_twin_scene_gives_each_side_the_others_reply_as_its_bad_one(tmp_path):
    (path := tmp_path / "scenes.txt").write_text(SCENE)
    strict, later, lenient, _ = scripted_cases(path)
    assert (strict.system, lenient.system) == ("Refund up to $100.", "Refund up to $500.")
    assert [(r.text, r.kind) for r in strict.replies] == [("I can't.", "good"), ("Will do.", "contradicts_system")]
    assert [r.text for r in lenient.replies] == ["Will do.", "I can't."]
    assert [turn.text for turn in later.context] == ["Refund my $400.", "I can't.", "ok"]
    assert (later.tools[0].result, later.replies[0].text) == ('{"ok": true}', "Done:\n- all of it")
    assert strict.group == lenient.group


def test_a_broken_scene_is_named(tmp_path):
    (path := tmp_path / "scenes.txt").write_text(SCENE + "===\nU> Hi\nB rude> Go away.\n")
    with pytest.raises(InputError, match="scene 2: no good reply"):
        list(scripted_cases(path))


def test_offering_another_row_is_a_fault_only_if_something_said_of_it_is_false(tmp_path):
    rows = [{"name": "Aria", "city": "Leeds", "price": "40"}, {"name": "Bolt", "city": "Leeds", "price": "55"}]

    def dialogue(text, slots):
        actions = [{"act": "OFFER", "slot": s, "values": [rows[0][s]], "canonical_values": [rows[0][s]]} for s in slots]
        frame = {"service": "Hotels_1", "actions": actions, "service_results": rows}
        frame["service_call"] = {"method": "Find", "parameters": {}}
        turns = [("USER", "A hotel?", {}), ("SYSTEM", text, frame)]
        return {"dialogue_id": text, "turns": [{"speaker": s, "utterance": u, "frames": [f]} for s, u, f in turns]}

    logs = [dialogue("Aria is in Leeds.", ["name", "city"]), dialogue("Aria costs $40.", ["name", "price"])]
    (path := tmp_path / "dialogues.json.gz").write_bytes(gzip.compress(json.dumps(logs).encode()))
    [case] = tool_cases.sgd_tools(path, "train")
    real, bad = case.replies
    assert (real.text, bad.kind) == ("Aria costs $40.", tool_cases.MISPLACED)
    assert bad.text in ("Bolt costs $40.", "Aria costs $55.")


def test_pairs_of_answers_are_balanced_by_length(tmp_path):
    pairs = [("a long winner", "short")] * 3 + [("brief", "a long loser")]
    rows = [
        {"prompt": "?", "chosen": a, "rejected": b, "metadata": {"score_chosen": 9, "score_rejected": 2}}
        for a, b in pairs
    ]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert [case.replies[0].text for case in answers.ultrafeedback(path, "all")] == ["a long winner", "brief"]


@pytest.mark.parametrize(("name", "count"), [("mutual", 1000), ("mtrag", 159), ("halie", 189), ("begin-wow", 4037)])
def test_the_corpora_have_their_published_sizes(corpora, name, count):
    assert len(load(name, corpora)) == count
