"""The paper's experiments (sections 6 and 7): its baselines and ablations on its three tasks."""

import copy
import json
import logging
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import set_seed

from dissat.errors import InputError
from dissat.logs.entries import LoggedConversation
from dissat.storage import checksum, staged_file
from dissat_training.backbones.pretrained import MINILM
from dissat_training.claims import claim_folder
from dissat_training.from_logs.comparison import Table
from dissat_training.monitor.labelled import (
    RATED_CORPORA,
    Labelled,
    commonest_topics,
    details_fingerprint,
    from_logs,
    words_fingerprint,
)
from dissat_training.monitor.paper import word_vectors
from dissat_training.monitor.paper.convsat import VARIANTS, ConvSat, Exchanges, exchanges, vocabulary
from dissat_training.monitor.paper.importance import feature_importance
from dissat_training.monitor.training import check_enough
from dissat_training.monitor.weak_labels import imputed, weak_labels
from dissat_training.statistics import f1, macro_f1

_log = logging.getLogger(__name__)
_BATCH = 8
_UNLABELLED = -100


@dataclass(frozen=True)
class Settings:
    backbone: str = MINILM
    word_vectors: Path | None = None
    seed: int = 0
    seeds: int = 3
    epochs: int = 4
    # For the satisfaction tasks: at most so many to learn from, and half as many in each other part.
    conversations: int = 2000
    # The paper's 1e-4 needs many more epochs.
    learning_rate: float = 1e-3


@dataclass(frozen=True)
class _Case:
    labelled: Labelled
    exchanges: Exchanges
    # A class for each exchange.
    labels: Tensor


def _case(labelled: Labelled, topics: Sequence[str]) -> _Case:
    found = exchanges(labelled.events, topics)
    classes = {i: int(np.argmax(shares)) for i, shares in labelled.votes.items()}
    if not classes and labelled.low_rating is not None:
        classes = dict(enumerate(map(int, weak_labels(labelled.events, labelled.low_rating))))
    labels = torch.full((len(found.features),), _UNLABELLED)
    for i, label in classes.items():
        labels[found.places[i]] = label
    return _Case(labelled, found, labels)


@torch.no_grad()
def _logits(model: ConvSat, cases: Sequence[_Case]) -> Tensor:
    model.eval()
    return torch.cat([model([c.exchanges for c in cases[i : i + 32]]).cpu() for i in range(0, len(cases), 32)])


def _fitted(model: ConvSat, train: Sequence[_Case], validation: Sequence[_Case], settings: Settings) -> ConvSat:
    """After the epoch with the lowest validation loss."""
    optimizer = torch.optim.Adam(model.parameters(), settings.learning_rate, fused=True)
    best, lowest = model, float("inf")
    for _ in range(settings.epochs):
        model.train()
        order = random.sample(train, len(train))
        for batch in (order[start : start + _BATCH] for start in range(0, len(order), _BATCH)):
            logits = model([case.exchanges for case in batch])
            optimizer.zero_grad()
            functional.cross_entropy(logits, torch.cat([case.labels for case in batch]).to(logits.device)).backward()
            optimizer.step()
        loss = functional.cross_entropy(_logits(model, validation), torch.cat([c.labels for c in validation])).item()
        if loss < lowest:
            best, lowest = copy.deepcopy(model), loss
    return best


def _breakdown_figures(cases: Sequence[_Case], guesses: Sequence[np.ndarray]) -> dict[str, float]:
    truths, chosen = np.concatenate([case.labels for case in cases]), np.concatenate(guesses)
    truths, chosen = truths[truths != _UNLABELLED], chosen[truths != _UNLABELLED]
    hits = float(((truths == 2) & (chosen == 2)).sum())
    precision, recall = (hits / max(1, int((side == 2).sum())) for side in (chosen, truths))
    found = {"accuracy": float((truths == chosen).mean()), "precision": precision, "recall": recall}
    return found | {"F1 of breakdown": f1(truths == 2, chosen == 2)}


def _satisfaction_figures(cases: Sequence[_Case], guesses: Sequence[np.ndarray]) -> dict[str, float]:
    """Each turn is measured on people's own verdicts only, never on weak labels."""
    tasks: dict[str, list[tuple[bool, bool]]] = {"each turn": [], "whole": []}
    for case, chosen in zip(cases, guesses, strict=True):
        c = case.labelled
        verdicts = c.risks if c.source == "own logs" else c.dissatisfied
        tasks["each turn"] += [(chance >= 0.5, chosen[case.exchanges.places[i]]) for i, chance in verdicts.items()]
        if c.low_rating is not None and not c.dissatisfied:
            tasks["whole"].append((c.low_rating, chosen[-1]))
    found: dict[str, float] = {}
    for task, pairs in tasks.items():
        if pairs:
            truths, chosen = np.array(pairs, bool).T
            found |= {
                f"{task}: accuracy": float((truths == chosen).mean()),
                f"{task}: macro-F1": macro_f1(truths, chosen),
            }
    return found


