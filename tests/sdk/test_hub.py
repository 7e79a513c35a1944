import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dissat.engine.bundle import SHIPPED


@pytest.fixture
def rank_from_hub(server, tmp_path):
    for path in (SHIPPED / "predictor").iterdir():
        for revision in ("v1", "a" * 40):
            server.files[f"/team/scorer/resolve/{revision}/{path.name}"] = path.read_bytes()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "DISSAT_CACHE": str(tmp_path / "cache")}

    def run(revision):
        command = ["rank", "--model", "team/scorer", "--revision", revision, "--json", "--turn", "Hi", "Hello!"]
        return subprocess.run(
            [sys.executable, "-m", "dissat", *command], env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return run


def cached_files(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if not path.is_dir()]


def test_a_hub_bundle_is_fetched_once_as_real_files(rank_from_hub, server, scorer, tmp_path):
    first = rank_from_hub("v1")
    assert first.returncode == 0, first.stderr
    assert json.loads(first.stdout)["ranked"][0]["p_dissatisfied"] == pytest.approx(
        scorer.score("Hi", ["Hello!"])[0], abs=0.01
    )
    assert [path.is_symlink() for path in cached_files(tmp_path)] == [False] * 5
    server.requests.clear()
    assert rank_from_hub("v1").stdout == first.stdout
    assert server.requests == []


def test_an_unknown_revision_is_named(rank_from_hub):
    done = rank_from_hub("v2")
    assert done.returncode == 2
    assert 'revision "v2"' in done.stderr


def test_a_damaged_download_is_not_cached(rank_from_hub, server, tmp_path):
    for revision in ("v1", "a" * 40):
        server.files[f"/team/scorer/resolve/{revision}/weights.bin"] = b"damaged"
    assert "does not match its checksum" in rank_from_hub("v1").stderr
    assert cached_files(tmp_path) == []


def test_two_processes_fill_one_cache(rank_from_hub, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(rank_from_hub, ["v1", "v1"])
    assert (first.returncode, second.returncode, first.stdout) == (0, 0, second.stdout), first.stderr + second.stderr
    assert len(cached_files(tmp_path)) == 5
