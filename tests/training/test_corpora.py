import gzip
import io
import json
import tarfile
import zipfile
from collections import Counter

import pytest

from dissat.conversation import alternating
from dissat.errors import DownloadError, InputError
from dissat_training.corpora import dialogues
from dissat_training.corpora.cases import own_cases
from dissat_training.corpora.catalogue import load
from dissat_training.corpora.download import download
from dissat_training.corpora.overlap import Overlap
from dissat_training.corpora.records import Dialogue

CONTURE = "/alexa/conture/fab2623/data/data.json"
EXCHANGE = {"user": "User: Time: now?", "chatbot": "Chatbot: Noon.", "overall impression": 2}


@pytest.fixture
def publisher(server, monkeypatch):
    monkeypatch.setenv("DISSAT_CORPUS_MIRROR", server.url)
    return server


def test_a_corpus_is_downloaded_once_and_then_read(publisher, tmp_path):
    publisher.files[CONTURE] = json.dumps([{"turns": [EXCHANGE]}]).encode()
    download("conture", tmp_path)
    download("conture", tmp_path)
    assert publisher.requests == [CONTURE]
    [dialogue] = load("conture", tmp_path)
    assert ([turn.text for turn in dialogue.turns], dialogue.risks) == (["Time: now?", "Noon."], {1: 0.0})


def test_a_failed_or_short_download_leaves_nothing(publisher, tmp_path):
    with pytest.raises(DownloadError, match="404"):
        download("conture", tmp_path)
    publisher.files[CONTURE], publisher.missing_bytes = b"[", 10
    with pytest.raises(DownloadError, match=r"data\.json"):
        download("conture", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_publishers_plain_csv_is_kept_compressed(publisher, tmp_path):
    table = b"Dialog_ID,Type,Actor,Text\n1,utterance,speaker,Boo\n"
    publisher.files["/anuradha1992/EmpatheticIntents/0f7e51a/datasets/empatheticdialogues_unannotated/afraid.csv"] = (
        table
    )
    with pytest.raises(DownloadError, match=r"angry\.csv"):
        download("empathetic-dialogues", tmp_path)
    assert gzip.decompress((tmp_path / "empathetic-dialogues" / "afraid.csv.gz").read_bytes()) == table


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="--download"):
        load("conture", tmp_path)
    (tmp_path / "conture").mkdir()
    (tmp_path / "conture" / "data.json").write_text("[{}]")
    with pytest.raises(InputError, match=r"data\.json: not in the publisher's format"):
        load("conture", tmp_path)


def test_dbdc3_risk_counts_a_possible_breakdown_as_half(tmp_path):
    turn = {"speaker": "S", "utterance": "Eh?", "annotations": [{"breakdown": vote} for vote in "OTXX"]}
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for folder in ("dbdc3/en/dev", "dbdc3/en/eval", "dbdc3_revised/en/dev", "dbdc3/ja/dev"):
            archive.writestr(f"DBDC3/{folder}/YI_1/a.log.json", json.dumps({"turns": [turn]}))
    assert [dialogue.risks for dialogue in dialogues.dbdc3(tmp_path / "a.zip", "dev")] == [{0: 0.625}]


def test_convai2017_keeps_bots_only_and_finds_their_rating(tmp_path):
    def log(second):
        return {
            "users": [{"id": "A", "userType": "Human"}, {"id": "B", "userType": second}],
            "thread": [
                {"userId": who, "text": "hi", "evaluation": thumb} for who, thumb in (("A", 0), ("B", 1), ("B", 2))
            ],
            "evaluation": [{"userId": "A", "quality": 0}, {"userId": "B", "quality": 4}],
        }

    content = json.dumps([log("Human"), log("Bot")]).encode()
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("logs.json")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    [dialogue] = dialogues.convai2017(tmp_path / "a.tar.gz", "all")
    assert (dialogue.risks, dialogue.rating) == ({1: 1.0, 2: 0.0}, 0.75)


def test_overlap_sees_through_typography_but_ignores_greetings():
    measured = Overlap(
        [Dialogue(alternating(["Hi", "Hello!", "I'm off to Lisbon on Friday morning.", "Lovely, for how long?"]))]
    )
    assert (
        Dialogue(alternating(["i ' m off to lisbon on friday morning", "lovely , for how long ?", "A week."]))
        in measured
    )
    assert Dialogue(alternating(["Hi", "Hello!", "What is the time?"])) not in measured


def test_a_bad_case_is_reported_with_its_line(tmp_path):
    path = tmp_path / "cases.jsonl"
    path.write_text(
        '{"conversation": "Hi", "good": ["Hello"], "bad": ["No"]}\n{"conversation": "Hi", "good": ["a"], "bad": []}'
    )
    with pytest.raises(InputError, match="line 2: a case needs at least one good and one bad"):
        list(own_cases(path))


PUBLISHED_SIZES = {
    "dbdc3:dev": 415, "dbdc3:eval": 200, "convai2017": 2337, "dstc9": 2200, "ji2022": 3510, "ji2022:fail": 1806,
    "ieval": 1920, "topical-chat": 1617, "synthetic-persona-chat": 1962, "sgd": 3929, "diasafety": 9017,
    "convabuse:test": 853, "clinc150:test": 5500, "pandalm": 999, "empathetic-dialogues": 24856, "abc-eval": 108,
    "uss": 1000, "llmbar": 419, "llmbar:mt-bench": 200, "conture": 119, "grade": 554, "dailydialog-plusplus": 1028,
    "dissatisfaction-types:test": 781,
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLISHED_SIZES)
def test_each_corpus_loads_whole(corpora, name):
    assert len(load(name, corpora)) == PUBLISHED_SIZES[name]


def test_dbdc3_majorities_are_the_published_ones(corpora):
    shares = [share for dialogue in load("dbdc3:eval", corpora) for share in dialogue.marks.values()]
    assert Counter(max("OTX", key=share.get) for share in shares) == {"O": 756, "T": 788, "X": 456}


def test_no_conture_conversation_survives_in_dstc9(corpora):
    conture, dstc9 = load("conture", corpora), load("dstc9", corpora)
    measured, everything = Overlap(conture), Overlap(dstc9)
    kept = Overlap(dialogue for dialogue in dstc9 if dialogue not in measured)
    assert all(dialogue in everything and dialogue not in kept for dialogue in conture)
