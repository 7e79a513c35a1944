import json
import os
import shutil
import subprocess
import sys
import weakref
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from dissat import DissatScorer
from dissat.cli import main
from dissat.engine import bundle, runtime
from dissat.engine.devices import onnxruntime
from dissat.engine.packing import pack_together, packer_for
from dissat.errors import BundleError, DeviceError
from dissat.responding.local import LocalGenerator
from dissat.responding.sampling import Sampling, sample

TINY = Path(__file__).parent / "formats" / "2" / "predictor"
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


@without_cuda
def test_a_gpu_that_opens_but_cannot_run_is_not_taken_and_prints_nothing(monkeypatch, capsys):
    class WithoutCudnn(onnxruntime().InferenceSession):
        def __init__(self, graph, options, providers):
            [(name, settings)] = providers
            self.asked = [name]
            assert settings.get("use_tf32") == ("0" if name == "CUDAExecutionProvider" else None)
            super().__init__(graph, options, ["CPUExecutionProvider"])

        def get_providers(self):
            return self.asked

        def run(self, *given):
            if self.asked == ["CUDAExecutionProvider"] and cudnn_is_missing:
                raise RuntimeError("libcudnn.so.9 is missing")
            return super().run(*given)

    ort, cudnn_is_missing = onnxruntime(), True
    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(ort, "preload_dlls", lambda: print("Failed to load libcublas"), raising=False)
    monkeypatch.setattr(ort, "InferenceSession", WithoutCudnn)
    assert DissatScorer(TINY).device == "cpu"
    with pytest.raises(DeviceError, match="libcudnn"):
        DissatScorer(TINY, "cuda")
    assert main(["rank", "--model", str(TINY), "--json", "--turn", "Hi", "Hello!"]) == 0
    assert json.loads(capsys.readouterr().out)["ranked"]
    cudnn_is_missing = False
    assert DissatScorer(TINY).device == "cuda"


def test_telemetry_is_off_where_the_host_imported_the_libraries_first():
    code = """if True:
        import os, sys
        os.environ.pop("HF_HUB_DISABLE_TELEMETRY")
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime, huggingface_hub.constants
        onnxruntime.disable_telemetry_events = lambda: print("off")
        from dissat.engine import devices, hub
        devices.onnxruntime(), hub.silence_hub()
        print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
    """
    assert python(code) == ["off", "True"]


@pytest.mark.parametrize("way", ["in memory", "on the disk", "before 1.24"])
def test_a_loaded_model_does_not_depend_on_its_files(tmp_path, monkeypatch, way):
    expected = DissatScorer(TINY, "cpu").score("i want figs", ["here are your figs"])
    if way == "on the disk":
        monkeypatch.setattr(bundle, "_MOST_BYTES_IN_MEMORY", 0)
    if way == "before 1.24":
        name = "add_external_initializers_from_files_in_memory"
        monkeypatch.delattr(onnxruntime().SessionOptions, name, raising=False)
    scorer = DissatScorer(shutil.copytree(TINY, tmp_path, dirs_exist_ok=True), "cpu")
    monkeypatch.setattr(runtime, "after_fork", lambda session, repair: repair(session))
    forked = DissatScorer(tmp_path, "cpu", threads=5)  # With as many threads, it would share the other's session.
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xff" * path.stat().st_size)
    assert [one.score("i want figs", ["here are your figs"]) for one in (scorer, forked)] == [expected] * 2


def test_models_of_one_bundle_share_a_session_for_as_long_as_one_lives(tmp_path):
    opened = bundle.open_bundle(shutil.copytree(TINY, tmp_path / "bundle"))
    first = runtime.open_session(opened, "cpu", 1)
    assert runtime.open_session(bundle.open_bundle(opened.folder), "cpu", 1) is first
    assert runtime.open_session(opened, "cpu", 2) is not first
    shutil.copytree(TINY.with_name("causal-predictor"), opened.folder, dirs_exist_ok=True)
    assert runtime.open_session(bundle.open_bundle(opened.folder), "cpu", 1) is not first
    first = weakref.ref(first)
    assert first() is None


def test_a_run_gives_the_outputs_that_are_wanted_in_their_order():
    opened = bundle.open_bundle(TINY)
    session, packed = (
        runtime.open_session(opened, "cpu", 1),
        pack_together([((1, 2),)], [(3, 4)], packer_for(opened).layout),
    )
    names, every = list(session.outputs), session.run(packed)
    assert [a.tolist() for a in session.run(packed, wanted=names[1::-1])] == [a.tolist() for a in every[1::-1]]


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_are_taken_on_the_device_as_numpy_takes_them(cuda_on_the_cpu, axis):
    arrays = list(np.random.default_rng(0).random((70, 3, 4, 2, 5), np.float32))
    kept = [runtime.OnDevice(onnxruntime().OrtValue.ortvalue_from_numpy(array)) for array in arrays]
    taken = runtime.open_session(bundle.open_bundle(TINY), "cuda", 1).take(kept, [2, 0, 2], axis)
    assert np.array_equal([tensor.value.numpy() for tensor in taken], np.take(arrays, [2, 0, 2], axis + 1))


def test_a_generators_cache_stays_on_the_device_and_gives_the_same_samples(cuda_on_the_cpu, monkeypatch):
    opened, sent = bundle.open_bundle(TINY.parents[1] / "1" / "generator"), []
    bind = onnxruntime().IOBinding.bind_cpu_input
    monkeypatch.setattr(onnxruntime().IOBinding, "bind_cpu_input", lambda *a: sent.append(a[2]) or bind(*a))
    on_host, on_device = (
        sample(LocalGenerator(opened, runtime.Session(opened, "cuda", device)).decoder(), [5, 6, 7], range(40), how, 12)
        for device in ("cpu", "cuda")
        for how in [Sampling(samples=8, seed=0)]
    )
    assert on_host == on_device and len({len(tokens) for tokens, _ in on_device}) > 2
    # Of caches, only the blanks from before the prompt come from the host.
    assert sent and not any(array.ndim == 4 and array.any() for array in sent)


def test_a_result_that_is_not_finite_is_an_error(tmp_path):
    weights = shutil.copytree(TINY, tmp_path / "bundle") / "weights.bin"
    weights.write_bytes(np.full(weights.stat().st_size // 4, np.nan, np.float32).tobytes())
    bundle.write_manifest(weights.parent, "predictor", {"layout": bundle.read_manifest(TINY)["layout"]})
    with pytest.raises(BundleError, match="not a finite number"):
        DissatScorer(weights.parent, "cpu").rank("Hi", ["Hello!"])


def test_models_load_in_a_process_that_may_start_no_thread(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = DissatScorer(TINY, "cpu").score("i want figs", ["here are your figs"])
    monkeypatch.setattr("threading.Thread.start", refuse)
    assert DissatScorer(TINY, "cpu").score("i want figs", ["here are your figs"]) == expected


def test_importing_dissat_leaves_numpy_and_the_tokenizer_to_be_loaded_beside_the_bundle():
    later = {"numpy", "tokenizers", "dissat.scoring.model", "html.parser"}
    code = f"import dissat, sys; print(len({later} & set(sys.modules)))"
    assert python(code) == ["0"]
