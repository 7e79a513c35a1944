"""A generator that runs on the device, and how one is found or prepared."""

import logging
import os
from pathlib import Path

from dissat.conversation import Conversation
from dissat.engine.bundle import MANIFEST, TOKENIZER, Bundle
from dissat.engine.hub import locate
from dissat.engine.runtime import Session
from dissat.errors import BundleError, DownloadError, InputError, MissingExtraError
from dissat.responding.decoder import Decoder
from dissat.responding.prompt import Prompter, Template
from dissat.responding.sampling import Sample, Sampling, sample
from dissat.storage import cache_entry, cache_folder

DEFAULT_GENERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"

_log = logging.getLogger(__name__)
_USUAL_TOKENS = 48
_LARGE_CALL_TOKENS = 1000


class LocalGenerator:
    def __init__(self, bundle: Bundle, session: Session) -> None:
        self._session, self.device = session, session.device
        try:
            template = Template(**bundle.manifest["template"])
            self._cache = [bundle.count("cache", name) for name in ("layers", "heads", "width")]
        except (KeyError, TypeError, ValueError) as error:
            raise BundleError(f'{bundle.folder / MANIFEST} has no usable "template" or "cache": {error}') from None
        self.prompter = Prompter(bundle.file(TOKENIZER).read_text(encoding="utf-8"), template)

    def check(self, how: Sampling) -> None:
        if (how.max_tokens or 0) > (most := self.prompter.template.reply_tokens):
            raise InputError(f"max_tokens is at most {most} with this generator, not {how.max_tokens}")

    def decoder(self) -> Decoder:
        return Decoder(self._session, *self._cache)

    def sample(self, conversation: Conversation, how: Sampling) -> list[Sample]:
        template = self.prompter.template
        max_tokens = how.max_tokens or min(_USUAL_TOKENS, template.reply_tokens)
        prompt = self.prompter.prompt(conversation)
        drawn = sample(self.decoder(), prompt, set(template.stops), how, max_tokens)
        if len(prompt) + sum(len(tokens) for tokens, _ in drawn) > _LARGE_CALL_TOKENS:
            self.decoder().release()
        return [Sample(self.prompter.decode(tokens), ended) for tokens, ended in drawn]


def cached_export(model: str) -> Path:
    """Where the export of a hub model is kept."""
    return cache_folder() / "generators" / model.replace("/", "--")


def find_generator(model: str | os.PathLike[str] | None) -> Path:
    """The bundle for a folder or a hub id. A hub model that is not a bundle is exported, once."""
    name = DEFAULT_GENERATOR if model is None else os.fspath(model)
    if "://" in name:
        raise InputError('a generator is a model\'s name; for a server, give ChatServer("http://...", "its model")')
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file() and not (folder / MANIFEST).is_file():
        raise InputError(
            f"{name} is not exported yet; run dissat export generator {name} --out FOLDER, and give FOLDER"
        )
    if not folder.exists() and (cached_export(name) / MANIFEST).is_file():
        return cached_export(name)
    if name == DEFAULT_GENERATOR and not folder.exists():
        return _prepare(name)
    try:
        return locate(name if model is None else model, None, "generator")
    except DownloadError:
        return _prepare(name)


def _prepare(name: str) -> Path:
    try:
        from dissat_export.generator.bundle import export_generator
    except ModuleNotFoundError as error:
        advice = (
            f"The generator {name} is exported once, on first use. Or run dissat export generator {name} --out FOLDER "
            "on another machine, copy FOLDER here, and give it as the generator"
        )
        raise MissingExtraError("export", error.name, advice) from error
    _log.warning("preparing the generator %s in %s; this is done once", name, cached_export(name))
    with cache_entry(cached_export(name)) as staging:
        export_generator(name, staging)
    return cached_export(name)
