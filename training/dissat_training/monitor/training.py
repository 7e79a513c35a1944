"""Fits a monitor to a scorer: from nothing on the corpora, or on from a monitor on a team's rated logs."""

import hashlib
import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import set_seed

from dissat import DissatLabeller
from dissat.engine.bundle import SHIPPED, WEIGHTS, read_manifest
from dissat.errors import InputError
from dissat.storage import checksum
from dissat_training.claims import claim_folder
from dissat_training.from_logs.comparison import Table
from dissat_training.loop import fit
from dissat_training.monitor.checkpoint import MonitorCheckpoint
from dissat_training.monitor.labelled import Labelled, commonest_topics, details_fingerprint, words_fingerprint
from dissat_training.monitor.model import Monitor, probabilities
from dissat_training.monitor.targets import TaughtConversation, example
from dissat_training.schedule import Schedule
from dissat_training.statistics import auc, best_threshold, bootstrap

_log = logging.getLogger(__name__)
_BATCH = 32
_PASSES = 6
_FEWEST_STEPS = 150
_LEARNING_RATE = 2e-3
# What each task's weights add up to in a batch of the corpora, roughly.
_TASK_SCALES = (200.0, 60.0, 100.0)
# The labeller misses some new complaints, so it is made to miss this share of those that it has learned.
_FORGOTTEN = 0.2
_SAMPLE = 20
_FEWEST_OF_EACH_KIND = 10


class Learner(nn.Module):
    def __init__(self, model: Monitor) -> None:
        super().__init__()
        self.model = model

    def _stacked(self, examples: Sequence[TaughtConversation], name: str) -> Tensor:
        return torch.cat([getattr(e, name) for e in examples]).to(self.model.mean.device)

    def logits(self, examples: Sequence[TaughtConversation]) -> Tensor:
        lengths = [len(e.is_user) for e in examples]
        described = self._stacked(examples, "described")
        if self.training:
            memorised = torch.tensor([e.memorised for e in examples]).repeat_interleave(torch.tensor(lengths))
            described[memorised & (torch.rand(len(memorised)) < _FORGOTTEN), self.model.labels] = 0
        logits: Tensor = self.model(described, self._stacked(examples, "is_user"), lengths)
        return logits

    def forward(self, examples: Sequence[TaughtConversation]) -> dict[str, Tensor]:
        logits, targets = self.logits(examples), self._stacked(examples, "targets")
        binary = functional.binary_cross_entropy_with_logits(logits[:, :2], targets[:, :2], reduction="none")
        losses = torch.cat(
            [binary, functional.cross_entropy(logits[:, 2:], targets[:, 2:], reduction="none")[:, None]], 1
        )
        return {"loss": (losses * self._stacked(examples, "weights") / losses.new_tensor(_TASK_SCALES)).sum()}

    @torch.no_grad()
    def predict(self, examples: Sequence[TaughtConversation]) -> list[Tensor]:
        self.eval()
        return [probabilities(self.logits([one])).cpu() for one in examples]


