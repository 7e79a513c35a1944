import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from dissat import DissatScorer
from dissat.engine.bundle import SHIPPED, write_manifest
from dissat.engine.manifests import Count, typed
from dissat.errors import BundleError
from dissat.storage import staged_folder


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED / "predictor", tmp_path / "bündel 1")


def test_a_copied_bundle_gives_the_same_risks(bundle, scorer):
    assert DissatScorer(bundle, "cpu").score("Hi", ["Hello!"]) == scorer.score("Hi", ["Hello!"])


def test_an_altered_or_missing_file_is_named(bundle):
    with (bundle / "weights.bin").open("r+b") as file:
        file.seek(1000)
        file.write(b"altered")
    with pytest.raises(BundleError, match=r"weights\.bin does not match"):
        DissatScorer(bundle)
    (bundle / "weights.bin").unlink()
    with pytest.raises(BundleError, match=r"weights\.bin is missing"):
        DissatScorer(bundle)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "upgrade dissat"),
        ({"format_version": "1"}, "format_version"),
        ({"format_version": 1}, "format_version"),
        ({"kind": "monitor"}, 'kind "monitor"'),
        ({"files": {"../secret": "0"}}, "inside the bundle"),
        ({"files": {}}, "does not list"),
        ({"files": None}, '"files"'),
        ({"layout": {"causal": False}}, '"layout"'),
        ({"layout": {"causal": False, "control_id": "x"}}, '"layout"'),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(bundle, change, cause):
    manifest = bundle / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(BundleError, match=cause):
        DissatScorer(bundle)


def test_weights_must_be_vouched_for(bundle):
    manifest = json.loads((bundle / "manifest.json").read_text())
    del manifest["files"]["weights.bin"]
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match=r'does not list "weights\.bin"'):
        DissatScorer(bundle)


def test_a_graph_that_the_runtime_rejects_is_named(bundle):
    (bundle / "cpu.onnx").write_bytes(b"not a graph")
    write_manifest(bundle, "predictor", {})
    with pytest.raises(BundleError, match=r"cpu\.onnx"):
        DissatScorer(bundle, "cpu")


@dataclass(frozen=True)
class Inner:
    width: Count


@dataclass(frozen=True)
class Expects:
    inner: Inner
    names: tuple[str, ...] = ("a",)
    levels: Mapping[str, float] | None = None


def test_a_manifest_is_read_as_a_typed_object_with_defaults():
    assert typed(Expects, {"inner": {"width": 2}, "unread": 0}, Path()) == Expects(Inner(2), ("a",), None)
    given = {"inner": {"width": 2}, "names": ["b"], "levels": {"x": 1}}
    assert typed(Expects, given, Path()) == Expects(Inner(2), ("b",), {"x": 1})


@pytest.mark.parametrize(
    "wrong", [{"inner": {}}, {"inner": {"width": 10**9}}, {"inner": None}, {"names": "ab"}, {"levels": {"x": "1"}}]
)
def test_an_entry_of_another_type_is_named(wrong):
    with pytest.raises(BundleError, match=f'no usable "{next(iter(wrong))}"'):
        typed(Expects, {"inner": {"width": 2}} | wrong, Path())


def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for path in ("runs/bundel", "bundle", tmp_path / "a" / "b"):
        with pytest.raises(FileNotFoundError, match="is not a folder"):
            DissatScorer(path)
    with pytest.raises(FileNotFoundError, match=r"no manifest\.json"):
        DissatScorer("runs")


def test_a_staged_folder_replaces_its_target_only_on_success(tmp_path):
    target = tmp_path / "out"
    for text in ("first", "second"):
        with staged_folder(target) as folder:
            (folder / text).touch()
    with pytest.raises(KeyboardInterrupt), staged_folder(target) as folder:
        (folder / "third").touch()
        raise KeyboardInterrupt
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "second"]
