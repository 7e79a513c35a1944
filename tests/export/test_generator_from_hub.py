"""The first use of a hub generator, against a hub on loopback, in a process of its own as the hub's client needs."""

import os
import shutil
import subprocess
import sys

import pytest

pytest.importorskip("torch")
import torch
import transformers

from dissat.engine.bundle import open_bundle, read_manifest, write_manifest
from dissat.responding.finding import DEFAULT_GENERATOR
from dissat_export.generator import bundle, kit

COMMIT = "c" * 40
NO_TORCH = "import sys; sys.modules.update(torch=None, transformers=None, onnx=None, safetensors=None)\n"


@pytest.fixture
def run(server, tmp_path):
    """What some code prints, or else its error."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "DISSAT_"))}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "DISSAT_CACHE": str(tmp_path / "cache")}

    def run(code):
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
        return done.stderr if done.returncode else done.stdout.strip()

    return run


def publish(server, model, folder, commit):
    server.commit = commit
    for path in folder.iterdir():
        for revision in ("main", commit):
            server.files[f"/{model}/resolve/{revision}/{path.name}"] = path.read_bytes()


def test_a_plain_install_builds_the_bundle_that_export_makes(tiny, server, run, tmp_path, monkeypatch):
    source = shutil.copytree(tiny.language_model("llama"), tmp_path / "published")
    transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16).save_pretrained(source)
    language = bundle.load_language_model(str(source))
    for module in (bundle, kit):
        monkeypatch.setattr(module, "load_language_model", lambda *_: language)
    monkeypatch.setattr(bundle, "hub_commit", lambda model: COMMIT)
    for module in ("dissat_export.generator.kit", "dissat.responding.kit"):
        monkeypatch.setattr(f"{module}.fetch", lambda model, commit, name, again=False: source / name)
    kit.write_kit(DEFAULT_GENERATOR, tmp_path / "kit.zip")
    bundle.export_generator(DEFAULT_GENERATOR, tmp_path / "exported")

    code = f"""{NO_TORCH}import dissat, pathlib, dissat.responding.finding as finding
finding.DEFAULT_KIT = pathlib.Path({str(tmp_path / "kit.zip")!r})
print(dissat.Responder(samples=3).respond("hello").samples)"""
    publish(server, DEFAULT_GENERATOR, tiny.language_model("llama"), COMMIT)
    assert "did not match its checksum" in run(code) and not list((tmp_path / "cache" / "generators").iterdir())
    publish(server, DEFAULT_GENERATOR, source, COMMIT)
    assert run(code) == "3"
    [built] = (tmp_path / "cache" / "generators").iterdir()
    assert open_bundle(built).manifest == read_manifest(tmp_path / "exported")
    server.requests.clear()
    assert run(code) == "3" and not server.requests


def test_an_export_follows_its_branch(tiny, server, run, tmp_path):
    cached = shutil.copytree(tiny.generator("llama"), tmp_path / "cache" / "generators" / "team--talker")
    details = {name: read_manifest(cached)[name] for name in ("template", "cache")}
    write_manifest(cached, "generator", details | {"commit": COMMIT})
    code = """import dissat.responding.finding as finding
finding._export = lambda name, replace: print("export", end=" ")
print(finding.find_generator("team/talker").name)"""
    assert run(code) == "team--talker"  # The hub does not answer for it.
    publish(server, "team/talker", tiny.language_model("llama"), COMMIT)
    assert run(code) == "team--talker"
    publish(server, "team/talker", tiny.language_model("llama"), "d" * 40)
    assert run(code) == "export team--talker"
    plain = f"{NO_TORCH}import dissat; print(dissat.Responder('team/talker', samples=2).respond('hello').samples)"
    assert run(plain) == "2"
    shutil.rmtree(cached)
    assert 'pip install ".[export]"' in run(plain)
