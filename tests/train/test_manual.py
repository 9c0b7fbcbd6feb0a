"""The examples in docs/training.md, run in order."""

import re
from pathlib import Path


def test_the_examples_run_and_learn(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(code, scope)
    assert scope["trainer"].evaluate(scope["x"], scope["y"])["accuracy"] > 0.9
    assert scope["bigram"].log.series["val_accuracy"][-1] == 1
