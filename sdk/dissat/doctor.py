"""What this installation has, and whether it works."""

import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module, metadata
from pathlib import Path

from dissat import __version__
from dissat.engine.bundle import SHIPPED, WEIGHTS, open_bundle
from dissat.engine.devices import REINSTALL, has_cuda, onnxruntime
from dissat.errors import DissatError
from dissat.labelling.labeller import THRESHOLD, DissatLabeller
from dissat.monitoring.monitor import SatisfactionMonitor
from dissat.scoring.scorer import DissatScorer
from dissat.storage import cache_folder
from dissat.threads import default_threads

_WHEELS = ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino")
# By numpy's names and by Linux's.
_INT8_FEATURES = ("avx2", "avx512bw", "avx512vnni", "avxvnni", "amxint8", "asimddp", "i8mm")


@dataclass(frozen=True)
class Finding:
    name: str
    found: str
    ok: bool = True


class _Wrong(Exception):
    """A check ran, and did not like what it found."""


def findings(device: str = "auto") -> Iterator[Finding]:
    """With `device="cuda"`, a GPU that cannot be used is a fault."""
    checks: dict[str, Callable[[], str]] = {
        "dissat": lambda: __version__,
        "python": lambda: f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "tokenizers": lambda: metadata.version("tokenizers"),
        "onnxruntime": lambda: onnxruntime().__version__,
        "providers": lambda: ", ".join(onnxruntime().get_available_providers()),
        "wheels": _wheels,
        "cuda needed": _cuda_needed,
        "cuda": partial(_cuda, device == "cuda"),
        "cpu int8": _int8_features,
        "threads": lambda: f"{default_threads()} by default, of {os.cpu_count()} cores",
        "cache": lambda: str(cache_folder()),
        **{f"{kind} checksums": partial(_checksums, kind) for kind in ("predictor", "embedder", "monitor")},
        "self-test": _self_test,
    }
    for name, check in checks.items():
        try:
            yield Finding(name, check())
        except Exception as error:  # A broken installation fails in any way at all, and the rest is still of use.
            yield Finding(name, str(error) if isinstance(error, DissatError | _Wrong) else repr(error), False)


def _installed() -> Iterator[tuple[str, str]]:
    for name in _WHEELS:
        try:
            yield name, metadata.version(name)
        except metadata.PackageNotFoundError:
            continue


def _wheels() -> str:
    installed = dict(_installed())
    names = ", ".join(f"{name} {version}" for name, version in installed.items())
    if "onnxruntime-gpu" in installed and not has_cuda():
        raise _Wrong(f"{names} clash, and the one without CUDA has won; run {REINSTALL}")
    return names + (" share a folder; do not uninstall one alone" if len(installed) > 1 else "")


def _cuda_needed() -> str:
    version = getattr(onnxruntime(), "cuda_version", "")
    return f"CUDA {version}, and a driver for it" if version else "none stated" if has_cuda() else "none: a CPU wheel"


def _cuda(required: bool) -> str:
    try:
        DissatScorer(device="cuda").score("Hi", ["Hello!"])
    except DissatError as error:
        if required:
            raise
        return f"not in use: {error}"
    return "in use"


def _int8_features() -> str:
    core = "_core" if int(metadata.version("numpy").partition(".")[0]) >= 2 else "core"
    seen = {
        name.lower() for name, on in import_module(f"numpy.{core}._multiarray_umath").__cpu_features__.items() if on
    }
    if (listing := Path("/proc/cpuinfo")).is_file():
        seen |= set(listing.read_text().replace("_", "").split())
    return ", ".join(name for name in _INT8_FEATURES if name in seen) or "none, so it will be slow"


def _checksums(kind: str) -> str:
    files = open_bundle(SHIPPED / kind, kind).checksums
    name = WEIGHTS if WEIGHTS in files else next(iter(files))
    return f"all {len(files)} match; {name} is {files[name][:16]}"


def _self_test() -> str:
    scorer, labeller = DissatScorer(), DissatLabeller()
    state = SatisfactionMonitor(labeller=labeller).start()
    calm, cross = state.update("Hi!", "Hello! How can I help?"), state.update("You never listen, this is useless!")
    passed = {
        "scorer": scorer.rank("My dog died today.", ["Cool! Do you like jazz?", "I'm so sorry."])[0].index == 1,
        "labeller": labeller.label("that answer was no use to me whatsoever").p_dissatisfied >= THRESHOLD,
        "monitor": calm.p_dissatisfied < cross.p_dissatisfied,
    }
    if failed := [name for name, ok in passed.items() if not ok]:
        raise _Wrong(f"a wrong answer from the {' and the '.join(failed)} on {scorer.device}")
    return f"scorer, labeller and monitor answer rightly on {scorer.device}"
