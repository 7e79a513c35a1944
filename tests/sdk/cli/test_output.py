import csv
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from dissat import DissatError, Logs
from dissat.cli import main, rank

FORMATS = Path(__file__).parents[1] / "formats"
TINY = ["--model", str(FORMATS / "1/embedder")]
HOSTILE = "hi \x1b]0;owned\x07\x1b[2J\x9b|\r\u202e \ud83d"


@pytest.fixture(autouse=True)
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"id": 7, "messages": ["i want figs"]}, {"id": "b", "messages": ["go away"]}]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def label(*options):
    return main(["label", "chats.jsonl", *TINY, *options])


def delimited(delimiter):
    return lambda path: list(csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=delimiter))


READERS = {
    "x.json": lambda path: json.loads(path.read_text()),
    "x.ndjson.gz": lambda path: list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines())),
    "x.csv.jsonl": lambda path: list(map(json.loads, path.read_text().splitlines())),
    "x.CSV": delimited(","),
    "x.tsv": delimited("\t"),
    "x.parquet": lambda path: pytest.importorskip("pyarrow.parquet").read_table(path).to_pylist(),
}


@pytest.mark.parametrize("name", READERS)
def test_a_file_has_the_form_that_its_name_says_and_can_be_written_again(name):
    if "parquet" in name:
        pytest.importorskip("pyarrow")
    assert label("-o", name) == label("-o", name) == 0
    rows = READERS[name](Path(name))
    assert [(str(row["conversation"]), row["text"]) for row in rows] == [("7", "i want figs"), ("b", "go away")]


def test_a_form_that_we_cannot_write_is_an_error(capsys):
    assert label("-o", "x.xlsx") == label("--to", "parquet") == 2
    assert "Excel opens a .csv" in capsys.readouterr().err and not Path("x.xlsx").exists()


@pytest.mark.parametrize("kept", ["1/labels.jsonl", "ab-1.jsonl", "by hand", "another name", "the model"])
def test_no_command_replaces_an_input_a_label_set_or_an_ab_file(kept):
    out, options = Path("out.jsonl"), []
    if kept == "by hand":
        out.write_text('\ufeff\n{"text": "too dear", "types": ["price"]}\n', encoding="utf-8")
    elif kept == "another name":
        os.link("chats.jsonl", out)
    elif kept == "the model":
        out, options = shutil.copytree(FORMATS / "1/embedder", Path("own")) / "manifest.json", ["--model", "own"]
    else:
        shutil.copy(FORMATS / kept, out)
    before = out.read_bytes()
    assert label(*options, "-o", str(out)) == 2
    assert out.read_bytes() == before


def test_standard_input_is_an_input_too():
    with Path("chats.jsonl").open() as given:
        command = [sys.executable, "-m", "dissat", "label", "-", *TINY, "-o", "chats.jsonl"]
        assert "one of the inputs" in subprocess.run(command, stdin=given, capture_output=True, text=True).stderr


def test_users_text_cannot_drive_the_terminal(capsys):
    Path("chats.jsonl").write_text(json.dumps({"messages": [HOSTILE]}))
    assert label("--to", "csv") == main(["rank", "--turn", "Hi", HOSTILE]) == 0
    Path("chats.jsonl").write_text(json.dumps({"messages": [{"role": HOSTILE, "content": "Hi"}]}))
    assert label() == 2
    with pytest.raises(DissatError) as error:
        list(Logs("chats.jsonl"))
    printed = "".join(capsys.readouterr()) + str(error.value)
    assert printed.count("owned") >= 4 and "\\|" in printed and not set(printed) & set("\x1b\x07\x9b\u202e\ud83d")


def test_an_unexpected_error_is_not_taken_for_a_missed_check(monkeypatch, capsys):
    monkeypatch.setattr(rank, "run", lambda args: 1 / 0)
    assert main(["rank", "Hi"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals that can be handled")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_partial_file(tmp_path, name):
    code = f"import signal, sys, dissat.cli; signal.signal(signal.{name}, signal.SIG_DFL); sys.exit(dissat.cli.main())"
    command = [sys.executable, "-c", code, "label", "-", *TINY, "-o", "out.jsonl"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        while not any(tmp_path.glob(".out.*")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number := getattr(signal, name))
        assert process.wait(60) == 128 + number
    assert [path.name for path in tmp_path.iterdir()] == ["chats.jsonl"]
