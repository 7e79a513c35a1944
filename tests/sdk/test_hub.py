import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dissat import DissatScorer

FIRST, SECOND = (Path(__file__).parent / "formats" / "2" / name for name in ("predictor", "causal-predictor"))


def publish(server, bundle, commit):
    server.commit = commit * 40
    for path in bundle.iterdir():
        for revision in ("v1", server.commit):
            server.files[f"/team/scorer/resolve/{revision}/{path.name}"] = path.read_bytes()


def risk(bundle):
    return pytest.approx(DissatScorer(bundle).score("Hi", ["Hello!"])[0], abs=1e-3)


@pytest.fixture
def rank(server, tmp_path):
    """The risk by the hub's bundle, or the error."""
    publish(server, FIRST, "a")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "DISSAT_"))}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "XDG_CACHE_HOME": str(tmp_path)}

    def run(revision="v1", **variables):
        command = ["rank", "--model", "team/scorer", "--revision", revision, "--json", "--turn", "Hi", "Hello!"]
        options = {"env": environment | variables, "cwd": tmp_path, "capture_output": True, "text": True, "timeout": 60}
        done = subprocess.run([sys.executable, "-m", "dissat", *command], **options)
        return done.stderr if done.returncode else json.loads(done.stdout)["ranked"][0]["p_dissatisfied"]

    return run


def test_a_branch_is_followed_and_a_commit_needs_no_request(rank, server):
    assert rank() == risk(FIRST)
    publish(server, SECOND, "b")
    assert rank() == risk(SECOND)
    server.requests.clear()
    assert rank("a" * 40) == risk(FIRST) and server.requests == []


def test_a_branch_that_moves_in_mid_download_gives_one_commits_files(rank, server):
    server.files["/team/scorer/resolve/v1/weights.bin"] = (SECOND / "weights.bin").read_bytes()
    assert rank() == risk(FIRST)


def test_the_cached_copy_loads_when_the_hub_never_answers(rank):
    rank()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert rank(HF_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}") == risk(FIRST)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):  # It asked only once.
            silent.accept()


def test_what_the_first_release_cached_loads_offline(rank, tmp_path):
    shutil.copytree(SECOND, tmp_path / "dissat/hub/team/scorer/at-v1")
    assert rank(HF_HUB_OFFLINE="1") == risk(SECOND)


def test_an_unknown_revision_is_named(rank):
    assert 'revision "v2"' in rank("v2")


def test_a_damaged_download_is_fetched_again(rank, server):
    server.files[f"/team/scorer/resolve/{'a' * 40}/weights.bin"] = b"damaged"
    assert "does not match its checksum" in rank()
    publish(server, FIRST, "a")
    assert rank() == risk(FIRST)


def test_two_processes_fill_the_cache_that_dissat_cache_names(rank, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: rank(DISSAT_CACHE=str(tmp_path / "ours")), "ab")) == [risk(FIRST)] * 2
    assert len(list(tmp_path.glob("ours/hub/*/snapshots/*/*"))) == 5