def _heuristic(case: _Case) -> np.ndarray:
    labels = dict(zip(case.exchanges.places, imputed(case.labelled.events), strict=True))
    return np.array([bool(label) for label in labels.values()])


def _runs(
    parts: Sequence[Sequence[_Case]], breakdown: bool, settings: Settings, out: Path
) -> Iterator[tuple[str, list[dict[str, float]]]]:
    """Each variant's figures by seed. A finished run is kept in `out`, and not repeated."""
    train, validation, test = parts
    measure: Callable[..., dict[str, float]] = _breakdown_figures if breakdown else _satisfaction_figures
    if not breakdown:
        yield "heuristic labels", [measure(test, list(map(_heuristic, test)))]
    words = vocabulary(case.exchanges for part in parts for case in part)
    file = settings.word_vectors
    vectors = word_vectors.from_word2vec(words, file) if file else word_vectors.from_encoder(words, settings.backbone)
    ids, seen = {word: i for i, word in enumerate(words)}, torch.cat([case.exchanges.features for case in train])
    for name, variant in VARIANTS.items():
        results = []
        for seed in range(settings.seed, settings.seed + settings.seeds):
            path = out / "state" / f"checkpoint-{'breakdown' if breakdown else 'satisfaction'} {name} {seed}.json"
            if not path.is_file():
                _log.info("training %s, seed %d", name, seed)
                set_seed(seed)
                model = ConvSat(variant, ids, vectors, seen, *((64, 3) if breakdown else (100, 2)))
                model = _fitted(model.to("cuda" if torch.cuda.is_available() else "cpu"), train, validation, settings)
                chosen = _logits(model, test).argmax(-1).split([len(case.labels) for case in test])
                with staged_file(path) as staging:
                    staging.write_text(json.dumps(measure(test, [row.numpy() for row in chosen])))
            results.append(json.loads(path.read_bytes()))
        yield name, results


def corpora_for(task: str | None) -> list[str]:
    """`task` is "breakdown", "satisfaction", or `None` for both."""
    tasks = {"breakdown": ["dbdc3:dev", "dbdc3:eval"], "satisfaction": [*RATED_CORPORA, "uss"]}
    return [corpus for name, corpora in tasks.items() if task in (None, name) for corpus in corpora]


def own_conversations(logs: Iterable[LoggedConversation], rating_scale: Sequence[float]) -> list[Labelled]:
    """Those of a team's logs that have a verdict. Raises `InputError` if they are too few."""
    check_enough(conversations := list(from_logs(logs, rating_scale, tested=True)))
    return conversations


def run_experiments(conversations: Sequence[Labelled], settings: Settings, out: Path) -> list[Table]:
    """Breakdown where there are votes, and satisfaction where there are ratings."""
    read = {"read": words_fingerprint(conversations), "a verdict or detail": details_fingerprint(conversations)}
    if settings.word_vectors and settings.word_vectors.is_file():
        read["the file of word vectors"] = checksum(settings.word_vectors)
    # More seeds add runs, and change none.
    claim_folder(out, settings, read, ignored=("seeds",))
    topics, tables = commonest_topics(conversations), []
    shuffled = random.Random(0).sample(conversations, len(conversations))
    for breakdown in (True, False):
        own = [c for c in shuffled if (c.votes if breakdown else c.rating is not None)]
        if not own:
            continue
        parts = []
        for part in ("train", "validation", "test"):
            most = None if breakdown else settings.conversations // (1 if part == "train" else 2)
            parts.append([_case(c, topics) for c in [c for c in own if c.part == part][:most]])
            if len({int(label) for case in parts[-1] for label in case.labels} - {_UNLABELLED}) < 2:
                raise InputError(f"too few data: the {part} part needs conversations that went well and that did not")
        runs = dict(_runs(parts, breakdown, settings, out))
        measures = list(runs["ConvSAT"][0])
        rows = [(name, *(_spread([run[m] for run in found]) for m in measures)) for name, found in runs.items()]
        tables.append(Table(("breakdown" if breakdown else "satisfaction", *measures), rows))
        if not breakdown:
            train, validation = ([(c.exchanges.features.numpy(), c.labels.numpy()) for c in p] for p in parts[:2])
            tables.append(feature_importance(train, validation, topics))
    return tables


def _spread(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {stdev(values):.3f}" if len(values) > 1 else f"{values[0]:.3f}"
