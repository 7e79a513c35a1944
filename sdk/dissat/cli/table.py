"""Text and tables for people. The tables are also valid Markdown."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from dissat.escaping import printable
from dissat.scoring.problems import USER_UNCLEAR

_WORTH_SHOWING = 0.2


def shown(text: str, limit: int | None = None) -> str:
    """On one line, and without the control characters that would drive the terminal."""
    text = " ".join(text.split())
    cut = text[:limit]
    return printable(cut) + ("" if cut == text else "…")


def likeliest(problems: Mapping[str, float] | None) -> str:
    """A reply's two likeliest errors, if they are at all likely."""
    errors = sorted(((p, name) for name, p in (problems or {}).items() if name != USER_UNCLEAR), reverse=True)
    return ", ".join(f"{name} {p:.2f}" for p, name in errors[:2] if p >= _WORTH_SHOWING)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    cells = [[shown(format(cell)).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [min(60, max(len(row[i]) for row in cells)) for i in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")


def print_tables(tables: Sequence[Any], as_json: bool = False) -> None:
    """Dataclasses with a `header` and `rows`."""
    if as_json:
        print(json.dumps({"tables": list(map(asdict, tables))}))
        return
    for table in tables:
        print_table(table.header, table.rows)
        print()
