"""From a model's name to a bundle's folder, by way of the Hugging Face hub if need be."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import quote

from dissat.engine.bundle import SHIPPED
from dissat.engine.manifests import MANIFEST, read_manifest
from dissat.errors import DownloadError, InputError, InputTypeError, NotFoundError
from dissat.storage import cache_folder, checksum

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# How long the hub may take to say where a branch is, before the cached copy is used.
_PATIENCE_SECONDS = 3


def locate(model: str | os.PathLike[str] | None, revision: str | None, kind: str | None) -> Path:
    """The shipped bundle of this `kind` for `None`, else a folder, else a hub id of the form `owner/name`.

    Raises:
        NotFoundError: `model` is neither a folder nor a hub id.
        DownloadError: The hub did not give the bundle, and it is not in the cache.
    """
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
    try:
        return _snapshot(model, revision)
    except DownloadError:
        # A machine that is offline for good still has what dissat 0.1 fetched.
        earlier = cache_folder() / "hub" / model / f"at-{quote(revision or 'main', safe='')}"
        if not (earlier / MANIFEST).is_file():
            raise
        return earlier


def silence_hub() -> None:
    """Turn the hub client's telemetry off. It reads its variable once, and the host may have imported it already."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if constants := sys.modules.get("huggingface_hub.constants"):
        vars(constants)["HF_HUB_DISABLE_TELEMETRY"] = True


def _snapshot(model: str, revision: str | None) -> Path:
    folder = fetch(model, revision or "main", MANIFEST).parent
    # The folder is named for the commit. Asking for that keeps the files together if the branch moves meanwhile.
    for name, expected in read_manifest(folder)["files"].items():
        if damaged := (folder / name).is_file() and checksum(folder / name) != expected:
            (folder / name).unlink(missing_ok=True)
        if not (folder / name).is_file():
            fetch(model, folder.name, name, again=damaged)
    return folder


def _answers(model: str, revision: str, name: str) -> bool:
    """Asked once and briefly. A download would try a silent hub again and again, for most of a minute."""
    from huggingface_hub import get_session, hf_hub_url

    try:
        answer = get_session().head(hf_hub_url(model, name, revision=revision), timeout=_PATIENCE_SECONDS)
    except Exception:  # Their base class depends on the hub client's version.
        return False
    return answer.status_code < 500 and answer.status_code != 429


def fetch(model: str, revision: str, name: str, again: bool = False) -> Path:
    """One file of a repository, in a folder that is named for its commit. Raises `DownloadError`."""
    silence_hub()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cache = cache_folder() / "hub" if os.environ.get("DISSAT_CACHE") else None
    try:
        cached = None if again else try_to_load_from_cache(model, name, cache, revision)
        if isinstance(cached, str) and (Path(cached).parent.name == revision or not _answers(model, revision, name)):
            return Path(cached)
        return Path(hf_hub_download(model, name, revision=revision, cache_dir=cache, force_download=again))
    except Exception as error:  # Their base class depends on the hub client's version.
        advice = "; set DISSAT_CACHE to a folder that can be written" if isinstance(error, PermissionError) else ""
        raise DownloadError(
            f'"{model}" is not a folder, and its {name} at revision "{revision}" could not be fetched '
            f"from the hub: {error}{advice}"
        ) from error
