import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from dissat.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "sdk").with_suffix("").parts)
    for path in sorted((ROOT / "sdk").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def examples(pattern):
    return [found for page in PAGES for found in re.findall(pattern, page.read_text(encoding="utf-8"))]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted and not failed


@pytest.mark.parametrize("code", examples(r"(?s)```python\n(.*?)```"))
def test_python_examples_print_what_their_comments_say(code, capsys, tmp_path, monkeypatch):
    if "Report" in code:
        pytest.importorskip("statsmodels", reason="needs the report extra")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)


@pytest.mark.parametrize("arguments", examples(r'dissat (rank --turn "[^`\n]*)'))
def test_shell_examples_run(arguments):
    assert main(shlex.split(arguments)) == 0


def test_ci_runs_the_readmes_test_command():
    [command] = examples(r"pip install .*&& pytest.*")
    assert command in (ROOT / ".ci" / "run").read_text()


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
