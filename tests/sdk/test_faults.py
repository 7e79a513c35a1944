import errno
import gzip
import json
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dissat import DissatError, Logs, doctor, limits
from dissat.cli import main
from dissat.engine.bundle import open_bundle, read_manifest
from dissat.probes import probe
from dissat.storage import cache_entry, staged_file

FORMATS = Path(__file__).parent / "formats"
UNREAD = ("held_out", "backbone_config", "leave_one_out_auprc", "training_data", "base_model", "calibrated_on")
KEYS = st.sampled_from(
    """messages role content text user bot id time rating topic thumbs problems asr_confidence latency parts type
    events event mapping current_node parent message conversations from value data metadata parse_data""".split()  # noqa: SIM905
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["user", "bot", "", "hi", "1/2/26"])
VALUES = st.recursive(SCALARS, lambda some: st.lists(some, max_size=3) | st.dictionaries(KEYS, some, max_size=4))
LOGS = {
    "a.csv": b'id,role,text,time,rating\n1,user,"Hi, you",2026-01-02 10:00,4\n1,bot,Hello,13/01/2026,\n',
    "a.jsonl": b'{"id":1,"time":1767225600,"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]}\n',
    "a.json": b'[{"conversations":[{"from":"human","value":"Hi"},{"from":"gpt","value":"Yo"}]},\n["a","b"]]',
    "a.txt": b"[10:00] User: Hi\nBot: Hello\nagain\n\nUser: Bye\n",
    "a.csv.gz": gzip.compress(b"user;bot\nHi;Hello\n", mtime=0),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read_or_refuse(path):
    try:
        conversations = list(Logs(path))
    except DissatError as error:
        assert path.name in str(error)
    else:
        assert all(c.turns and not any(turn.text.isspace() for turn in c.turns) for c in conversations)


@settings(max_examples=300)
@given(st.sampled_from([*LOGS]), st.lists(st.tuples(st.integers(0, 120), st.integers(0, 6), st.binary(max_size=3))))
def test_a_damaged_log_is_read_or_refused_by_name(folder, name, edits):
    content = bytearray(LOGS[name])
    for at, length, new in edits[:4]:
        content[at : at + length] = new
    (folder / name).write_bytes(content)
    read_or_refuse(folder / name)


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=3), st.sampled_from([{}, {"role": "user", "text": "a"}, {"user": "a"}]))
def test_a_record_of_any_shape_is_read_or_refused_by_name(folder, odd, usual):
    for record in (usual | odd, {"messages": [usual | odd]}):
        (folder / "any.jsonl").write_text(json.dumps(record))
        read_or_refuse(folder / "any.jsonl")


def paths_in(value):
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key not in UNREAD:
            yield from ((key, *path) for path in ((), *paths_in(inner)))


@pytest.mark.parametrize("name", ["2/causal-predictor", "1/embedder", "1/generator"])
def test_an_altered_manifest_works_or_is_refused(tmp_path, name):
    copy, original = shutil.copytree(FORMATS / name, tmp_path / "bundle"), read_manifest(FORMATS / name)
    refused = 0
    for *outer, last in paths_in(original):
        for value in (None, -1, 10**12, "x", [[]], ...):
            inner = manifest = json.loads(json.dumps(original))
            for key in outer:
                inner = inner[key]
            inner.pop(last) if value is ... else inner.update({last: value})
            (copy / "manifest.json").write_text(json.dumps(manifest))
            try:
                probe(open_bundle(copy, original["kind"]))()
            except DissatError:
                refused += 1
    assert refused > 30


@given(st.binary(max_size=40) | VALUES.map(lambda value: json.dumps({"format_version": 1, "files": value}).encode()))
def test_any_manifest_is_read_or_refused(folder, content):
    (folder / "manifest.json").write_bytes(content)
    with suppress(DissatError):
        assert all("/" not in name for name in read_manifest(folder)["files"])


@pytest.mark.parametrize("name", ["manifest.json", "weights.bin", "cpu.onnx"])
def test_verify_names_a_truncated_file(tmp_path, capsys, name):
    copy = shutil.copytree(FORMATS / "2/predictor", tmp_path / "bundle")
    (copy / name).write_bytes((copy / name).read_bytes()[:200])
    assert main(["verify", str(copy)]) == 2
    assert name in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_named_and_the_old_file_stays(tmp_path):
    (tmp_path / "logs.txt").write_text("User: hello\nBot: Hi\n" * 200)
    (out := tmp_path / "labels.jsonl").write_text("before")
    code = """import resource, sys; from dissat.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); sys.exit(main(sys.argv[1:]))"""
    command = [sys.executable, "-B", "-c", code, "label", tmp_path / "logs.txt", "-o", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, out.read_text()) == (2, "before")
    assert f"cannot write {out}" in done.stderr
    assert len([*tmp_path.iterdir()]) == 2


def test_a_read_only_home_names_the_cure(tmp_path, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(DissatError, match=r"Read-only.*DISSAT_CACHE"), cache_entry(tmp_path / "hub" / "model"):
        pass


def test_ctrl_c_leaves_nothing(tmp_path):
    for staged in (staged_file, cache_entry):
        with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out"):
            raise KeyboardInterrupt
    assert not [*tmp_path.iterdir()]


def test_the_first_to_fill_a_cache_entry_wins_and_replaces_a_damaged_one(tmp_path):
    (tmp_path / "model" / "debris").mkdir(parents=True)
    with cache_entry(tmp_path / "model", "first") as slow:
        with cache_entry(tmp_path / "model", "first") as quick:
            (quick / "first").touch()
        (slow / "second").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["first", "model"]


def test_every_limit_is_in_the_docs_with_its_value():
    page = (Path(__file__).parents[2] / "docs" / "input.md").read_text(encoding="utf-8")
    for name, value in vars(limits).items():
        if name.isupper():
            assert re.search(rf"{name}.*\b({value:,}|{value >> 20} MiB)", page), name


def test_doctor_passes_here_and_fails_on_clashing_wheels(capsys, monkeypatch):
    assert main(["doctor"]) == 0
    assert "CPUExecutionProvider" in capsys.readouterr().out
    monkeypatch.setattr(metadata, "version", lambda name: "2.0")
    monkeypatch.setattr(doctor, "has_cuda", lambda: False)
    assert main(["doctor", "--json"]) == 1
    faults = {f["name"]: f["found"] for f in json.loads(capsys.readouterr().out)["findings"] if not f["ok"]}
    assert "--force-reinstall" in faults["wheels"]
