"""Opens a bundle's graphs, and runs them."""

import ctypes
import logging
import mmap
import sys
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from dissat.engine.bundle import GRAPHS, WEIGHTS, Bundle
from dissat.engine.devices import (
    PROVIDERS,
    Device,
    has_cuda,
    on_provider,
    onnxruntime,
    plain_options,
    start_cuda,
    why_no_cuda,
)
from dissat.engine.protobuf import external_tensors, gathering_graph
from dissat.errors import BundleError, DeviceError, InputError
from dissat.threads import Lock, after_fork, default_threads

_log = logging.getLogger(__name__)
# But for the first, outputs that are larger or have over two axes are caches. What is wrong in one shows in the
# results of the run that reads it.
_MOST_CHECKED = 4096


class OnDevice:
    """A tensor that stays in the GPU's memory from one run to the next."""

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape())


Kept = NDArray[Any] | OnDevice


class Session:
    """One graph of a bundle, named by its device or its file, on one provider. It never reads the files again."""

    def __init__(self, bundle: Bundle, graph: str, provider: str, threads: int | None = None) -> None:
        self.device = provider
        self._path = bundle.file(GRAPHS.get(graph, graph))
        self._graph = bundle.read(self._path.name)
        self._weights = bundle.weights if graph in GRAPHS and bundle.file(WEIGHTS) else b""
        # Sessions that share this give the same numbers.
        self.identity = provider, bundle.checksums[self._path.name], bundle.checksums.get(WEIGHTS)
        self._opening = Lock()
        self._threads = threads or default_threads()
        self._session = self._open()
        # The small graphs of `take`, by their number of tensors and their axis.
        self._gathering: dict[tuple[int, int], Any] = {}
        # Shapes by name.
        self.inputs: dict[str, list[Any]] = {value.name: value.shape for value in self._session.get_inputs()}
        self.outputs: dict[str, list[Any]] = {value.name: value.shape for value in self._session.get_outputs()}
        self._all_outputs = list(self.outputs)
        after_fork(self, Session.abandon)

    def _open(self) -> Any:
        ort = onnxruntime()
        options = ort.SessionOptions()
        options.intra_op_num_threads = self._threads
        # A plan for one size of input is no use for the next, and its one large block is hard on the caches.
        options.enable_mem_pattern = False
        options.log_severity_level = 4  # Errors reach the caller as exceptions.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # New threads spin until the first run has ended, on the cores that the rest of the loading needs.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "2000")
        # Dequantize the CUDA graph's weights once, rather than rewrite them into a coarser operator.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        # Working memory that shared a block with the weights could never be handed back.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        if self.device == "cuda":
            start_cuda()
        try:
            if self._weights:
                self._lend_weights(options)
            session = on_provider(self._graph, options, self.device)
        except Exception as error:  # The runtime's errors share no other base.
            raise self._error(f"cannot be loaded by ONNX Runtime {ort.__version__}", error) from error
        if isinstance(self._weights, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self._weights.madvise(mmap.MADV_DONTNEED)  # What the runtime still reads comes back from the disk.
        return session

    def _lend_weights(self, options: Any) -> None:
        if hasattr(options, "add_external_initializers_from_files_in_memory"):
            options.add_session_config_entry("session.use_external_initializer_file_buffers_directly", "1")
            options.add_external_initializers_from_files_in_memory([WEIGHTS], [self._weights], [len(self._weights)])
            return
        tensors = dict(external_tensors(self._graph, self._weights))
        self._lent = [onnxruntime().OrtValue.ortvalue_from_numpy(tensor) for tensor in tensors.values()]
        options.add_external_initializers(list(tensors), self._lent)

    def run(
        self, inputs: Mapping[str, NDArray[Any]], shrink: bool = False, wanted: Sequence[str] | None = None
    ) -> list[NDArray[Any]]:
        """The outputs that `wanted` names, in its order, or else all. Only those are copied from a GPU.

        `shrink` hands back the memory that earlier, larger runs took.

        Raises:
            BundleError: The run failed, or a result is not finite. On CUDA it is a `DeviceError`.
        """
        session, names = self._session or self._reopen(), wanted or self._all_outputs
        try:
            feed = {name: inputs[name] for name in self.inputs}
            outputs: list[NDArray[Any]] = session.run(names, feed, self._shrinking() if shrink else None)
        except Exception as error:
            raise self._error("failed", error) from error
        if shrink and sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
            libc.malloc_trim(0)  # glibc would keep what the runtime has freed.
        for name, output in zip(names, outputs, strict=True):
            if output is outputs[0] or (output.ndim <= 2 and output.size <= _MOST_CHECKED):
                self._check(name, output)
        return outputs

    def run_keeping(self, inputs: Mapping[str, Any], shrink: bool = False) -> tuple[NDArray[Any], Sequence[Kept]]:
        """As `run`, but the outputs after the first stay on the device, to be inputs of a later run or of `take`."""
        if self.device == "cpu":
            first, *kept = self.run(inputs, shrink)
            return first, kept
        session = self._session or self._reopen()
        try:
            feed = {name: inputs[name] for name in self.inputs}
            fetched, *left = _bound_run(session, feed, 1, self._shrinking() if shrink else None)
        except Exception as error:
            raise self._error("failed", error) from error
        self._check(self._all_outputs[0], first := fetched.numpy())
        return first, [OnDevice(value) for value in left]

    def take(self, tensors: Sequence[Kept], rows: Sequence[int], axis: int) -> Sequence[Kept]:
        """These rows of each fp32 tensor, taken where the tensors lie."""
        index, key = np.array(rows, np.int64), (len(tensors), axis)
        if not any(isinstance(tensor, OnDevice) for tensor in tensors):
            return [np.asarray(tensor).take(index, axis) for tensor in tensors]
        try:
            if key not in self._gathering:
                self._gathering[key] = on_provider(gathering_graph(*key), plain_options(), self.device)
            feed = {"rows": index} | {str(number): tensor for number, tensor in enumerate(tensors)}
            return [OnDevice(value) for value in _bound_run(self._gathering[key], feed, 0)]
        except Exception as error:
            raise self._error("failed", error) from error

    def _reopen(self) -> Any:
        with self._opening:
            self._session = self._session or self._open()
            return self._session

    def _shrinking(self) -> Any:
        options = onnxruntime().RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", PROVIDERS[self.device].arena)
        return options

    def _check(self, name: str, output: NDArray[Any]) -> None:
        if not np.isfinite(output).all():
            raise self._error("failed", f'its "{name}" is not a finite number')

    def _error(self, what: str, cause: object) -> Exception:
        kind = DeviceError if self.device == "cuda" else BundleError
        return kind(f"{self._path} {what} on {self.device}; dissat verify checks a bundle: {cause}")

    def abandon(self) -> None:
        """A session inherited through fork has lost its threads, and hangs when freed: leak it."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._session, self._gathering)))
        self._session, self._gathering = None, {}


def _bound_run(session: Any, feed: Mapping[str, Kept], fetched: int, options: Any = None) -> list[Any]:
    """A run on CUDA that brings its first `fetched` outputs to the host, and leaves the rest where they are."""
    binding = session.io_binding()
    for name, tensor in feed.items():
        if isinstance(tensor, OnDevice):
            binding.bind_ortvalue_input(name, tensor.value)
        else:
            binding.bind_cpu_input(name, tensor)
    for number, output in enumerate(session.get_outputs()):
        binding.bind_output(output.name, "cpu" if number < fetched else PROVIDERS["cuda"].memory)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding, options)
    binding.clear_binding_inputs()  # The outputs keep their binding alive.
    return list(binding.get_outputs())


_in_use: WeakValueDictionary[object, Session] = WeakValueDictionary()


def _shared(bundle: Bundle, device: str, threads: int | None) -> Session:
    """A scorer and a monitor mostly run the same graph, and would each hold its weights and its working memory."""
    key = bundle.folder, frozenset(bundle.checksums.items()), device, threads or default_threads()
    if (session := _in_use.get(key)) is None:
        session = _in_use[key] = Session(bundle, device, device, threads)
    return session


def open_session(bundle: Bundle, device: Device, threads: int | None) -> Session:
    if device not in ("auto", *PROVIDERS):
        raise InputError(f'device is "auto", "cpu" or "cuda", not {device!r}')
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise InputError(f"threads is a whole number from 1, or None, not {threads!r}")
    if device == "cuda" and not has_cuda():
        raise DeviceError(why_no_cuda())
    if device != "cpu" and has_cuda():
        try:
            return _shared(bundle, "cuda", threads)
        except DeviceError as error:
            if device == "cuda":
                raise
            _log.info("using the CPU: %s", error)
    return _shared(bundle, "cpu", threads)
