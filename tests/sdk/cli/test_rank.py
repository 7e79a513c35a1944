import gzip
import json
import subprocess
import sys

import pytest

from dissat.cli import main
from dissat.reading import text_files

REQUEST = {
    "id": "a",
    "conversation": ["Where is the café?"],
    "candidates": ["I like turtles.", "Just round the corner."],
}
LINE = json.dumps(REQUEST, ensure_ascii=False) + "\n"


@pytest.fixture
def rank(capsys):
    def run(*arguments):
        status = main(["rank", "--device", "cpu", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def expected(scorer):
    return [reply.to_dict() for reply in scorer.rank(REQUEST["conversation"], REQUEST["candidates"])]


def test_the_table_lists_the_best_reply_first(rank, expected):
    status, out, _ = rank("--turn", *REQUEST["conversation"], *REQUEST["candidates"])
    assert status == 0
    assert f"{expected[0]['p_dissatisfied']:.3f}" in out.splitlines()[2]
    assert expected[0]["text"] in out.splitlines()[2]


def test_a_conversation_file_with_own_roles(rank, expected, tmp_path):
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([{"role": "Kunde", "content": REQUEST["conversation"][0]}], indent=2))
    assert 'chat.json: conversation[0]: unknown role "Kunde"' in rank("--conversation", path, "Hi")[2]
    out = rank("--conversation", path, "--role", "Kunde=user", "--json", "--top-k", 1, *REQUEST["candidates"])[1]
    assert json.loads(out) == {"ranked": expected[:1]}


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("plain.jsonl", LINE.encode(), []),
        ("windows.jsonl", (LINE + "\n").replace("\n", "\r\n").encode("utf-8-sig"), []),
        ("packed.jsonl.gz", gzip.compress(LINE.encode()), []),
        ("wide.jsonl", LINE.encode("utf-16"), []),
        ("windows.jsonl", LINE.encode("cp1252"), []),
        ("mac.jsonl", LINE.encode("mac-roman"), ["--encoding", "mac-roman"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_as_really_saved(rank, expected, tmp_path, name, content, options):
    (tmp_path / name).write_bytes(content)
    assert json.loads(rank("--stream", tmp_path / name, *options)[1]) == {"line": 1, "id": "a", "ranked": expected}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"{oops\n", "not valid JSON at column 2"),
        (b"[]\n", '"candidates"'),
        (b'{"candidates": ["a"]}\n', "found no messages"),
        (b'{"conversation": [], "candidates": "a"}\n', "not one string"),
        (LINE.encode("cp1252"), "--encoding"),
        (b"[" * 50_000 + b"\n", "MAX_NESTING"),
        (b"1" * 250_000 + b"\n", "MAX_RECORD_BYTES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_stops_the_stream_unless_skipped(rank, tmp_path, monkeypatch, bad, cause):
    monkeypatch.setattr(text_files, "MAX_RECORD_BYTES", 100_000)
    path = tmp_path / "requests.jsonl"
    path.write_bytes(LINE.encode() + bad + LINE.encode())
    status, out, err = rank("--stream", path, "--encoding", "utf-8")
    assert (status, len(out.splitlines())) == (2, 1)
    assert "requests.jsonl, line 2: " in err
    assert cause in err
    status, out, err = rank("--stream", path, "--encoding", "utf-8", "--skip-bad")
    assert (status, [json.loads(line)["line"] for line in out.splitlines()]) == (0, [1, 3])
    assert "skipped: 1" in err


def test_each_line_of_standard_input_is_answered_before_the_next_arrives():
    command = [sys.executable, "-m", "dissat", "rank", "--stream", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for number in (1, 2):
            process.stdin.write(LINE.encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["line"] == number
    assert process.returncode == 0


def test_a_missing_file_and_missing_replies_are_errors(rank):
    assert rank("--stream", "absent.jsonl") == (2, "", "dissat: absent.jsonl: no such file\n")
    assert rank("--turn", "Hi")[0] == 2


@pytest.mark.parametrize("command", [["train", "predictor"], ["export", "predictor", "checkpoint"]])
def test_a_missing_extra_is_answered_with_its_install_command(command, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from dissat.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, *command, "--out", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert f'pip install ".[{command[0]}]"' in done.stderr
