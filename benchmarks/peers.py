"""A MiniLM-L6 cross-encoder, run pair by pair in one batch, in the ways that people deploy it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dissat.engine.devices import onnxruntime
from dissat.storage import cache_folder, staged_folder

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"

Ranker = Callable[[list[str], list[str]], Any]


def sentence_transformers(threads: int) -> Ranker:
    import torch
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(MODEL, device="cpu")

    def rank(turns: list[str], replies: list[str]) -> Any:
        torch.set_num_threads(threads)
        return model.rank(" ".join(turns), replies, batch_size=len(replies), show_progress_bar=False)

    return rank


def _exported() -> Path:
    """optimum's export with fused attention, then its dynamic int8: the fastest stock form."""
    folder = cache_folder() / "benchmark-peer"
    if not folder.is_dir():
        from onnx import TensorProto
        from onnxruntime.quantization import quantize_dynamic
        from optimum.exporters.onnx import main_export
        from optimum.onnxruntime import OptimizationConfig, ORTOptimizer

        with staged_folder(folder) as staging:
            main_export(MODEL, staging, task="text-classification", do_validation=False)
            ORTOptimizer.from_pretrained(staging, ["model.onnx"]).optimize(OptimizationConfig(2), staging)
            for name in ("model", "model_optimized"):
                source, target = staging / f"{name}.onnx", staging / f"{name}_quantized.onnx"
                quantize_dynamic(source, target, extra_options={"DefaultTensorType": TensorProto.FLOAT})
    return folder


def onnx_int8(threads: int, fused: bool) -> Ranker:
    from tokenizers import Tokenizer

    ort, folder = onnxruntime(), _exported()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads that spin would slow whichever contender runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    graph = folder / ("model_optimized_quantized.onnx" if fused else "model_quantized.onnx")
    session = ort.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()

    def rank(turns: list[str], replies: list[str]) -> Any:
        context = " ".join(turns)
        pairs = tokenizer.encode_batch([(context, reply) for reply in replies])
        inputs = {
            "input_ids": np.array([pair.ids for pair in pairs]),
            "attention_mask": np.array([pair.attention_mask for pair in pairs]),
            "token_type_ids": np.array([pair.type_ids for pair in pairs]),
        }
        return np.argsort(-session.run(None, inputs)[0][:, 0])

    return rank
