"""The only module that imports ONNX Runtime."""

import ctypes
import logging
import os
from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import NDArray

from dissat.engine.bundle import GRAPHS, WEIGHTS, Bundle
from dissat.errors import BundleError, DeviceError, InputError
from dissat.storage import checksum
from dissat.threads import Lock, after_fork, default_threads

# Official builds send usage data unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Device = Literal["auto", "cpu", "cuda"]

_log = logging.getLogger(__name__)
_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_ARENAS = {"cpu": "cpu:0", "cuda": "gpu:0"}
REINSTALL = "pip install --force-reinstall --no-deps onnxruntime-gpu"


def onnxruntime() -> Any:
    import onnxruntime

    return onnxruntime


class Session:
    """One graph of a bundle, named by its device or its file, on one provider."""

    def __init__(self, bundle: Bundle, graph: str, provider: str, threads: int | None = None) -> None:
        self.device = provider
        self._path = bundle.file(GRAPHS.get(graph, graph))
        # The runtime reads the weights unasked, so they must be among the checked files.
        read = [self._path, bundle.file(WEIGHTS)] if graph in GRAPHS else [self._path]
        self._files = {path: bundle.manifest["files"][path.name] for path in read}
        self._opening = Lock()
        self._threads = threads or default_threads()
        self._session = self._open()
        # Shapes by name.
        self.inputs: dict[str, list[Any]] = {value.name: value.shape for value in self._session.get_inputs()}
        self.outputs: dict[str, list[Any]] = {value.name: value.shape for value in self._session.get_outputs()}
        after_fork(self, Session.abandon)

    def _open(self) -> Any:
        ort = onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        # A plan for one size of input is no use for the next, and its one large block is hard on the caches.
        options.enable_mem_pattern = False
        options.log_severity_level = 4  # Errors reach the caller as exceptions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Dequantize the CUDA graph's weights once, rather than rewrite them into a coarser operator.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        if self.device == "cuda" and hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
        try:
            session = ort.InferenceSession(str(self._path), options, providers=[_PROVIDERS[self.device]])
        except Exception as error:  # The runtime's errors share no other base.
            kind = DeviceError if self.device == "cuda" else BundleError
            raise kind(f"ONNX Runtime {ort.__version__} cannot load {self._path} on {self.device}: {error}") from error
        # The GPU wheel falls back to the CPU without raising.
        if _PROVIDERS[self.device] not in session.get_providers():
            raise DeviceError(f"CUDA did not start: {_why_cuda_failed()}")
        session.disable_fallback()  # It would move to the CPU after an error, and `device` would be wrong.
        return session

    def run(self, inputs: Mapping[str, NDArray[Any]], shrink: bool = False) -> list[NDArray[Any]]:
        """`shrink` hands back the memory that earlier, larger runs took."""
        if self._session is None:
            self._reopen()
        options = None
        if shrink:
            options = onnxruntime().RunOptions()
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", _ARENAS[self.device])
        try:
            outputs: list[NDArray[Any]] = self._session.run(None, {name: inputs[name] for name in self.inputs}, options)
        except Exception as error:
            kind = DeviceError if self.device == "cuda" else BundleError
            raise kind(f"{self._path} failed on {self.device}; dissat verify checks a bundle: {error}") from error
        return outputs

    def _reopen(self) -> None:
        with self._opening:
            if self._session is not None:
                return
            # The tokenizer and the layout are still those that the parent read.
            if changed := [
                path for path, digest in self._files.items() if not path.is_file() or checksum(path) != digest
            ]:
                raise BundleError(f"{changed[0]} has changed since the parent process loaded it; load the model again")
            self._session = self._open()

    def abandon(self) -> None:
        """A session inherited through fork has lost its threads, and hangs when freed: leak it."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None


def has_cuda() -> bool:
    """Whether the runtime was built with it. There may still be no GPU."""
    return _PROVIDERS["cuda"] in onnxruntime().get_available_providers()


def open_session(bundle: Bundle, device: Device, threads: int | None) -> Session:
    if device not in ("auto", *_PROVIDERS):
        raise InputError(f'device is "auto", "cpu" or "cuda", not {device!r}')
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise InputError(f"threads is a whole number from 1, or None, not {threads!r}")
    if device == "cuda" and not has_cuda():
        raise DeviceError(_why_no_cuda())
    if device != "cpu" and has_cuda():
        try:
            return Session(bundle, "cuda", "cuda", threads)
        except DeviceError as error:
            if device == "cuda":
                raise
            _log.info("using the CPU: %s", error)
    return Session(bundle, "cpu", "cpu", threads)


def _why_cuda_failed() -> str:
    try:
        ctypes.CDLL(driver := "nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return f"there is no NVIDIA driver ({driver}); install one, or start the container with --gpus all"
    return (
        "check with nvidia-smi that a GPU is visible and that its driver suits the CUDA version in dissat doctor, and "
        'install the "gpu" extra, which brings the CUDA and cuDNN libraries. CUDA cannot start after a fork'
    )


def _why_no_cuda() -> str:
    from importlib import metadata

    try:
        metadata.version("onnxruntime-gpu")
    except metadata.PackageNotFoundError:
        return f'this ONNX Runtime has no CUDA; in the dissat checkout, run pip install ".[gpu]", then {REINSTALL}'
    return f"onnxruntime has overwritten onnxruntime-gpu, which installs to the same folder; run {REINSTALL}"
