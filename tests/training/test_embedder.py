import json
import random

import numpy as np
import pytest

pytest.importorskip("torch")
import torch
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors
from tiny_models import FILLER, FRUIT

from dissat import DissatLabeller
from dissat.cli import main
from dissat.labelling.label_set import Entry
from dissat.labelling.space import SaidInContext, head_inputs, place, unit
from dissat_training.embedder import material
from dissat_training.embedder.choosing_k import choose_k
from dissat_training.embedder.model import RelationHead, load_embedder
from dissat_training.statistics import average_precision


@pytest.fixture
def labels(tmp_path, monkeypatch):
    """Only the word "plums" makes a complaint, among many that do not matter."""
    monkeypatch.setattr(material, "written", list)
    rng = random.Random(0)
    texts = [" ".join(rng.sample([rng.choice(FRUIT), *rng.sample(FILLER, 6)], 7)) for _ in range(400)]
    rows = ({"text": text, "types": ["sour"] * ("plums" in text)} for text in texts)
    (tmp_path / "labels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "labels.jsonl"


def train(tiny, kind, labels, out, *more):
    tiny.recipe(kind)
    options = ["--backbone", str(tiny.folder / kind), "--labels", str(labels), "--out", str(out), "--no-corpora"]
    return main(["train", "embedder", *map(str, more), *options, "--json"])


def test_contrastive_training_learns_a_type_and_exports_as_torch_computes(tiny, labels, tmp_path, capsys):
    areas = []
    for steps in (1, 40):
        assert train(tiny, "bert", labels, tmp_path / str(steps), "--steps", steps) == 0
        areas.append(json.loads(capsys.readouterr().out)["leave_one_out_auprc"]["sour"])
    assert areas[1] > max(0.9, areas[0])
    assert main(["export", "embedder", str(tmp_path / "40"), "--out", str(tmp_path / "bundle")]) == 0
    label = DissatLabeller(tmp_path / "bundle").label("plums now please too soon")
    vectors = load_embedder(tmp_path / "40").embed(["plums now please too soon", label.neighbours[0].text])
    assert label.types["sour"] > 0.5
    assert label.neighbours[0].similarity == pytest.approx(float(vectors[0] @ vectors[1]), abs=0.02)


def test_the_relation_head_computes_in_numpy_as_in_torch():
    torch.manual_seed(0)
    head, rng = RelationHead(), np.random.default_rng(0)
    head.centre.normal_(), head.spread.uniform_(0.2, 2)
    said = SaidInContext("the blue one", ("show me a blue coat", "Here is a red coat."))
    parts = (0.6 * unit(rng.normal(size=(3, 32))), 0.8 * unit(rng.normal(size=(3, 96))))
    vectors = np.concatenate(parts, 1, dtype=np.float32)
    related = torch.tensor(head_inputs(said, vectors[:, None, 32:]))
    expected = head(torch.tensor(unit(vectors[:1, :32])), related[None]).detach().numpy()
    found = place(head.arrays(), lambda _: vectors, [said])
    assert found[:, :32] == pytest.approx(0.6 * expected, abs=1e-5) and not np.allclose(found, vectors[:1], atol=0.01)


def test_the_papers_recipe_learns_from_logs(tiny, labels, tmp_path):
    logs = (tiny.cases, "--first-speaker", "user")
    assert train(tiny, "bert", labels, tmp_path / "no", *logs, "--recipe", "paper") == 2
    assert train(tiny, "gpt2", labels, tmp_path / "run", *logs, "--recipe", "paper", "--steps", 50) == 0
    state = json.loads((tmp_path / "run/state/checkpoint-50/trainer_state.json").read_text())
    first, last = (entry["loss"] for entry in state["log_history"] if "loss" in entry)
    assert last < first
    assert main(["export", "embedder", str(tmp_path / "run"), "--out", str(tmp_path / "bundle")]) == 0
    assert DissatLabeller(tmp_path / "bundle").label("plums now").source == "knn"


def test_an_embedder_that_tells_nothing_apart_is_not_exported(tiny, labels, tmp_path):
    train(tiny, "bert", labels, tmp_path / "run", "--steps", 1)
    checkpoint = load_embedder(tmp_path / "run")
    for layer in (checkpoint.model.head.types, checkpoint.model.head.subject):
        layer.weight.data.zero_()
    checkpoint.save(tmp_path / "run")
    assert main(["export", "embedder", str(tmp_path / "run"), "--out", str(tmp_path / "bundle")]) == 1
    assert not (tmp_path / "bundle").exists()


def test_k_is_the_one_that_scikit_learn_finds_best():
    vectors = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    marks = vectors[:, 0] + np.random.default_rng(1).normal(0, 0.4, 200) > 0.4
    nearest = NearestNeighbors(metric="cosine").fit(vectors).kneighbors(n_neighbors=64)[1][:120]
    areas = [average_precision_score(marks[:120], marks[nearest[:, :k]].mean(1)) for k in range(1, 65)]
    entries, best = [Entry("x", ("stop",) * int(mark)) for mark in marks], 1 + np.argmax(areas)
    assert choose_k(entries, vectors, range(120), 1)["stop"] == (best, pytest.approx(max(areas)))
    above = choose_k(entries, vectors, range(120), best + 1)["stop"]
    assert above == (best + 1 + np.argmax(areas[best:]), pytest.approx(max(areas[best:])))
    assert average_precision([0, 0], [0.1, 0.2]) == 0


def test_no_measured_text_is_learned_from_or_stored(corpora):
    from dissat.engine.bundle import SHIPPED
    from dissat.labelling.label_set import LabelSet, read_label_set
    from dissat_training.corpora.catalogue import load_utterances
    from dissat_training.corpora.records import letters
    from dissat_training.embedder.training import Settings, _lessons

    splits = ("dissatisfaction-types:validation", "dissatisfaction-types:test", "convabuse:test", "clinc150:test")
    measured = {letters(row.text) for split in splits for row in load_utterances(split, corpora)} - {""}
    entries = [lesson.entry for lesson in _lessons(Settings(), corpora, LabelSet(), [])]
    entries += read_label_set(SHIPPED / "embedder" / "labels.jsonl").entries.values()
    assert len(entries) > 15_000 and measured.isdisjoint(letters(entry.text) for entry in entries)
