import onnx
import pytest

from dissat.engine.bundle import SHIPPED
from dissat_export.graphs import optimising


def read(path):
    return onnx.load(path, load_external_data=False)


def test_the_exported_graph_is_fused_already(tiny):
    graphs = (read(tiny.bundle("attending") / name).graph for name in ("cpu.onnx", "cuda.onnx"))
    cpu, cuda = ({node.op_type for node in graph.node} for graph in graphs)
    assert {"Constant", "Erf"} <= cuda - cpu


@pytest.mark.parametrize("kind", ["predictor", "embedder"])
def test_the_shipped_graphs_have_only_operators_of_the_oldest_runtime(kind):
    nodes = read(SHIPPED / kind / "cpu.onnx").graph.node
    assert {node.op_type for node in nodes if node.domain} <= optimising.OLD_OPERATORS


def test_a_graph_stays_as_it_is_if_the_runtime_would_fuse_it_into_a_newer_operator(tiny, monkeypatch):
    model = read(tiny.bundle("attending") / "cpu.onnx")
    assert optimising.optimised(model) is not model
    monkeypatch.setattr(optimising, "OLD_OPERATORS", optimising.OLD_OPERATORS - {"Gelu"})
    assert optimising.optimised(model) is model
