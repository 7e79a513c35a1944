"""Fetch a corpus from its publisher, at the commit that the catalogue pins."""

import gzip
import logging
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote

from dissat.errors import DownloadError
from dissat.storage import staged_file
from dissat_training.corpora.catalogue import look_up

_log = logging.getLogger(__name__)
_PUBLISHERS = "https://raw.githubusercontent.com"


def download(reference: str, folder: Path) -> None:
    """Fetch the files of `name` or `name:split` that `folder` lacks. DISSAT_CORPUS_MIRROR replaces the host."""
    name, split, corpus = look_up(reference)
    host = os.environ.get("DISSAT_CORPUS_MIRROR", _PUBLISHERS).rstrip("/")
    for file in (*corpus.splits[split], *corpus.beside):
        target = folder / name / file
        if target.is_file():
            continue
        if corpus.origin is None:
            raise DownloadError(f"{name} has no publisher to download from; put {file} in {target.parent}")
        # The publisher keeps these plain; here they are kept compressed.
        compress = file.endswith(".gz") and not file.endswith(".tar.gz")
        url = f"{host}/{corpus.origin}/{quote(file.removesuffix('.gz') if compress else file)}"
        _log.info("downloading %s (%s; %s)", url, corpus.licence, corpus.credit)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise DownloadError(f"could not download {url}: {error}") from error
        with staged_file(target) as staging:
            staging.write_bytes(gzip.compress(content) if compress else content)
