import contextlib
import http.server
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# The models here are tiny, and the cores go to pytest's workers.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def scorer():
    from dissat import DissatScorer

    return DissatScorer(device="cpu")


@pytest.fixture(scope="session")
def models(scorer):
    """The shipped scorer, labeller and monitor, for tests that change none of them."""
    from dissat import DissatLabeller, SatisfactionMonitor

    labeller = DissatLabeller(device="cpu")
    return {"scorer": scorer, "labeller": labeller, "monitor": SatisfactionMonitor(device="cpu", labeller=labeller)}


@pytest.fixture(scope="session")
def responder_for(models):
    """Makes a responder around a generator, or a list of replies, without loading the models again."""
    from dissat import Responder

    def make(generator, **options):
        function = (lambda messages, n: generator) if isinstance(generator, list) else generator
        return Responder(function, scorer=models["scorer"], labeller=models["labeller"], **options)

    return make


@pytest.fixture
def cuda_on_the_cpu(monkeypatch):
    """With this, device="cuda" takes the CUDA graphs and all of our code for them, but the CPU's kernels."""
    from dissat.engine import devices, runtime

    monkeypatch.setitem(devices.PROVIDERS, "cuda", devices.PROVIDERS["cpu"])
    monkeypatch.setattr(runtime, "_in_use", {})


@pytest.fixture
def windows(monkeypatch):
    """Files that are open cannot be renamed or deleted: see windows.py. On Windows itself, nothing is faked."""
    if sys.platform == "linux":
        from windows import refusing

        for name in ("rename", "replace", "unlink", "remove"):
            monkeypatch.setattr(os, name, refusing(getattr(os, name)))
        monkeypatch.setattr("dissat.storage._RENAME_PAUSES", (0.01, 0.1, 1, 2))
    elif sys.platform != "win32":
        pytest.skip("finds the open files in /proc")


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not os.environ.get("DISSAT_NEEDS_BROWSER"):
        pytest.importorskip("playwright")
        if not chromium:
            pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("DISSAT_CORPORA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public corpora: set DISSAT_CORPORA to their folder")
    return folder


@pytest.fixture
def server():
    """A local file server. Fill `files` by URL path; `requests` lists the paths asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            site.requests.append(self.path)
            body = site.files.get(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"") + site.missing_bytes))
            self.send_header("ETag", f'"{abs(hash(body))}"')
            self.send_header("X-Repo-Commit", site.commit)
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.requests, site.missing_bytes, site.commit = {}, [], 0, "a" * 40
        site.url = f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture
def chat_server():
    """A local chat server. `answer(request)` gives a status and a body, or a list of texts."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            site.requests.append(request | {"path": self.path, "key": self.headers["Authorization"]})
            answer = site.answer(request)
            if isinstance(answer, list):
                choices = [{"message": {"role": "assistant", "content": t}, "finish_reason": "stop"} for t in answer]
                answer = 200, {"choices": choices}
            with contextlib.suppress(ConnectionError):
                self.send_response(answer[0])
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(answer[1] if isinstance(answer[1], bytes) else json.dumps(answer[1]).encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.requests, site.over, site.url = [], threading.Event(), f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.over.set()
        site.shutdown()


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Small backbones, with recipes, checkpoints and bundles made on first use."""
    pytest.importorskip("torch")
    from tiny_models import TinyModels

    return TinyModels(tmp_path_factory.mktemp("tiny"))
