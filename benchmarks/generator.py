"""20 samples of 32 tokens beside the peers, and a whole turn's time and memory. Run it on an idle Linux machine."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from speed import over_rounds

from dissat import ChatServer
from dissat.cli.table import print_table
from dissat.conversation import Conversation, alternating
from dissat.engine.bundle import open_bundle
from dissat.engine.devices import onnxruntime
from dissat.engine.runtime import open_session
from dissat.responding.finding import find_generator
from dissat.responding.local import LocalGenerator
from dissat.responding.remote import ServerGenerator
from dissat.responding.request import Request
from dissat.responding.sampling import Sampling, sample
from dissat.storage import cache_folder, staged_folder

Sampler = Callable[[Conversation, list[int], Sampling], object]
_TOKENS = 32
_TURNS = ["Hi!", "Hello! What have you been up to today?", "I took my niece to the zoo, and it rained the whole time."]
_CHILD = """
import statistics, sys, time
from dissat import Responder
responder, times = Responder(sys.argv[1], device="cpu", threads=2), []
for seed in range(5):
    start = time.perf_counter()
    responder.respond(sys.argv[2:], seed=seed)
    times.append(time.perf_counter() - start)
responder.respond(["word " * 200] * 9)
peak = next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"respond(): {statistics.median(times):.2f} s. Peak memory, with a full prompt: {int(peak) * 1024 / 1e6:.0f} MB.")
"""


def by_transformers(name: str) -> Sampler:
    import torch
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(2)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return lambda _, prompt, how: model.generate(
        torch.tensor([prompt]), attention_mask=torch.ones(1, len(prompt)), do_sample=True, top_p=how.top_p,
        temperature=how.temperature, num_return_sequences=how.samples, min_new_tokens=_TOKENS, max_new_tokens=_TOKENS,
    )  # fmt: skip


class OptimumDecoder:
    """optimum's graph with stock int8, under our own sampling, so that only the graph differs."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self._cache = {
            given.name: np.zeros((1, given.shape[1], 0, given.shape[3]), np.float32)
            for given in session.get_inputs()
            if given.name.startswith("past")
        }

    def step(self, token_ids: list[list[int]], temperature: float) -> Any:
        ids, past = np.array(token_ids), next(iter(self._cache.values())).shape[2]
        mask = np.ones((len(ids), past + ids.shape[1]), np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "position_ids": mask.cumsum(1)[:, past:] - 1}
        logits, *cache = self._session.run(None, inputs | self._cache)
        self._cache = dict(zip(self._cache, cache, strict=True))
        weights = np.exp((logits[:, -1:] - logits[:, -1:].max(-1, keepdims=True)) / temperature)
        return weights / weights.sum(-1, keepdims=True)

    def share(self) -> None:
        """It has no shared cache: `keep` copies the prompt's."""

    def keep(self, rows: Sequence[int]) -> None:
        if list(rows) != list(range(len(next(iter(self._cache.values()))))):
            self._cache = {name: cache[list(rows)] for name, cache in self._cache.items()}


def by_optimum(name: str) -> Sampler:
    ort, folder = onnxruntime(), cache_folder() / f"benchmark-{Path(name).name}"
    if not folder.is_dir():
        from onnxruntime.quantization import quantize_dynamic
        from optimum.exporters.onnx import main_export

        with staged_folder(folder) as staging:
            main_export(name, staging, task="text-generation-with-past", do_validation=False, no_post_process=True)
            quantize_dynamic(staging / "model.onnx", staging / "int8.onnx", ["MatMul"], per_channel=True)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(str(folder / "int8.onnx"), options, providers=["CPUExecutionProvider"])
    decoder: Any = OptimumDecoder
    return lambda _, prompt, how: sample(decoder(session), prompt, (), how, _TOKENS)


def by_llama_cpp(url: str) -> Sampler:
    server = ChatServer(url, timeout=600, options={"ignore_eos": True, "cache_prompt": False})
    return lambda conversation, _, how: ServerGenerator(server).sample(Request(conversation), how)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub id")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="dissat's; the peers use the CPU")
    parser.add_argument("--llama-cpp", metavar="URL", help="a llama-server with the same model, -t 2 and -np 20")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    bundle = open_bundle(find_generator(args.generator), "generator")
    subprocess.run([sys.executable, "-c", _CHILD, bundle.folder, *_TURNS], check=True)
    ours = LocalGenerator(bundle, open_session(bundle, args.device, 2))
    samplers: dict[str, Sampler] = {
        "dissat": lambda _, prompt, how: sample(ours.decoder(), prompt, (), how, _TOKENS),
        "transformers, fp32": by_transformers(args.generator),
        "optimum's graph, int8": by_optimum(args.generator),
    }
    if args.llama_cpp:
        samplers["llama.cpp"] = by_llama_cpp(args.llama_cpp)
    conversation = Conversation(alternating(_TURNS), ours.prompter.template.system)
    prompt, times = ours.prompter.prompt(conversation), np.zeros((1 + args.rounds, len(samplers)))
    for seed, row in enumerate(times):
        for j, sampler in enumerate(samplers.values()):
            time.sleep(0.3)
            start = time.perf_counter()
            sampler(conversation, prompt, Sampling(max_tokens=_TOKENS, seed=seed))
            row[j] = time.perf_counter() - start
    rows = [
        (name, f"{over_rounds(times[1:], 50, j):.2f}", f"{over_rounds(times[1:], 50, j, 0):.1f}")
        for j, name in enumerate(samplers)
    ]
    print_table((f"20 samples of {_TOKENS} tokens after {len(prompt)}", "seconds", "times dissat's"), rows)


if __name__ == "__main__":
    main()
