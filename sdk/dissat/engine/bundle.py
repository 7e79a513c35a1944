"""A bundle is a folder of model files, with a manifest that vouches for each."""

import hashlib
import mmap
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dissat.engine.manifests import MANIFEST as MANIFEST
from dissat.engine.manifests import Shape, typed
from dissat.engine.manifests import read_manifest as read_manifest
from dissat.engine.manifests import write_manifest as write_manifest
from dissat.errors import BundleError, InputError
from dissat.storage import checksum, is_system_file, staged_folder

TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.bin"
LABELS = "labels.jsonl"
GRAPHS = {"cpu": "cpu.onnx", "cuda": "cuda.onnx"}
SHIPPED = Path(__file__).parents[1] / "models"

# The runtime repacks most weights, and then never reads our copy of them. A large copy is better left on the disk.
_MOST_BYTES_IN_MEMORY = 4_000_000


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Mapping[str, Any]
    # The very bytes that were checked, which nothing done to the folder can change.
    weights: bytes | mmap.mmap = field(default=b"", repr=False, compare=False)

    @property
    def kind(self) -> str:
        return str(self.manifest.get("kind"))

    @property
    def checksums(self) -> Mapping[str, str]:
        """Each file's SHA-256, by its name."""
        return dict(self.manifest["files"])

    def details(self, shape: type[Shape]) -> Shape:
        """What a model expects, as its own dataclass: see `manifests.typed`."""
        return typed(shape, self.manifest, self.folder / MANIFEST)

    def file(self, name: str) -> Path:
        if name not in self.checksums:
            raise BundleError(f'{self.folder / MANIFEST} does not list "{name}"')
        return self.folder / name

    def read(self, name: str) -> bytes:
        """A file's contents, checked again, as it may have been replaced since the bundle was opened."""
        contents = self.file(name).read_bytes()
        _compare(self.file(name), hashlib.sha256(contents).hexdigest(), self.checksums[name])
        return contents


def open_bundle(folder: Path, kind: str | None = None) -> Bundle:
    """The bundle in `folder`, with every file checked. A `kind` of `None` takes any.

    Of a folder of bundles, as `dissat calibrate` writes it, this opens the one that is named for the `kind`.

    Raises:
        NotFoundError: The folder has no manifest.
        BundleError: It is damaged, of another kind, or of a newer format.
    """
    if kind is not None and _holds_bundle(folder, kind):
        folder /= kind
    manifest = read_manifest(folder)
    if kind is not None and manifest.get("kind") != kind:
        raise BundleError(f'{folder} is a bundle of kind "{manifest.get("kind")}", not "{kind}"')
    weights: bytes | mmap.mmap = b""
    # The weights come first: their copy and checksum leave Python free for what the caller loads meanwhile.
    for name, expected in sorted(manifest["files"].items(), key=lambda file: file[0] != WEIGHTS):
        if not (path := folder / name).is_file():
            raise BundleError(f"{path} is missing; copy or export the bundle again")
        if name == WEIGHTS:
            weights = _private_copy(path)
        _compare(path, hashlib.sha256(weights).hexdigest() if name == WEIGHTS else checksum(path), expected)
    return Bundle(folder, manifest, weights)


def calibrated_with(model: str | os.PathLike[str] | None, kind: str) -> str | os.PathLike[str] | None:
    """`model` if it is a folder of bundles with one of this `kind`, so that a command's `--model` sets them all."""
    return model if _holds_bundle(Path(model or "").expanduser(), kind) else None


def _holds_bundle(folder: Path, kind: str) -> bool:
    return not (folder / MANIFEST).exists() and (folder / kind / MANIFEST).is_file()


def check_target(out: Path, kind: str) -> None:
    """A new bundle replaces an earlier bundle of its kind, and nothing else."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file; --out names a folder")
    manifest = read_manifest(out) if (out / MANIFEST).is_file() else {}
    own = {MANIFEST, *manifest["files"]} if manifest.get("kind") == kind else set()
    if foreign := sorted(path.name for path in out.iterdir() if path.name not in own and not is_system_file(path)):
        raise InputError(f"{out} holds {foreign[0]}, which is not part of a bundle of this kind; choose another --out")
    if LABELS in own and (out / LABELS).is_file() and checksum(out / LABELS) != manifest["files"][LABELS]:
        raise InputError(f"{out / LABELS} has been edited, and would be lost; move it out, or choose another --out")


def copy_bundle(bundle: Bundle, out: Path, changes: Mapping[str, Any], version: int = 0) -> None:
    """Write the same files to `out`, with `changes` to the manifest, in the format `version` at least."""
    check_target(out, bundle.kind)
    details = {
        name: value for name, value in bundle.manifest.items() if name not in ("format_version", "kind", "files")
    }
    with staged_folder(out) as folder:
        for name in bundle.checksums:
            (folder / name).write_bytes(bundle.read(name))
        write_manifest(folder, bundle.kind, {**details, **changes}, max(version, bundle.manifest["format_version"]))


def _compare(path: Path, found: str, expected: str) -> None:
    if found != expected:
        raise BundleError(f"{path} does not match its checksum; copy or export the bundle again")


def _private_copy(path: Path) -> bytes | mmap.mmap:
    if path.stat().st_size > _MOST_BYTES_IN_MEMORY:
        with suppress(OSError), path.open("rb") as source, tempfile.TemporaryFile() as copy:
            with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                copy.write(whole)  # In one call, as each further one would wait for Python's lock.
            copy.flush()
            return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    return path.read_bytes()
