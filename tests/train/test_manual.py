"""The examples in the manual, run in order."""

import re
from pathlib import Path

import pytest


def test_the_examples_run_and_learn(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(code, scope)
    assert scope["trainer"].evaluate(scope["x"], scope["y"])["accuracy"] > 0.9
    assert scope["bigram"].log.series["val_accuracy"][-1] == 1


@pytest.mark.parametrize("page", ["floats.md", "functions.md", "tools.md"])
def test_what_the_manual_says_is_printed(page, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / page).read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
