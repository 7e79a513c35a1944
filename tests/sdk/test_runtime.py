import os
import subprocess
import sys
from importlib import metadata

import pytest

from dissat import DissatScorer
from dissat.engine.runtime import onnxruntime
from dissat.errors import DeviceError

HAS_CUDA_WHEEL = "CUDAExecutionProvider" in onnxruntime().get_available_providers()
without_cuda = pytest.mark.skipif(HAS_CUDA_WHEEL, reason="tests what happens without the GPU wheel")


def python(code):
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_loads_no_runtime_and_turns_its_telemetry_off():
    code = "import dissat, os, sys; print('onnxruntime' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    assert python(code) == ["False", "1"]


def test_ranking_opens_no_socket_and_imports_no_heavy_library():
    code = """if True:
        import sys
        sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
        from dissat import DissatScorer
        print(len(DissatScorer().rank("Hi", ["Hello!"])), *{"torch", "onnx", "huggingface_hub"} & set(sys.modules))
    """
    assert python(code) == ["1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_ranks_and_exits_normally():
    code = """if True:
        import os, sys
        from dissat import DissatScorer
        scorer = DissatScorer(device="cpu", threads=2)
        before = scorer.score("Hi", ["Hello!"])
        if os.fork() == 0:
            sys.exit(0 if scorer.score("Hi", ["Hello!"]) == before else 1)
        print(os.wait()[1])
    """
    assert python(code) == ["0"]


@without_cuda
def test_cuda_without_the_gpu_wheel_gives_the_install_command():
    assert DissatScorer().device == "cpu"
    with pytest.raises(DeviceError, match=r'pip install "\.\[gpu\]"'):
        DissatScorer(device="cuda")


@without_cuda
def test_clashing_wheels_are_recognised(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "1.0")
    with pytest.raises(DeviceError, match=r"overwritten.*--force-reinstall --no-deps onnxruntime-gpu"):
        DissatScorer(device="cuda")


@without_cuda
def test_a_silent_fallback_to_the_cpu_is_noticed(monkeypatch, scorer):
    ort = onnxruntime()
    real = ort.InferenceSession
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(ort, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(
        ort, "InferenceSession", lambda path, options, providers: real(path, options, ["CPUExecutionProvider"])
    )
    with pytest.raises(DeviceError, match="CUDA did not start"):
        DissatScorer(device="cuda")
    automatic = DissatScorer()
    assert automatic.device == "cpu"
    assert automatic.score("Hi", ["Hello!"]) == scorer.score("Hi", ["Hello!"])
