import subprocess
import sys

import pytest

from dissat import DissatError
from dissat.storage import check_writable

COUNTER = """
import sys, time
from pathlib import Path
from dissat.storage import locked, staged_file
for _ in range(10):
    with locked(path := Path(sys.argv[1])):
        count = int(path.read_text())
        time.sleep(0.01)
        with staged_file(path) as staging:
            staging.write_text(str(count + 1))
"""


def test_processes_that_merge_under_the_lock_lose_nothing(tmp_path):
    (path := tmp_path / "count").write_text("0")
    workers = [subprocess.Popen([sys.executable, "-c", COUNTER, path]) for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0] and path.read_text() == "30"


def test_results_replace_no_label_set_that_powershell_wrote(tmp_path):
    (path := tmp_path / "labels.jsonl").write_text('{"text": "meh", "types": []}\n', encoding="utf-16")
    with pytest.raises(DissatError, match="a label set"):
        check_writable(path, [])


def test_results_replace_no_part_of_a_bundle_but_may_lie_beside_one(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 2,\n"files": {"tokenizer.json": "0"}}')
    for name in ("tokenizer.json", "results.json"):
        (tmp_path / name).write_text("{}")
    check_writable(tmp_path / "results.json", [])
    for name in ("manifest.json", "tokenizer.json"):
        with pytest.raises(DissatError, match="bundle"):
            check_writable(tmp_path / name, [])
