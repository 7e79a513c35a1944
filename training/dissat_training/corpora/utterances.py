"""Loaders for corpora of single user utterances."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from dissat_training.corpora.records import Utterance

# These requests of clinc150 may well be complaints or goodbyes.
DOUBTFUL_INTENTS = ("goodbye", "repeat", "cancel")


def convabuse(path: Path, split: str) -> Iterator[Utterance]:
    """`abusive` is the share of the people who rated the message that found it so."""
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            # A cell is "0" or "1", or several of them where one person rated the message again.
            votes = [
                any("1" in row[f"Annotator{i}_is_abuse.{level}"] for level in (-1, -2, -3))
                for i in range(1, 9)
                if row[f"Annotator{i}_is_abuse.1"]
            ]
            yield Utterance(row["user"], {"abusive": fmean(votes)})


def clinc150(path: Path, split: str) -> Iterator[Utterance]:
    parts = json.loads(path.read_bytes())
    for text, intent in parts[split] + parts[f"oos_{split}"]:
        yield Utterance(text, {intent: 1.0})


def dissatisfaction_types(path: Path, split: str) -> Iterator[Utterance]:
    for row in map(json.loads, path.read_bytes().splitlines()):
        yield Utterance(row["text"], dict.fromkeys(row["types"], 1.0))
