import gzip
import json

from dissat_training.corpora.answers import IFEVAL_FILES
from dissat_training.corpora.catalogue import load

COMMA, CAPITALS = "en:punctuation:no_comma", "en:change_case:english_capital"


def save(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(gzip.compress(text.encode()))


def ifeval(folder, *models):
    """Each model gives rows of a request, its answer and the constraint that it breaks."""
    for i, file in enumerate(IFEVAL_FILES):
        rows = [
            {
                "prompt": prompt,
                "response": response,
                "instruction_id_list": [COMMA, CAPITALS],
                "follow_instruction_list": [broken != COMMA, broken != CAPITALS],
            }
            for prompt, response, broken in (models[i] if i < len(models) else ())
        ]
        save(folder, f"ifeval/{file}", "\n".join(map(json.dumps, rows)))
    return {(case.context[0].text, *(reply.text for reply in case.replies)) for case in load("ifeval", folder)}


def test_each_model_and_the_longer_answer_win_as_often_as_they_lose(tmp_path):
    strong = [("Tea?", "Yes please", None), ("Jam?", "Yes, a little", COMMA), ("Egg?", "Yes boiled", None)]
    weak = [("Tea?", "No, ta", COMMA), ("Jam?", "No jam", None), ("Egg?", "No, I have eaten", COMMA)]
    assert ifeval(tmp_path, strong, weak) == {("Tea?", "Yes please", "No, ta"), ("Jam?", "No jam", "Yes, a little")}


def test_answers_whose_fault_the_scorer_cannot_see_are_left_out(tmp_path):
    other = [("Tea?", "No, ta", COMMA), ("Jam?", "No jam", None)]
    for response, broken in (("Yes a little", CAPITALS), ("Yes, " * 200, COMMA), (None, COMMA)):
        assert not ifeval(tmp_path, [("Tea?", "Yes please", None), ("Jam?", response, broken)], other)


def test_ifbench_keeps_short_pairs_balanced_by_length(tmp_path):
    pairs = [("word " * 200, "short"), ("a long winner", "short"), ("another long one", "no"), ("brief", "a loser")]
    rows = [
        {
            side: [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": answer}]
            for side, answer in zip(("text_chosen", "text_rejected"), pair, strict=True)
        }
        for pair in pairs
    ]
    save(tmp_path, "ifbench/data.converted.json.gz", json.dumps(rows))
    assert [tuple(reply.text for reply in case.replies) for case in load("ifbench", tmp_path)] == pairs[1::2]


def test_dialogues_on_one_problem_share_a_group(tmp_path):
    def dialogue(history, marks, key="1-a"):
        texts = {"Wordy": "Count them again.", "Terse": "Again?", "Middling": "So so."}
        replies = {
            tutor: {"response": texts[tutor], "annotation": dict.fromkeys("abcd", mark)}
            for tutor, mark in zip(texts, (*marks, "To some extent"), strict=True)
        }
        return {"conversation_id": key, "conversation_history": history, "tutor_responses": replies}

    rows = [
        dialogue("Tutor: 2+2? \n Student: 5\n 5\n Tutor: Sure?\xa0\n\xa0Tutor: Well? \n Student: Yes", ("Yes", "No")),
        dialogue("Tutor: 2+2? \n Student: 3", ("No", "Yes")),
        *(dialogue("Tutor: 3+3? \n Student: 7 \n Tutor: I added.", marks) for marks in (("Yes", "No"), ("No", "Yes"))),
        *(dialogue("Tutor: 4+4? \n Student: 9", marks, "42") for marks in (("Yes", "No"), ("No", "Yes"))),
    ]
    save(tmp_path, "mrbench/mrbench_v3_devset.json.gz", json.dumps(rows))
    short, long = sorted(load("mrbench", tmp_path), key=lambda case: len(case.context))
    assert [turn.text for turn in long.context] == ["2+2?", "5\n 5", "Sure?\nWell?", "Yes"]
    assert [turn.role for turn in long.context] == ["bot", "user"] * 2
    assert [reply.text for reply in long.replies] == ["Count them again.", "Again?"]
    assert short.replies[0].text == "Again?"
    assert short.replies[0].quality > 0.5 > short.replies[1].quality
    assert short.group == long.group is not None
