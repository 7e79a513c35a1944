import csv
import io
import json
import subprocess
import sys

import pytest

from dissat import DissatLabeller
from dissat.cli import main

LOG = "chat,role,text\n1,user,Where is it?\n1,bot,I like jazz.\n1,user,get me a human\n@2,user,=1+1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path


def test_standard_input_gives_a_line_per_user_turn():
    done = subprocess.run([sys.executable, "-m", "dissat", "label", "-"], input=LOG, capture_output=True, text=True)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["conversation"], row["turn"], row["line"]) for row in rows] == [("1", 0, 2), ("1", 2, 4), ("@2", 0, 5)]
    assert rows[1]["types"]["wants_human"] == rows[1]["p_dissatisfied"] == 1
    assert "of 3 user turns" in done.stderr


def test_csv_keeps_formulas_as_text(folder):
    assert main(["label", "log.csv", "-o", "out.csv"]) == 0
    rows = list(csv.DictReader(io.StringIO((folder / "out.csv").read_text("utf-8-sig"))))
    assert (rows[2]["conversation"], rows[2]["text"], rows[1]["wants_human"]) == ("'@2", "'=1+1", "1.0")


def test_a_bad_record_leaves_the_output_as_it_was(folder, capsys):
    (folder / "bad.csv").write_text(LOG + "3,Kunde,Hallo\n")
    (folder / "out.jsonl").write_text("earlier")
    assert main(["label", "log.csv", "bad.csv", "-o", "out.jsonl"]) == 2
    assert "bad.csv, line 6" in capsys.readouterr().err
    assert (folder / "out.jsonl").read_text() == "earlier" and len(list(folder.iterdir())) == 3
    assert main(["label", "bad.csv", "-o", "out.jsonl", "--skip-bad"]) == 0
    assert "skipped: 1" in capsys.readouterr().err


def test_the_logs_are_never_overwritten(folder):
    assert main(["label", ".", "-o", "log.csv"]) == 2
    assert (folder / "log.csv").read_text() == LOG


def annotate(monkeypatch, capsys, answers):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
    assert main(["annotate", "rated.csv"]) == 0
    return [line[8:] for line in capsys.readouterr().out.splitlines() if line.startswith("  user: ")]


def test_annotate_offers_the_useful_first_and_resumes(folder, monkeypatch, capsys):
    said = [("book a table for two", 5), *[("set an alarm for six", 5)] * 4, ("play some \x1b[2Jpiano music", 1)]
    rows = "".join(f"{i},user,{text},{rating}\n" for i, (text, rating) in enumerate(said))
    (folder / "rated.csv").write_text("chat,role,text,rating\n" + rows)
    badly_rated, frequent = "play some \ufffd[2Jpiano music", "set an alarm for six"
    offered = annotate(monkeypatch, capsys, "critcism\n4\nu\n2, +music\n")
    assert offered == [badly_rated, badly_rated, frequent, badly_rated, frequent]
    assert annotate(monkeypatch, capsys, "n\nq\n") == [frequent, "book a table for two"]
    labeller = DissatLabeller(labels="labels.jsonl")
    found = labeller.label(said[-1][0]).types
    assert (found["misheard"], found["music"], found["criticism"]) == (1, 1, 0)
    assert labeller.label(frequent).source == "stored"


def answer(folder, monkeypatch, capsys, said, answers):
    (folder / "said.csv").write_text("chat,role,text\n" + "".join(f"{i},user,{text}\n" for i, text in enumerate(said)))
    monkeypatch.setattr(sys, "stdin", io.StringIO(answers))
    assert main(["annotate", "said.csv"]) == 0
    return capsys.readouterr().out


def test_annotate_keeps_its_numbers_when_a_type_is_added(folder, monkeypatch, capsys):
    out = answer(folder, monkeypatch, capsys, ["one fig", "two figs", "three figs"], "+zoo\n+art\n12\n")
    assert "12 zoo  13 art" in out
    labels = DissatLabeller(labels="labels.jsonl").label_many(["one fig", "two figs", "three figs"])
    assert sum(label.types["zoo"] for label in labels) == 2


def test_confirming_an_annoyed_goodbye_keeps_it_annoyed(folder, monkeypatch, capsys):
    (folder / "labels.jsonl").write_text('{"text": "go away", "types": ["stop"], "annoyed": true}\n')
    assert "guess: stop, annoyed" in answer(folder, monkeypatch, capsys, ["leave me alone"], "y\n")
    label = DissatLabeller(labels="labels.jsonl").label("leave me alone")
    assert (label.source, label.p_dissatisfied) == ("stored", 1)


def test_other_languages_are_counted_apart(folder, capsys):
    (folder / "log.csv").write_text(LOG + "3,user,Tu ne comprends rien du tout\n")
    assert main(["label", "log.csv"]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line)["readable"] for line in out.splitlines()] == [True, True, True, False]
    assert "of 3 user turns" in err and "1 more are not in a language" in err


def test_annotate_stores_no_secret_and_still_knows_the_turn(folder, monkeypatch, capsys):
    said = "my card 4111 1111 1111 1111 was charged"
    answer(folder, monkeypatch, capsys, [said], "+billing\n")
    assert "4111" not in (folder / "labels.jsonl").read_text("utf-8")
    assert DissatLabeller(labels="labels.jsonl").label(said, []).source == "stored"
