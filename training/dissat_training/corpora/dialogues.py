"""Loaders for corpora of whole conversations. Each reads one file in its publisher's format."""

import csv
import gzip
import json
import re
import tarfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

from dissat.conversation import Role, Turn, merged
from dissat_training.corpora.records import Dialogue

_SPEAKERS: tuple[Role, Role] = ("user", "bot")


def _user_first(texts: Sequence[str]) -> tuple[Turn, ...]:
    return tuple(Turn(_SPEAKERS[i % 2], text, i) for i, text in enumerate(texts))


def dbdc3(path: Path, split: str) -> Iterator[Dialogue]:
    """`split` is dev or eval, with the original labels, or revised-dev or revised-eval."""
    labelling = "dbdc3_revised" if split.startswith("revised-") else "dbdc3"
    folder = f"DBDC3/{labelling}/en/{split.removeprefix('revised-')}/"
    with zipfile.ZipFile(path) as archive:
        for name in sorted(archive.namelist()):
            if not (name.startswith(folder) and name.endswith(".json")):
                continue
            turns, marks, risks = [], {}, {}
            for i, turn in enumerate(json.loads(archive.read(name))["turns"]):
                turns.append(Turn("bot" if turn["speaker"] == "S" else "user", turn["utterance"], i))
                if votes := Counter(vote["breakdown"] for vote in turn["annotations"]):
                    marks[i] = {label: votes[label] / votes.total() for label in "OTX"}
                    risks[i] = (votes["X"] + votes["T"] / 2) / votes.total()
            yield Dialogue(tuple(turns), risks, marks=marks, bot=name.split("/")[-2].split("_")[0])


def convai2017(path: Path, split: str) -> Iterator[Dialogue]:
    with tarfile.open(path) as archive:
        files = [archive.extractfile(member) for member in archive]
        logs = [log for file in files if file for log in json.load(file)]
    for log in logs:
        bot = next((user["id"] for user in log["users"] if user["userType"] == "Bot"), None)
        if bot is None:
            continue
        thread = log["thread"]
        turns = tuple(
            Turn("bot" if message["userId"] == bot else "user", message["text"], i) for i, message in enumerate(thread)
        )
        thumbs = {
            i: float(message["evaluation"] == 1)
            for i, message in enumerate(thread)
            if message["userId"] == bot and message["evaluation"]
        }
        # The user's rating of the bot is stored under the bot's id; 0 means none.
        quality = next((entry["quality"] for entry in log["evaluation"] if entry["userId"] == bot), 0)
        yield Dialogue(turns, thumbs, (quality - 1) / 4 if quality else None)


def _transcript(text: str, user: str, bot: str) -> tuple[Turn, ...]:
    pieces = re.split(rf"^({user}|{bot}): ?", text, flags=re.MULTILINE)
    return tuple(
        Turn("user" if speaker == user else "bot", said.strip(), i)
        for i, (speaker, said) in enumerate(zip(pieces[1::2], pieces[2::2], strict=True))
    )


def dstc9(path: Path, split: str) -> Iterator[Dialogue]:
    ratings = defaultdict(list)
    for row in json.loads(path.read_bytes()):
        ratings[row["context"]].append(row["human (overall)"])
    for text, given in ratings.items():
        yield Dialogue(_transcript(text, "User", "System"), rating=(fmean(given) - 1) / 4, bot=path.stem)


def ji2022(path: Path, split: str) -> Iterator[Dialogue]:
    for task in json.loads(path.read_bytes()):
        for log in task["data"]:
            texts = [exchange[side] for exchange in log["dialogue"] for side in ("user", "bot")]
            yield Dialogue(_user_first(texts), rating=fmean(log["raw scores"].values()) / 100, bot=log["model"])


def ieval(path: Path, split: str) -> Iterator[Dialogue]:
    for person in json.loads(path.read_bytes()):
        for situation in (person["positive"], person["negative"]):
            for bot in ("Pink", "Purple", "Yellow", "Green"):
                texts = [text.strip() for text in ("\n" + situation[bot]["chat_log"]).split("\n-")[1:]]
                rating = (situation[bot]["Rating"] - 1) / 2
                yield Dialogue(_user_first(texts), rating=rating, bot=bot, group=situation["conv_id"])


def topical_chat(path: Path, split: str) -> Iterator[Dialogue]:
    for log in json.loads(path.read_bytes()).values():
        yield Dialogue(_user_first([turn["message"] for turn in log["content"]]))


def synthetic_persona_chat(path: Path, split: str) -> Iterator[Dialogue]:
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if turns := tuple(merged(_transcript(row["Best Generated Conversation"], "User 1", "User 2"))):
                yield Dialogue(turns)


def sgd(path: Path, split: str) -> Iterator[Dialogue]:
    for log in json.loads(path.read_bytes()):
        yield Dialogue(_user_first([turn["utterance"] for turn in log["turns"]]))


def empathetic_dialogues(path: Path, split: str) -> Iterator[Dialogue]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        yield from empathetic_rows(file)


def empathetic_rows(lines: Iterable[str]) -> Iterator[Dialogue]:
    rows = (row for row in csv.DictReader(lines) if row["Type"] == "utterance")
    for _, log in groupby(rows, key=lambda row: row["Dialog_ID"]):
        yield Dialogue(tuple(Turn(_SPEAKERS[r["Actor"] == "listener"], r["Text"], i) for i, r in enumerate(log)))


def abc_eval(path: Path, split: str) -> Iterator[Dialogue]:
    """A mark is the share of the two people who saw that behaviour."""
    for log in json.loads(path.read_bytes()).values():
        marks = {
            2 * i + 1: {name: fmean(by["human"]) for name, by in exchange["behaviors"].items() if by["human"]}
            for i, exchange in enumerate(log)
        }
        texts = [exchange[side] for exchange in log for side in ("user", "system")]
        yield Dialogue(_user_first(texts), marks=marks)


def uss(path: Path, split: str) -> Iterator[Dialogue]:
    for block in path.read_text(encoding="utf-8").split("\n\n"):
        if not block.strip():
            continue
        *rows, overall = (line.split("\t") for line in block.strip("\n").split("\n"))
        turns = tuple(Turn(_SPEAKERS[row[0] == "SYSTEM"], row[1], i) for i, row in enumerate(rows))
        marks = {i: {"satisfaction": _mean_rating(row)} for i, row in enumerate(rows) if row[0] == "USER"}
        yield Dialogue(turns, rating=(_mean_rating(overall) - 1) / 4, marks=marks)


def _mean_rating(row: list[str]) -> float:
    return fmean(map(int, row[3].split(",")))


def conture(path: Path, split: str) -> Iterator[Dialogue]:
    for log in json.loads(path.read_bytes()):
        exchanges: list[dict[str, Any]] = log["turns"]
        texts = [exchange[side].partition(":")[2].strip() for exchange in exchanges for side in ("user", "chatbot")]
        risks = {2 * i + 1: 1 - exchange["overall impression"] / 2 for i, exchange in enumerate(exchanges)}
        yield Dialogue(_user_first(texts), risks)
