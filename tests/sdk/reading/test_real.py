"""What the real libraries wrote when `real/record.py` last ran."""

import importlib.util
import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "real"
spec = importlib.util.spec_from_file_location("record", FOLDER / "record.py")
record = importlib.util.module_from_spec(spec)
spec.loader.exec_module(record)


@pytest.mark.parametrize("library", [each.__name__ for each in record.LIBRARIES if each is not record.datasets])
def test_what_a_library_saves_is_read(library):
    lines = (FOLDER / f"{library.replace('_', '-')}.jsonl").read_text().splitlines()
    assert lines
    for saved in map(json.loads, lines):
        record.check(saved["kind"], saved["written"])


def test_openais_own_objects_are_read():
    pytest.importorskip("openai")
    for kind, objects, _ in record.openai():
        record.check(kind, objects)
