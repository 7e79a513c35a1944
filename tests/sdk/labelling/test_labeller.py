import json
import os
import pickle
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import fmean

import pytest

from dissat import DissatError, DissatLabeller
from dissat.engine.bundle import SHIPPED, read_manifest
from dissat.labelling import patterns
from dissat.labelling.embedder import Embedder
from dissat.labelling.label_set import read_label_set
from dissat.labelling.labeller import label_readable
from dissat.readability import readable

COMPLAINTS = {
    "clarification": "sorry, I have no idea what that was supposed to mean",
    "misheard": "no, I said Tuesday, you keep hearing Thursday",
    "repetition": "that is the third time you have asked me about my dog",
    "criticism": "honestly you are the worst assistant I have ever used",
    "privacy": "I'd rather not tell you where my kids go to school",
    "offensive": "you useless piece of shit",
    "negative_navigation": "enough about football, can we move on",
    "unhelpful": "I followed your steps and I still get the same error",
    "wants_human": "is there an actual person I could speak with about this",
}
HARMLESS = ["stop the timer", "I hate Mondays", "what does ubiquitous mean", "trains to Scunthorpe", "thanks 👍"]


@pytest.fixture(scope="module")
def labeller():
    return DissatLabeller()


def write(path, *rows):
    path.write_text("".join(json.dumps({"text": text, "types": types}) + "\n" for text, types in rows))
    return path


@pytest.mark.parametrize("name", COMPLAINTS)
def test_each_type_is_heard(labeller, name):
    label = labeller.label(COMPLAINTS[name])
    assert min(label.types[name], label.types["any"], label.p_dissatisfied) >= 0.5


@pytest.mark.parametrize("text", HARMLESS)
def test_near_misses_raise_no_alarm(labeller, text):
    assert labeller.label(text).p_dissatisfied < 0.5


def test_a_friendly_goodbye_counts_only_when_asked(labeller):
    friendly = labeller.label("thanks so much, that was lovely. bye!")
    assert friendly.types["stop"] == friendly.types["any"] == 1 and friendly.p_dissatisfied < 0.3
    assert labeller.label("just leave me alone").p_dissatisfied >= 0.5
    only_stop = DissatLabeller(counted=["stop"])
    assert only_stop.label("thanks so much, that was lovely. bye!").p_dissatisfied == 1
    assert only_stop.label(COMPLAINTS["unhelpful"]).p_dissatisfied < 0.3


def test_a_vote_is_the_mean_label_of_each_types_k_nearest(labeller):
    k, label = read_manifest(SHIPPED / "embedder")["k"], labeller.label("hmm that is a strange thing for you to say")
    assert label.source == "knn" and any(0 < p < 1 for p in label.types.values())
    for name in k.keys() - {"any"}:
        assert label.types[name] == pytest.approx(fmean(name in n.types for n in label.neighbours[: k[name]]))
    assert label.types["any"] == pytest.approx(fmean(bool(n.types) for n in label.neighbours[: k["any"]]))


def test_a_stored_label_beats_a_pattern_which_beats_the_neighbours(tmp_path):
    labeller, text = DissatLabeller(labels=write(tmp_path / "l", ("hello", []))), "What do you mean by rare?"
    label = labeller.label(text)
    assert (label.source, label.matched, label.types["clarification"]) == ("regex", ("clarification",), 1)
    labeller.add(text.upper(), [])
    assert (labeller.label(text).source, labeller.label(text).p_dissatisfied) == ("stored", 0)
    assert labeller.remove(text) and not labeller.remove(text)
    assert (labeller.label(text).source, labeller.label(text).types) == (label.source, label.types)


def test_a_batch_gives_what_single_calls_give(labeller):
    texts = [*COMPLAINTS.values(), *HARMLESS, "", HARMLESS[0], "ha " * 100_000, "\ud83d [SEP]"]
    batch = labeller.label_many(iter(texts))
    assert [label.types for label in batch] == [labeller.label(text).types for text in texts]


@pytest.mark.parametrize("text", ["", " \n", "\u200b"])
def test_silence_is_no_complaint(labeller, text):
    label = labeller.label(text)
    assert (label.p_dissatisfied, set(label.types.values()), label.neighbours) == (0, {0}, ())


