"""Runs a portable scorer as any host would, to check it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dissat.conversation import Conversation
from dissat.engine.bundle import TOKENIZER
from dissat.engine.devices import onnxruntime
from dissat.engine.tokenizer import compiled
from dissat.threads import default_threads
from dissat_export.portable.messages import Message, messages_of
from dissat_training.corpora.records import Case

MODEL = "model.onnx"


class Host:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        options = onnxruntime().SessionOptions()
        options.intra_op_num_threads = threads or default_threads()
        # From bytes, since Windows cannot rename a folder with an open file.
        self._session = onnxruntime().InferenceSession((folder / MODEL).read_bytes(), options, ["CPUExecutionProvider"])
        self._tokenizer = compiled((folder / TOKENIZER).read_text(encoding="utf-8"))

    def inputs(self, messages: Sequence[Message]) -> dict[str, list[int]]:
        encoded = [self._tokenizer.encode(text).ids for _, text in messages]
        return {
            "input_ids": [token for ids in encoded for token in ids],
            "message_ids": [number for number, ids in enumerate(encoded) for _ in ids],
            "roles": [int(role) for role, _ in messages],
        }

    def outputs(self, messages: Sequence[Message]) -> dict[str, list[Any]]:
        found = self._session.run(None, {name: np.array(v, np.int64) for name, v in self.inputs(messages).items()})
        return {output.name: value.tolist() for output, value in zip(self._session.get_outputs(), found, strict=True)}

    def risks(self, conversation: Conversation, candidates: Iterable[str]) -> list[float]:
        return self.outputs(messages_of(conversation, candidates))["p_dissatisfied"]

    def judge(self, cases: Sequence[Case]) -> list[list[float]]:
        return [self.risks(case.conversation, [reply.text for reply in case.replies]) for case in cases]
