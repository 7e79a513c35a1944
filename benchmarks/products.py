"""Where the scorer's graph spends its time, and how near its int8 products come to the processor's peak."""

import argparse
import json
import math
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from workload import request

from dissat import DissatScorer
from dissat.cli.table import print_table
from dissat.engine.bundle import SHIPPED
from dissat.engine.devices import onnxruntime
from dissat.engine.runtime import Session
from dissat_export.graphs.graph import IR_VERSION, OPSET

GRAPH = SHIPPED / "predictor" / "cpu.onnx"
_PRODUCT = "MatMulIntegerToFloat"
_RUNS = 30


def _options(threads: int) -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads, options.enable_mem_pattern, options.log_severity_level = threads, False, 3
    return options


def peak(threads: int, size: int) -> float:
    """Multiply-adds a second in the fastest run of one square int8 product."""
    given = helper.make_tensor_value_info("a", TensorProto.UINT8, [size, size])
    made = helper.make_tensor_value_info("c", TensorProto.INT32, [size, size])
    weights = numpy_helper.from_array(np.ones((size, size), np.int8), "b")
    graph = helper.make_graph([helper.make_node("MatMulInteger", "ab", "c")], "peak", [given], [made], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    session = onnxruntime().InferenceSession(model.SerializeToString(), _options(threads))
    feed, times = {"a": np.ones((size, size), np.uint8)}, []
    for _ in range(_RUNS):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return size**3 / min(times)


def profile(threads: int) -> tuple[Counter[str], int]:
    """Microseconds by operator for 20 candidates of 16 tokens, and the multiply-adds of the int8 products."""
    with patch.object(Session, "run", autospec=True, side_effect=Session.run) as run:
        DissatScorer(device="cpu").rank(*request(20, 16, seed=0))
    with tempfile.TemporaryDirectory() as folder:
        options = _options(threads)
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = onnxruntime().InferenceSession(str(GRAPH), options)
        for _ in range(_RUNS):
            session.run(None, {given.name: run.call_args.args[1][given.name] for given in session.get_inputs()})
        events = json.loads(Path(session.end_profiling()).read_bytes())
    by_node = defaultdict(list)
    for event in events:
        if "op_name" in event.get("args", {}):
            by_node[event["name"]].append(event)
    spent, work = Counter[str](), 0
    for runs in by_node.values():
        node = runs[0]["args"]
        spent[node["op_name"]] += int(np.median([event["dur"] for event in runs]))
        if node["op_name"] == _PRODUCT:
            [given], [made] = node["input_type_shape"][0].values(), node["output_type_shape"][0].values()
            work += math.prod(made) * given[-1]
    return spent, work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    threads = parser.parse_args().threads
    spent, work = profile(threads)
    print_table(("operator", "share"), [(name, f"{part / spent.total():.0%}") for name, part in spent.most_common(10)])
    ours, most = 1e6 * work / spent[_PRODUCT], max(peak(threads, size) for size in (512, 1024, 2048))
    print(f"\nThe products do {ours / 1e9:.0f} G multiply-adds a second, {ours / most:.0%} of {most / 1e9:.0f} G.")


if __name__ == "__main__":
    main()
