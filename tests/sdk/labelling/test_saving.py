import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dissat import DissatLabeller
from dissat.errors import InputError
from dissat.labelling.label_set import read_label_set
from dissat.storage import checksum


@pytest.fixture
def path(tmp_path):
    (tmp_path / "labels.jsonl").write_text('{"text": "hello", "types": []}\n{"text": "you fool", "types": ["rude"]}\n')
    return tmp_path / "labels.jsonl"


def stored(path):
    return {key: entry.types for key, entry in read_label_set(path).entries.items()}


def test_each_persons_changes_are_merged_into_the_file(path):
    ann, bob = DissatLabeller(labels=path), DissatLabeller(labels=path)
    ann.add("too dear", ["price"])
    ann.remove("hello")
    ann.save()
    bob.add("too slow", ["speed"])
    bob.add("too dear", ["cost"])
    bob.save()
    ann.add("fine", [])
    ann.save()
    assert stored(path) == {"you fool": ("rude",), "too dear": ("cost",), "too slow": ("speed",), "fine": ()}


def test_saving_at_the_same_time_loses_nothing(path):
    def work(name):
        labeller = DissatLabeller(labels=path, threads=1)
        for n in range(15):
            labeller.add(f"{name} {n}", [])
            labeller.save()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "abc"))
    assert len(stored(path)) == 2 + 3 * 15


def test_a_fresh_labeller_adds_its_own_labels_to_an_existing_file(path):
    labeller = DissatLabeller()
    labeller.add("too dear", ["price"])
    pickle.loads(pickle.dumps(labeller)).save(path)
    assert stored(path) == {"hello": (), "you fool": ("rude",), "too dear": ("price",)}


def test_a_file_that_is_no_label_set_is_not_replaced(path):
    (log := path.with_name("log.jsonl")).write_text('{"role": "user", "content": "hi"}\n')
    with pytest.raises(InputError, match="would replace"):
        DissatLabeller(labels=path).save(log)
    assert "content" in log.read_text()


@pytest.mark.parametrize(("counted", "message"), [(["mishaerd"], 'unknown type "mishaerd"'), ([], "names no type")])
def test_counted_types_that_would_count_nothing_are_refused(path, counted, message):
    path.write_text(json.dumps({"format_version": 1, "counted": counted}) + "\n" + path.read_text())
    with pytest.raises(InputError, match=rf"labels\.jsonl.*{message}"):
        DissatLabeller(labels=path)


@pytest.mark.parametrize("text", ["", '{"format_version": 1}\n'])
def test_an_empty_label_set_is_refused(path, text):
    path.write_text(text)
    with pytest.raises(InputError, match="holds no labels"):
        DissatLabeller(labels=path)


def test_a_graph_that_was_checksummed_when_cut_short_is_rebuilt(path):
    pytest.importorskip("hnswlib")
    DissatLabeller(labels=path, index="hnsw")
    graph, index = path.with_name("labels.jsonl.hnsw"), path.with_name("labels.jsonl.npz")
    whole = graph.read_bytes()
    graph.write_bytes(whole[:-40])
    with np.load(index) as saved:
        arrays = dict(saved)
    np.savez(index, **arrays | {"graph": checksum(graph)})
    assert DissatLabeller(labels=path, index="hnsw").label("you utter fool").types["rude"] == 1
    assert graph.stat().st_size == len(whole)


def test_a_graph_that_cannot_be_written_whole_is_not_kept(path, monkeypatch, caplog):
    hnswlib = pytest.importorskip("hnswlib")
    monkeypatch.setattr(hnswlib.Index, "save_index", lambda *_: None)
    DissatLabeller(labels=path, index="hnsw")
    assert "was not saved" in caplog.text and not path.with_name("labels.jsonl.hnsw").exists()


def test_saving_an_older_set_into_the_shipped_one_brings_ones_labels_along(path):
    DissatLabeller().save(new := path.with_name("new.jsonl"))
    DissatLabeller(labels=path).save(new)
    assert stored(new)["you fool"] == ("rude",) and ("asks_again",) in stored(new).values()
