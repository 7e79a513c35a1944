"""ONNX Runtime and the devices that it can use. No other module imports it, and this one does so only when asked."""

import ctypes
import io
import os
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dissat.errors import DeviceError

# Official builds send usage data unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

Device = Literal["auto", "cpu", "cuda"]


class Provider(NamedTuple):
    name: str
    options: dict[str, str]
    # The runtime's names for its memory: when a tensor is bound to it, and when it is handed back.
    memory: str
    arena: str


_CUDA_OPTIONS = {
    # What the graphs keep in fp32 needs its 24 bits. By default, CUDA's products would round it to TF32's 11.
    "use_tf32": "0",
    # Without this, the fused norm adds up its squares in fp16.
    "enable_skip_layer_norm_strict_mode": "1",
}
PROVIDERS = {
    "cpu": Provider("CPUExecutionProvider", {}, "cpu", "cpu:0"),
    "cuda": Provider("CUDAExecutionProvider", _CUDA_OPTIONS, "cuda", "gpu:0"),
}

# ReduceMax(Softmax(MatMul(x, x))), which needs cuBLAS, a kernel of the runtime's own, and cuDNN.
_CUDA_PROBE = Path(__file__).with_name("cuda_probe.onnx")
REINSTALL = "pip install --force-reinstall --no-deps onnxruntime-gpu"


@cache
def onnxruntime() -> Any:
    import onnxruntime

    # The variable does nothing in older Windows builds, or if the host has imported the runtime before us.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def plain_options() -> Any:
    options = onnxruntime().SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return options


def on_provider(graph: bytes, options: Any, device: str) -> Any:
    provider = PROVIDERS[device]
    session = onnxruntime().InferenceSession(graph, options, providers=[(provider.name, provider.options)])
    session.disable_fallback()  # It would move to the CPU after an error, and `device` would be wrong.
    # The GPU wheel falls back to the CPU without raising.
    if provider.name not in session.get_providers():
        raise DeviceError("the runtime took the CPU instead")
    return session


def start_cuda() -> None:
    """A session that opens may not run, as the runtime loads cuDNN and its kernels at their first use."""
    import numpy as np  # Here, so that a scorer can check its bundle while numpy loads.

    ort, printed = onnxruntime(), io.StringIO()
    try:
        with redirect_stdout(printed):  # The runtime prints what it misses, where a command's results belong.
            if hasattr(ort, "preload_dlls"):
                ort.preload_dlls()
            probe = on_provider(_CUDA_PROBE.read_bytes(), plain_options(), "cuda")
            probe.run(None, {"x": np.eye(8, dtype=np.float32)})
    except Exception as error:
        raise DeviceError(f"CUDA did not start: {_why_cuda_failed()} ({printed.getvalue()}{error})") from error


def has_cuda() -> bool:
    """Whether the runtime was built with it. There may still be no GPU."""
    return PROVIDERS["cuda"].name in onnxruntime().get_available_providers()


def _why_cuda_failed() -> str:
    try:
        ctypes.CDLL(driver := "nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return f"there is no NVIDIA driver ({driver}); install one, or start the container with --gpus all"
    return (
        "check with nvidia-smi that a GPU is visible and that its driver suits the CUDA version in dissat doctor, and "
        'install the "gpu" extra, which brings the CUDA and cuDNN libraries. CUDA cannot start after a fork'
    )


def why_no_cuda() -> str:
    from importlib import metadata

    try:
        metadata.version("onnxruntime-gpu")
    except metadata.PackageNotFoundError:
        return f'this ONNX Runtime has no CUDA; in the dissat checkout, run pip install ".[gpu]", then {REINSTALL}'
    return f"onnxruntime has overwritten onnxruntime-gpu, which installs to the same folder; run {REINSTALL}"
