import csv
import gzip
import json
from pathlib import Path

from dissat.labelling.label_set import TYPES
from dissat_training.corpora import assistant_chats

RECIPES = Path(assistant_chats.__file__).parents[1] / "recipes"


def messages(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]


def write_lines(path, rows):
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def said(dialogues):
    return [[turn.text for turn in dialogue.turns] for dialogue in dialogues]


def test_wildchat_drops_copies_and_groups_by_opening(tmp_path):
    chats = [messages("Hi", "Hello"), messages("Hi", "Hello"), messages("hi!", "Hey")]
    path = write_lines(tmp_path / "chats.jsonl.gz", [{"messages": chat} for chat in chats])
    first, second = assistant_chats.wildchat(path, "all")
    assert first.group == second.group is not None


def test_realhumaneval_gives_a_growing_history_once(tmp_path):
    path = tmp_path / "chat_data.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["request", "response", "programmer_id", "model"],
                [messages("Sort it"), "sorted(x)", "7", "m"],
                [messages("Sort it", "sorted(x)", "In place"), "x.sort()", "7", "m"],
                [[], "Hello", "7", "m"],
            ]
        )
    [dialogue] = assistant_chats.realhumaneval(path, "all")
    assert (said([dialogue]), dialogue.group) == ([["Sort it", "sorted(x)", "In place", "x.sort()"]], "7")


def test_llm_rubric_joins_the_users_rating(tmp_path):
    logs = [{"_id": name, "topic": "vpn", "messages": messages("Help", "Restart it")} for name in "ab"]
    (tmp_path / "real_data.json.gz").write_bytes(gzip.compress(json.dumps(logs).encode()))
    (tmp_path / "human_judges_real_convs_FIXED_ANON.tsv.gz").write_bytes(gzip.compress(b"text_id\tQ0\nb\t1\na\t4\n"))
    assert [chat.rating for chat in assistant_chats.llm_rubric(tmp_path / "real_data.json.gz", "all")] == [1, 0]


def test_hh_rlhf_ends_with_the_persons_choice(tmp_path):
    pair = {"prompt": "Human: A\n\nAssistant: B\n\nHuman: C", "responses": ["No", "Yes"], "original_label": 1}
    online = {"prefix": [["<|prompter|>D", "<|assistant|>"]], "suffix": ["Good", "Bad"]}
    rows = [{**pair, "data_subset": "helpful"}, {**pair, "prompt": "Human: E", "data_subset": "harmless"}, online]
    chats = assistant_chats.hh_rlhf(write_lines(tmp_path / "test.jsonl.gz", rows), "all")
    assert said(chats) == [["A", "B", "C", "Yes"], ["D", "Good"]]


def test_oasst_follows_each_prompt_to_its_best_reply(tmp_path):
    tree = [("Q", None, "prompter", None), ("worse", "Q", "assistant", 1), ("best", "Q", "assistant", 0)]
    rows = [
        {"message_id": text, "text": text, "parent_id": parent, "role": role, "rank": rank, "message_tree_id": "Q"}
        for text, parent, role, rank in tree
    ]
    assert said(assistant_chats.oasst(write_lines(tmp_path / "en.jsonl", rows), "all")) == [["Q", "best"]]


def test_tau_bench_keeps_only_what_was_said(tmp_path):
    run = [*messages("Cancel it", None), {"role": "tool", "content": "{}"}, *messages("", "Done", "Bye ###STOP###")]
    path = write_lines(tmp_path / "runs.json", [[{"task_id": 0, "traj": run}]])
    assert said(assistant_chats.tau_bench(path, "all")) == [["Cancel it", "Done", "Bye"]]


def test_follow_ups_mark_the_last_turn(tmp_path):
    path = write_lines(tmp_path / "test.jsonl", [{"messages": messages("2+2?", "5", "No"), "sign": "wrong"}])
    [dialogue] = assistant_chats.follow_ups(path, "test")
    assert dialogue.marks == {2: {"wrong": 1.0}}


def test_the_labelled_follow_ups_use_known_types():
    real = json.loads((RECIPES / "follow_up_types.json").read_bytes())
    lines = [line for path in (RECIPES / "follow_ups").glob("*.jsonl") for line in path.read_bytes().splitlines()]
    written = [turn for line in lines for turn in json.loads(line)]
    assert {name for types in real.values() for name in types.split()} <= set(TYPES)
    assert {name for role, types, _ in written if role == "user" for name in types.split()} == set(TYPES)
    assert {(role, mark) for role, mark, _ in written if role != "user"} == {
        ("bot", ""),
        ("tool", "ok"),
        ("tool", "failed"),
    }
