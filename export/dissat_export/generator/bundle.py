"""`dissat export generator`"""

import random
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from tqdm import tqdm

from dissat.engine.bundle import GRAPHS, TOKENIZER, open_bundle, write_manifest
from dissat.errors import InputError
from dissat.storage import staged_folder
from dissat_export.bundling import check_target
from dissat_export.checks import Check, fp16_check, require
from dissat_export.generator import verify
from dissat_export.generator.graph import generator_graph
from dissat_export.generator.parts import check_supported, parts_of
from dissat_export.generator.quantize import inputs_seen, largest_product, quantize
from dissat_export.graphs.weights import Weights
from dissat_export.limits import NO_LIMITS, Limits
from dissat_training.corpora.records import Case
from dissat_training.from_logs.fine_tuning import written_cases
from dissat_training.generator.loading import Language, load_language_model, provenance

_CALIBRATION_CASES = 24
_COMPARED_CASES = 64


def export_generator(
    model: str, out: Path, cases: Sequence[Case] | None = None, limits: Limits = NO_LIMITS
) -> list[Check]:
    """From a hub id or a folder. Raises `VerificationError`, and leaves `out` as it was, if a check is missed."""
    check_target(out, "generator")
    if cases is not None and not cases:
        raise InputError("there are no cases to compare with torch on")
    language = load_language_model(model, check_supported)
    written = written_cases(held=True)
    written = random.Random(0).sample(written, _CALIBRATION_CASES + _COMPARED_CASES)
    with staged_folder(out) as folder:
        largest = _write(folder, language, written[:_CALIBRATION_CASES], provenance(model))
        held_out = verify.examples(cases or written[_CALIBRATION_CASES:], language.prompter)
        bundle = open_bundle(folder, "generator")
        checks = [*verify.checks(bundle, language.model, held_out), fp16_check(largest)]
        require(checks := limits.applied(checks, bundle))
    return checks


@torch.no_grad()
def _write(folder: Path, language: Language, calibration: Sequence[Case], learned: dict[str, object]) -> float:
    template = language.prompter.template
    parts = parts_of(language.model, template.prompt_tokens + template.reply_tokens)

    def run() -> None:
        for example in tqdm(verify.examples(calibration, language.prompter), "calibrating", leave=False, mininterval=2):
            verify.by_torch(language.model, example)

    tensors = quantize(parts, inputs_seen(parts, run))
    weights = Weights(tensors)
    weights.save(folder)
    for device, name in GRAPHS.items():
        (folder / name).write_bytes(generator_graph(weights, parts.shape, device == "cuda").SerializeToString())
    (folder / TOKENIZER).write_bytes(language.definition.encode())
    cache = {"layers": parts.shape.layers, "heads": parts.shape.cached_heads, "width": parts.shape.width}
    details = {"base_model": language.name, **learned, "template": asdict(template), "cache": cache}
    write_manifest(folder, "generator", details)
    return largest_product(parts, tensors)
