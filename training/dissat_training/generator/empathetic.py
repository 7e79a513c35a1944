"""EmpatheticDialogues in files that the user names: the publisher's CSV, or the copy with one file per emotion."""

import csv
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from dissat.conversation import Conversation, Turn, merged
from dissat.errors import InputError, located
from dissat.reading.text_files import STANDARD_INPUT, check_text, opened, read_lines
from dissat_training.corpora.dialogues import empathetic_rows

_PUBLISHERS = {"conv_id", "utterance_idx", "utterance"}
_PER_EMOTION = {"Dialog_ID", "Type", "Actor", "Text"}


def _columns(path: Path, encoding: str | None) -> set[str]:
    with opened(path, encoding) as file:
        return {name.strip('"') for name in file.readline(1000).strip().split(",")}


def is_empathetic(path: Path, encoding: str | None) -> bool:
    columns = set() if path == STANDARD_INPUT else _columns(path, encoding)
    return columns >= _PUBLISHERS or columns >= _PER_EMOTION


def read_empathetic(path: Path, encoding: str | None) -> list[Conversation]:
    """The speaker is the user, and the listener the bot."""
    if _columns(path, encoding) >= _PER_EMOTION:
        with opened(path, encoding) as file:
            return [Conversation(tuple(merged(dialogue.turns))) for dialogue in empathetic_rows(file)]
    rows = sorted(_publishers_rows(path, encoding))
    return [
        Conversation(tuple(merged(Turn("user" if index % 2 else "bot", text) for _, index, text in said)))
        for _, said in groupby(rows, key=lambda row: row[0])
    ]


def _cells(line: str, count: int) -> list[str]:
    """The publisher quotes nothing, and has stray quotation marks. A copy saved again may be properly quoted."""
    quoted = next(csv.reader([line])) if line.count('"') % 2 == 0 else []
    return quoted if len(quoted) == count else line.rstrip("\r\n").split(",")


def _publishers_rows(path: Path, encoding: str | None) -> Iterator[tuple[str, int, str]]:
    lines = read_lines(path, encoding)
    names = next(lines)[2].strip().replace('"', "").split(",")
    for _, place, line in lines:
        if line.strip(", \r\n"):
            with located(place):
                check_text(line)
                row = dict(zip(names, _cells(line, len(names)), strict=False))
                if not row.keys() >= _PUBLISHERS or not row["utterance_idx"].isdecimal():
                    raise InputError("expected a conv_id, a whole number as utterance_idx, and an utterance")
            yield row["conv_id"], int(row["utterance_idx"]), row["utterance"].replace("_comma_", ",")
