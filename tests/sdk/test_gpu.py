import json
from pathlib import Path

import pytest

from dissat import DissatLabeller, DissatScorer, SatisfactionMonitor
from dissat.engine import runtime
from dissat.engine.devices import onnxruntime

pytestmark = pytest.mark.gpu
TURNS, REPLIES = ["Hi", "Hello! How are you?", "Tired."], ["Long day?", "I like trains.", "Tired. " * 100]
GENERATOR = Path(__file__).parent / "formats" / "1" / "generator"


@pytest.fixture(autouse=True, scope="module")
def _needs_a_gpu():
    if DissatScorer().device != "cuda":
        pytest.skip("needs a CUDA device and the gpu extra")


def test_the_gpu_agrees_with_the_cpu(models, responder_for):
    def answers(scorer, labeller, monitor):
        others = labeller.label("you are no help at all"), monitor.assess(TURNS)
        return [*scorer.score(TURNS, REPLIES), *(result.p_dissatisfied for result in others)]

    on_gpu = [kind(device="cuda") for kind in (DissatScorer, DissatLabeller, SatisfactionMonitor)]
    assert answers(*on_gpu) == pytest.approx(answers(**models), abs=0.05)
    assert responder_for(GENERATOR, device="cuda", samples=3).respond("i want figs").candidates


@pytest.mark.parametrize("kind", ["scorer", "labeller", "generator"])
def test_no_node_runs_on_the_cpu_but_arithmetic_on_shapes(tmp_path, monkeypatch, responder_for, kind):
    ort, plain, opened = onnxruntime(), onnxruntime().SessionOptions, []

    def profiling():
        options = plain()
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        return options

    monkeypatch.setattr(ort, "SessionOptions", profiling)
    monkeypatch.setattr(runtime, "_in_use", {})
    monkeypatch.setattr(runtime, "after_fork", lambda session, _: opened.append(session))
    if kind == "scorer":
        DissatScorer(device="cuda").rank(TURNS, REPLIES)
    elif kind == "labeller":
        DissatLabeller(device="cuda").label("you are no help with figs")
    else:
        responder_for(GENERATOR, device="cuda", samples=3).respond("i want figs")
    events = json.loads(Path(opened[0]._session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    on_cpu = [node for node in nodes if node["provider"] != "CUDAExecutionProvider"]
    assert len(nodes) > 100
    assert [node["op_name"] for node in on_cpu if "float" in str(node["output_type_shape"])] == []
