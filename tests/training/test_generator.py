import json

import pytest

pytest.importorskip("torch")
from tiny_models import cases

from dissat import Logs
from dissat.cli import main
from dissat.conversation import Conversation, alternating
from dissat_training.generator.empathetic import read_empathetic
from dissat_training.generator.loading import load_language_model
from dissat_training.generator.sequences import UNLEARNED, rows_of
from dissat_training.generator.training import from_corpus, from_files

PUBLISHERS = """conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags
hit:0_conv:1,1,proud,A kite,1,"I built a kite_comma_ all by myself.,5|5,
hit:0_conv:1,2,proud,A kite,0,Well done_comma_ does it fly?,5|5,,one|another
hit:1_conv:2,1,sad,Rain,3,It rained on my kite.,5|5,
"""


@pytest.mark.parametrize(("kind", "end"), [("gpt2", "<|endoftext|>"), ("llama", "<|im_end|>")])
@pytest.mark.parametrize("exchanges", [2, 40])
def test_only_the_listeners_turns_are_learned(tiny, kind, end, exchanges):
    language = load_language_model(str(tiny.language_model(kind)))
    turns = alternating(["i want plums", "here are your plums"] * exchanges, last="bot")
    rows = list(rows_of(Conversation(turns), language.prompter))
    learned = [label for row in rows for label in row.labels if label != UNLEARNED]
    assert language.tokenizer.decode(learned) == f"here are your plums{end}" * exchanges
    assert (len(rows) == 1) == (exchanges == 2) and all(len(row.ids) == len(row.labels) <= 400 for row in rows)


def test_the_publishers_csv(tmp_path):
    (path := tmp_path / "train.csv").write_text(PUBLISHERS)
    assert [[(turn.role, turn.text) for turn in c.turns] for c in read_empathetic(path, None)] == [
        [("user", '"I built a kite, all by myself.'), ("bot", "Well done, does it fly?")],
        [("user", "It rained on my kite.")],
    ]
    path.write_text(PUBLISHERS + '\n"hit:1_conv:2","2","sad","Rain, again","4","Oh, no.","5|5",""\n')
    assert read_empathetic(path, None)[1].turns[1].text == "Oh, no."
    path.write_text(PUBLISHERS + "hit:1_conv:2,two,sad,Rain,3,Oh no.,5|5,\n")
    with pytest.raises(ValueError, match=r"train\.csv, line 5"):
        read_empathetic(path, None)


def test_the_publishers_splits_are_respected(tmp_path):
    for split in ("train", "valid", "test"):
        (tmp_path / f"{split}.csv").write_text(PUBLISHERS.replace("kite", split))
    material = from_files(Logs(tmp_path), None)
    assert all("train" in c.turns[0].text for c in material.train) and len(material.train) == 2
    assert all("valid" in c.turns[0].text for c in material.held_out) and len(material.held_out) == 2


def test_the_copy_per_emotion_reads_alike_as_a_corpus_and_as_files(corpora):
    as_corpus, as_files = from_corpus(corpora), from_files(Logs(corpora / "empathetic-dialogues"), None)
    assert len(as_corpus.train) + len(as_corpus.held_out) == 24_856 and as_files.held_out == as_corpus.held_out


def test_train_export_and_talk(tiny, responder_for, tmp_path, capsys):
    logs, model, bundle = (str(tmp_path / name) for name in ("logs.jsonl", "model", "bundle"))
    exchanges = [[case["conversation"][-1], case["good"][0]] for case in cases(300)]
    messages = [[{"role": "user", "content": a}, {"role": "assistant", "content": b}] for a, b in exchanges]
    (tmp_path / "logs.jsonl").write_text("".join(json.dumps({"messages": m}) + "\n" for m in messages))
    backbone = str(tiny.language_model("gpt2"))
    assert main(["train", "generator", logs, "--backbone", backbone, "--steps", "60", "--out", model, "--json"]) == 0
    perplexity = json.loads(capsys.readouterr().out)["perplexity"]
    assert perplexity["after"]["high"] < perplexity["before"]["low"]
    (tmp_path / "logs.jsonl").write_text(
        "".join(json.dumps({"messages": m, "system": "Sell."}) + "\n" for m in messages)
    )
    assert main(["train", "generator", logs, "--backbone", backbone, "--steps", "61", "--out", model]) == 2
    error = capsys.readouterr().err
    assert "the conversations' text has changed" in error and "steps was 60" in error
    assert main(["export", "generator", model, "--out", bundle]) == 0
    assert json.loads((tmp_path / "bundle" / "manifest.json").read_text())["training_data"][0]["name"] == "own logs"
    assert len(responder_for(bundle).respond("i want figs").candidates) == 20


def test_too_few_conversations(tiny, tmp_path, capsys):
    (tmp_path / "few.csv").write_text(PUBLISHERS)
    options = ["--backbone", str(tiny.language_model("gpt2")), "--out", str(tmp_path / "out")]
    assert main(["train", "generator", str(tmp_path / "few.csv"), *options]) == 2
    assert "too few data" in capsys.readouterr().err and not (tmp_path / "out").exists()