def test_neighbours_text_is_left_out_unless_asked_for(labeller):
    label = labeller.label(COMPLAINTS["privacy"])
    assert label.neighbours[0].text not in json.dumps(label.to_dict(), ensure_ascii=False)
    assert label.to_dict(include_text=True)["neighbours"][0]["text"] == label.neighbours[0].text


def test_an_own_type_reaches_other_wordings():
    labeller = DissatLabeller()
    for text in ("the subscription costs far too much", "your prices are way too high", "this plan is too expensive"):
        labeller.add(text, ["price"])
    assert labeller.label("the premium plan is far too expensive").types["price"] >= 0.5
    assert labeller.label("what is the weather in Leeds").types["price"] == 0


@pytest.mark.parametrize("index", ["exact", "hnsw"])
def test_saving_and_pickling_keep_everything(tmp_path, index, monkeypatch):
    if index == "hnsw":
        pytest.importorskip("hnswlib")
    path = tmp_path / "labels.jsonl"
    path.write_text('{"text": "go away", "types": ["stop"], "ticket": 7}\n{"text": "hello", "types": []}\n')
    labeller = DissatLabeller(labels=path, index=index, counted=["stop"])
    labeller.add("trop cher \ud83d\u2028", ["price"])
    labeller.remove("hello")
    texts = ["hello", "go away now", "trop cher \ud83d"]
    expected = labeller.label_many(texts)
    assert pickle.loads(pickle.dumps(labeller)).label_many(texts) == expected
    labeller.save()
    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "__call__", lambda *_: pytest.fail("the saved index was not used"))
        loaded = DissatLabeller(labels=path, index=index)
    assert loaded.label_many(texts) == expected
    assert read_label_set(path).entries["go away"].notes == {"ticket": 7}


@pytest.mark.parametrize("index", ["exact", "hnsw"])
def test_a_stale_or_damaged_index_is_rebuilt(tmp_path, index):
    if index == "hnsw":
        pytest.importorskip("hnswlib")
    path = tmp_path / "labels.jsonl"
    DissatLabeller(labels=write(path, ("hello", []), ("good morning", [])), index=index).save()
    write(path, ("hello", []), ("you fool", ["offensive"]))
    assert DissatLabeller(labels=path, index=index).label("you utter fool").neighbours[0].text == "you fool"
    for cache in sorted(tmp_path.glob("labels.jsonl.*")):
        cache.write_bytes(cache.read_bytes()[:100])
        assert DissatLabeller(labels=path, index=index).label("you utter fool").types["offensive"] == 1


def test_a_crash_in_mid_save_leaves_the_old_set(tmp_path):
    before = write(tmp_path / "labels.jsonl", ("hello", [])).read_bytes()
    crash = "import os, dissat; l = dissat.DissatLabeller(); os.fsync = lambda _: os._exit(9); l.save('labels.jsonl')"
    assert subprocess.run([sys.executable, "-c", crash], cwd=tmp_path, env=os.environ).returncode == 9
    assert (tmp_path / "labels.jsonl").read_bytes() == before


def test_of_duplicate_lines_the_later_holds(tmp_path, caplog):
    labeller = DissatLabeller(labels=write(tmp_path / "l", ("Meh.", ["criticism"]), ("meh", [])))
    assert labeller.label("meh").p_dissatisfied == 0 and "line 2" in caplog.text


def test_threads_may_label_while_others_add(tmp_path):
    labeller = DissatLabeller(labels=write(tmp_path / "l", ("hello", [])))

    def work(n):
        labeller.add(f"case {n}", [f"kind{n % 5}"])
        return labeller.label(f"case {n}").types[f"kind{n % 5}"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(150))) == {1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda labeller: labeller.label(None), "a string, not NoneType"),
        (lambda labeller: labeller.label_many("hello"), "use label"),
        (lambda labeller: labeller.label_many(["a", 1]), r"texts\[1\]"),
        (lambda labeller: labeller.add("hi", "stop"), "a list of names"),
        (lambda labeller: labeller.add("hi", ["any"]), "follows from"),
        (lambda labeller: labeller.add(" ", []), "needs some text"),
        (lambda labeller: labeller.save(), "name a file"),
        (lambda _: DissatLabeller(counted=["rudeness"]), "unknown type"),
        (lambda _: DissatLabeller(index="faiss"), "index is"),
        (lambda _: DissatLabeller(labels="absent.jsonl"), "no such file"),
    ],
)
def test_bad_arguments_are_named(labeller, call, message):
    with pytest.raises(DissatError, match=message):
        call(labeller)