def batches_of(examples: Sequence[TaughtConversation], seed: int) -> list[dict[str, Sequence[TaughtConversation]]]:
    rng, passes = random.Random(seed), max(_PASSES, -(-_FEWEST_STEPS * _BATCH // len(examples)))
    order = [one for _ in range(passes) for one in rng.sample(examples, len(examples))]
    return [{"examples": order[start : start + _BATCH]} for start in range(0, len(order), _BATCH)]


def check_enough(conversations: Sequence[Labelled]) -> None:
    kinds = Counter(
        c.low_rating if c.rating is not None else max(c.risks.values(), default=0) >= 0.5 for c in conversations
    )
    if min(kinds[True], kinds[False]) < _FEWEST_OF_EACH_KIND or all(c.part == "train" for c in conversations):
        raise InputError(
            f"too few data: by their ratings and thumbs, {kinds[True]} conversations went badly and {kinds[False]} "
            f"did not. It takes {_FEWEST_OF_EACH_KIND} of each, and usually some hundreds; if the ratings were not "
            "found, give --column rating=NAME"
        )


def train_monitor(
    start: MonitorCheckpoint, conversations: Sequence[Labelled], labels: Path | None, schedule: Schedule, out: Path
) -> Table | None:
    """Train `start` into `out`, or go on from its last saved step. `None` in all but the first process.

    `labels` is the labeller's label set, if it is not the shipped one.
    """
    check_enough(conversations)
    model, fresh = start.model, not start.model.gain.any()
    labeller = DissatLabeller(labels=labels)
    claim_folder(out, schedule, _fingerprints(start, conversations, labels), ignored=("save_every",))
    set_seed(schedule.seed)
    train, held_out = ([c for c in conversations if c.part == part] for part in ("train", "validation"))
    start.topics = start.topics or commonest_topics(conversations)
    _log.info("learning from %d conversations", len(train))
    described = start.describe([c.events for c in (*train, *held_out)], labeller)
    examples = [example(c, rows, model) for c, rows in zip((*train, *held_out), described, strict=True)]
    lessons, checks, learner = examples[: len(train)], examples[len(train) :], Learner(model)
    before = {} if fresh else {"old": learner.predict(checks)}
    if not fresh:
        lessons = list(map(_keeping_breakdowns, lessons, learner.predict(lessons)))
    model.adopt(torch.cat([lesson.described for lesson in lessons]))
    if not fit(learner, model.head, batches_of(lessons, schedule.seed), schedule, out):
        return None
    model.cpu()
    table = held_out_table(held_out, before | {"new": (found := learner.predict(checks))})
    start.provenance["low_rating_thresholds"] = _thresholds(held_out, found)
    start.provenance["held_out"] = {row[0]: round(row[-1].value, 3) for row in table.rows}
    start.sample = [conversation.events for conversation in held_out[:: max(1, len(held_out) // _SAMPLE)]]
    start.save(out)
    return table


def _fingerprints(start: MonitorCheckpoint, conversations: Sequence[Labelled], labels: Path | None) -> dict[str, Any]:
    weights = b"".join(tensor.numpy().tobytes() for tensor in start.model.state_dict().values())
    return {
        "scorer": start.scorer.checksums[WEIGHTS],
        "conversations": words_fingerprint(conversations),
        "a verdict or detail of the conversations": details_fingerprint(conversations),
        # A new monitor's weights follow from the seed.
        "the starting monitor": hashlib.sha256(weights).hexdigest() if start.model.gain.any() else None,
        "the labeller": read_manifest(SHIPPED / "embedder")["files"],
        "the label set": checksum(Path(labels).expanduser()) if labels else None,
    }


def _thresholds(conversations: Sequence[Labelled], found: Sequence[Tensor]) -> dict[str, float]:
    """Raters differ: nine in ten of one corpus's ratings are low, and a quarter of another's."""
    pairs: dict[str, list[tuple[bool, float]]] = {}
    for conversation, own in zip(conversations, found, strict=True):
        if conversation.low_rating is not None:
            pairs.setdefault(conversation.source, []).append((conversation.low_rating, round(float(own[-1, 1]), 2)))
    return {source: best_threshold(*np.array(rows).T) for source, rows in pairs.items()}


def monitor_schedule(seed: int = 0, steps: int = 0) -> Schedule:
    return Schedule(_LEARNING_RATE, _LEARNING_RATE, seed, steps)


def _keeping_breakdowns(lesson: TaughtConversation, found: Tensor) -> TaughtConversation:
    """Logs have no votes on breakdowns, so the model's own verdicts stand in wherever there is no thumb."""
    unjudged = lesson.weights[:, 2] == 0
    targets, weights = lesson.targets.clone(), lesson.weights.clone()
    targets[unjudged, 2:], weights[unjudged, 2] = found[unjudged, 2:], 0.5
    return replace(lesson, targets=targets, weights=weights)


def held_out_table(conversations: Sequence[Labelled], models: dict[str, list[Tensor]]) -> Table:
    groups: dict[str, list[np.ndarray]] = {}
    for c, *found in zip(conversations, *models.values(), strict=True):
        thumbs = c.risks if c.source == "own logs" else {}
        tasks: list[tuple[str, int, dict[int, Any]]] = [
            ("a low rating", 1, {} if c.rating is None else {-1: c.low_rating}),
            ("dissatisfaction", 0, {i: chance >= 0.5 for i, chance in (thumbs | c.dissatisfied).items()}),
            ("a breakdown", 4, {i: np.argmax(shares) == 2 for i, shares in c.votes.items()}),
        ]
        for task, column, truths in tasks:
            if truths:
                rows = [[truth, *(float(each[i, column]) for each in found)] for i, truth in truths.items()]
                groups.setdefault(f"{c.source}: AUC for {task}", []).append(np.array(rows))
    table = [
        (
            name,
            sum(map(len, rows)),
            *(bootstrap([r[:, [0, j + 1]] for r in rows], lambda t: auc(*t.T)) for j in range(len(models))),
        )
        for name, rows in groups.items()
    ]
    return Table(("on held-out conversations", "n", *models), table)
