"""A bundle is a folder of model files, with a manifest that vouches for each."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dissat.errors import BundleError, NotFoundError
from dissat.limits import MAX_MANIFEST_BYTES
from dissat.storage import checksum

FORMAT_VERSION = 2
# Format 2 gave the scorer's graphs more inputs. The other kinds are as in format 1.
_WITH_A_SCORER = ("predictor", "monitor")
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"
LABELS = "labels.jsonl"
GRAPHS = {"cpu": "cpu.onnx", "cuda": "cuda.onnx"}
SHIPPED = Path(__file__).parent.parent / "models"

_LARGEST_COUNT = 1 << 16
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Mapping[str, Any]

    def count(self, *path: str) -> int:
        """A whole number from the manifest."""
        value: Any = self.manifest
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else None
        if not isinstance(value, int) or not 0 < value <= _LARGEST_COUNT:
            raise BundleError(f'{self.folder / MANIFEST} has no usable "{".".join(path)}"')
        return value

    def file(self, name: str) -> Path:
        if name not in self.manifest["files"]:
            raise BundleError(f'{self.folder / MANIFEST} does not list "{name}"')
        return self.folder / name


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise NotFoundError(f"{folder} has no {MANIFEST}; `dissat export` makes a bundle from a checkpoint")
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise BundleError(f"{path} is over {MAX_MANIFEST_BYTES:,} bytes (MAX_MANIFEST_BYTES), so it is no manifest")
    try:
        manifest = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path} is not valid JSON: {error}") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int) or version < 1:
        raise BundleError(f'{path} has no valid "format_version", so this is not a dissat bundle')
    if version > FORMAT_VERSION:
        raise BundleError(
            f"{path} is of format {version}, and this dissat reads up to {FORMAT_VERSION}; upgrade dissat"
        )
    if not isinstance(manifest.get("files"), dict):
        raise BundleError(f'{path} has no table of "files"')
    for name in manifest["files"]:
        if not _PLAIN_NAME.fullmatch(name):
            raise BundleError(f'{path} lists "{name}", which is not a file name inside the bundle')
    return dict(manifest)


def open_bundle(folder: Path, kind: str) -> Bundle:
    manifest = read_manifest(folder)
    if manifest.get("kind") != kind:
        raise BundleError(f'{folder} is a bundle of kind "{manifest.get("kind")}", not "{kind}"')
    for name, expected in manifest["files"].items():
        if not (folder / name).is_file():
            raise BundleError(f"{folder / name} is missing; copy or export the bundle again")
        if checksum(folder / name) != expected:
            raise BundleError(f"{folder / name} does not match its checksum; copy or export the bundle again")
    return Bundle(folder, manifest)


def write_manifest(folder: Path, kind: str, details: Mapping[str, Any]) -> None:
    files = {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.name != MANIFEST}
    manifest = {
        "format_version": FORMAT_VERSION if kind in _WITH_A_SCORER else 1,
        "kind": kind,
        "files": files,
        **details,
    }
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")