@pytest.mark.parametrize("line", ['{"text": "a"}', '{"format_version": 3}', '{"text": "a", "types": "stop"}', "{"])
def test_a_bad_line_of_a_label_set_is_named(tmp_path, line):
    (tmp_path / "l").write_text('{"text": "hi", "types": []}\n' + line)
    with pytest.raises(DissatError, match="line 2"):
        DissatLabeller(labels=tmp_path / "l")


def test_the_shipped_set_is_large_balanced_and_marked():
    entries = read_label_set(SHIPPED / "embedder" / "labels.jsonl").entries.values()
    assert len(entries) >= 3240 and 0.4 < fmean(not entry.types for entry in entries) < 0.6
    assert {entry.notes["origin"] for entry in entries} == {"model-labelled"}


def test_labels_without_their_neighbours_are_otherwise_the_same(models):
    texts, contexts = ["that is wrong again", "a table for two", ""], [["Hi", "Hello"], None, []]
    whole = models["labeller"].label_many(texts, contexts)
    assert whole[0].neighbours
    assert models["labeller"].label_many(texts, contexts, neighbours=False) == [
        replace(x, neighbours=()) for x in whole
    ]


def test_the_patterns_are_precise_on_the_shipped_set():
    entries = read_label_set(SHIPPED / "embedder" / "labels.jsonl").entries
    hits = [name in entry.types for key, entry in entries.items() for name in patterns.matching_types(key)]
    assert len(hits) > 100 and fmean(hits) > 0.95


def test_no_pattern_repeats_without_a_bound():
    for phrases in patterns._PATTERNS.values():
        assert not [pattern for _, pattern in phrases.patterns if re.search(r"[*+]|,\}", pattern)]


def test_a_built_in_type_may_be_written_in_any_case():
    labeller = DissatLabeller()
    labeller.add("over and out", ["Stop"])
    assert labeller.label("over and out").types["stop"] == 1 and "Stop" not in labeller.types


def test_neighbours_take_little_memory_until_they_are_read_and_are_then_a_plain_tuple(models):
    texts = [f"a table for {n}" for n in range(50)]
    models["labeller"].label_many(texts)
    tracemalloc.start()
    try:
        labels = models["labeller"].label_many(texts)
        before = tracemalloc.get_traced_memory()[0]
        assert all(type(label.neighbours) is tuple and label.neighbours is label.neighbours for label in labels)
        assert tracemalloc.get_traced_memory()[0] > 2 * before
    finally:
        tracemalloc.stop()
    for copied in (lambda label: pickle.loads(pickle.dumps(label)), replace):
        assert copied(models["labeller"].label(texts[0])) == models["labeller"].label(texts[0])


def test_text_that_cannot_be_read_is_not_embedded_for_a_caller_who_has_no_use_for_its_label(monkeypatch):
    labeller = DissatLabeller(device="cpu")
    labeller.add("das ist mir viel zu teuer", ["price"])
    texts = ["Tu ne comprends rien du tout", "Das ist mir viel zu teuer", "wrong again", ""]
    texts.append("Je ne comprends pas ce que vous dites. You suck!")
    contexts = [["Hi", "Hello"]] * len(texts)
    whole, embedded, call = labeller.label_many(texts, contexts, neighbours=False), [], Embedder.__call__
    monkeypatch.setattr(Embedder, "__call__", lambda self, given: embedded.extend(given) or call(self, given))
    found = label_readable(labeller, texts, contexts)
    assert [label.readable for label in found] == [label.readable for label in whole] == [False, True, True, True, True]
    assert found[1:] == whole[1:] and not readable(texts[-1])
    assert texts[0] not in embedded and texts[-1] in embedded
    assert not label_readable(labeller, texts[:1], contexts[:1])[0].readable
