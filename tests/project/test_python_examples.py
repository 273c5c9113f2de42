"""The manual's Python examples run, and print what it says."""

import ast
import re

import pytest
from helpers import ROOT


@pytest.mark.parametrize("page", ["README.md", "docs/serving.md"])
def test_the_python_examples_run(page, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    exec(code, {})
    assert "'music'" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.slow
def test_the_language_models_example_says_what_the_page_shows(hub, capsys):
    page = (ROOT / "docs/concept-lm.md").read_text()
    code, shown = re.findall(r"```(?:python|text)\n(.*?)```", page, re.DOTALL)[:2]
    exec(code, {})
    printed = capsys.readouterr().out
    assert re.sub(r"[\d.]+ times", "", printed) == re.sub(r"[\d.]+ times", "", shown)


def test_the_docs_python_example_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/graphs.md").read_text(), re.DOTALL)
    exec(code, {})
    one_hop, path = map(ast.literal_eval, capsys.readouterr().out.splitlines())
    assert "guitarist" in one_hop
    assert len(path) == 2
