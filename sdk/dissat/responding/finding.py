"""From a generator's name to its bundle, which may have to be built or exported first."""

import logging
import os
from pathlib import Path

from dissat.engine.bundle import MANIFEST, SHIPPED, read_manifest
from dissat.engine.hub import fetch, locate
from dissat.errors import DownloadError, InputError, MissingExtraError
from dissat.responding.kit import build_from_kit
from dissat.storage import cache_entry, cache_folder, staged_folder

DEFAULT_GENERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEFAULT_KIT = SHIPPED / "generator-kit.zip"

_log = logging.getLogger(__name__)


def cached_export(model: str) -> Path:
    """Where the bundle of a hub model is kept."""
    return cache_folder() / "generators" / model.replace("/", "--")


def find_generator(model: str | os.PathLike[str] | None) -> Path:
    """The bundle for a folder or a hub id. A hub model that is not a bundle is exported, once for each commit."""
    name = DEFAULT_GENERATOR if model is None else os.fspath(model)
    if "://" in name:
        raise InputError('a generator is a model\'s name; for a server, give ChatServer("http://...", "its model")')
    folder, cached = Path(name).expanduser(), cached_export(name)
    if (folder / "config.json").is_file() and not (folder / MANIFEST).is_file():
        raise InputError(
            f"{name} is not exported yet; run dissat export generator {name} --out FOLDER, and give FOLDER"
        )
    is_cached = not folder.exists() and (cached / MANIFEST).is_file()
    if name == DEFAULT_GENERATOR and not folder.exists():
        if not is_cached:
            _announce(name)
            with cache_entry(cached) as staging:
                build_from_kit(DEFAULT_KIT, staging)
        return cached
    if is_cached and hub_commit(name) in (None, read_manifest(cached).get("commit")):
        return cached
    try:
        return locate(name if model is None else model, None, "generator")
    except DownloadError:
        if hub_commit(name) is None:  # It is no model of transformers' either, so the first failure is the cause.
            raise
    try:
        _export(name, is_cached)
    except MissingExtraError as error:
        if not is_cached:
            raise
        _log.warning("using an earlier export of %s, which may have changed on the hub: %s", name, error)
    return cached


def hub_commit(name: str) -> str | None:
    """Where the model's branch is now or, offline, where it was."""
    try:
        return fetch(name, "main", "config.json").parent.name
    except DownloadError:
        return None


def _announce(name: str) -> None:
    _log.warning("preparing the generator %s in %s; this is done once", name, cached_export(name))


def _export(name: str, replace: bool) -> None:
    try:
        from dissat_export.generator.bundle import export_generator
    except ModuleNotFoundError as error:
        advice = (
            f"The generator {name} is exported once, on first use. Or run dissat export generator {name} --out FOLDER "
            "on another machine, copy FOLDER here, and give it as the generator"
        )
        raise MissingExtraError("export", error.name, advice) from error
    _announce(name)
    with (staged_folder if replace else cache_entry)(cached_export(name)) as staging:
        export_generator(name, staging)
