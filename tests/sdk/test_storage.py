import subprocess
import sys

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
