"""From a model's name to a bundle's folder, by way of the Hugging Face hub if need be."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote

from dissat.engine.bundle import MANIFEST, SHIPPED, open_bundle, read_manifest
from dissat.errors import DownloadError, InputError, InputTypeError, NotFoundError
from dissat.storage import cache_entry, cache_folder

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def locate(model: str | os.PathLike[str] | None, revision: str | None, kind: str | None) -> Path:
    """The shipped bundle for `None`, else a folder, else a hub id of the form `owner/name`."""
    if model is not None and not isinstance(model, str | os.PathLike):
        raise InputTypeError(f"model is a folder or a hub id, not {type(model).__name__}")
    folder = SHIPPED / str(kind) if model is None else Path(model).expanduser()
    if folder.is_dir():
        if revision is not None:
            raise InputError(f"revision applies to a hub id, and {folder} is a folder")
        return folder.resolve()
    # If "runs" is a folder here, "runs/bundle" is a mistyped path, and no reason to go online.
    if not (isinstance(model, str) and _HUB_ID.fullmatch(model)) or folder.parent.is_dir():
        raise NotFoundError(f'"{folder}" is not a folder; give a bundle\'s folder, or a hub id such as owner/name')
    revision = revision or "main"
    cached = cache_folder() / "hub" / model / f"at-{quote(revision, safe='')}"
    if not (cached / MANIFEST).is_file():
        with cache_entry(cached) as staging:
            _fetch(model, revision, MANIFEST, staging)
            for name in read_manifest(staging)["files"]:
                _fetch(model, revision, name, staging)
            shutil.rmtree(staging / ".cache", ignore_errors=True)
            open_bundle(staging, kind or read_manifest(staging).get("kind", ""))
    return cached


def _fetch(model: str, revision: str, name: str, folder: Path) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    try:
        # local_dir gives real files: ONNX Runtime refuses weights behind the hub cache's links.
        hf_hub_download(model, name, revision=revision, local_dir=folder)
    except Exception as error:  # Their base class depends on the hub client's version.
        raise DownloadError(
            f'"{model}" is not a folder, and its {name} at revision "{revision}" could not be fetched '
            f"from the hub: {error}"
        ) from error
