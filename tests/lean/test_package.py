"""The Lean package itself. Building it, as the `lean` fixture does, checks its axioms."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from torchlean.floats import _basic
from torchlean.floats._rounding import BINARY32
from torchlean.floats._samples import operands
from torchlean.lean._executable import sources

ROOT = Path(__file__).parents[2]


def test_nothing_escapes_the_kernel():
    ways_out = r"sorry|admit|axiom|native_decide|bv_decide|implemented_by|extern|unsafe|partial"
    files = [path for path in sources().rglob("*.lean") if ".lake" not in path.parts]
    assert len(files) > 10
    for path in files:
        code = re.sub(r"/-.*?-/|--[^\n]*", "", path.read_text(), flags=re.S)
        assert not re.findall(rf"\b({ways_out}|csimp|set_option)\b", code), path


def test_the_manual_quotes_the_theorem():
    quoted = re.search(r"```lean\n(.*?)```", (ROOT / "docs/guarantees.md").read_text(), re.S)[1]
    text = "".join((sources() / name).read_text() for name in ("Spec.lean", "Proofs/Sound.lean"))
    for statement in quoted.split("\n\n"):
        assert statement.strip() in text


@pytest.mark.slow
@pytest.mark.usefixtures("lean")
def test_half_the_envelope_cannot_be_proved(tmp_path):
    package = shutil.copytree(sources(), tmp_path / "lean", ignore=shutil.ignore_patterns(".lake"))
    row = package / "Checker/Row.lean"
    row.write_text(row.read_text().replace("/ (2 ^ 24 - additions)", "/ (2 ^ 25 - additions)"))
    built = subprocess.run(
        ["lake", "build", "Proofs.Row"], cwd=package, capture_output=True, text=True
    )
    assert built.returncode
    assert set(re.findall(r"error: (\S+\.lean)", built.stdout)) == {"Proofs/Row.lean"}


def vectors():
    """The line for Lean, and Python's answer. Lean's rationals have only one zero."""
    random = np.random.default_rng(0)
    for name, arity in {"add": 2, "multiply": 2, "divide": 2, "fma": 3, "sqrt": 1}.items():
        values = np.array(operands(arity, 3000, random)).T
        values = values[np.isfinite(values).all(1)]
        values = values[{"divide": values[:, -1] != 0, "sqrt": values[:, 0] >= 0}.get(name, ...)]
        for bits in values[-6000:].view(np.uint32).tolist():
            answer, _ = getattr(_basic, name)(BINARY32, *bits, "nearest-even")
            yield " ".join(map(str, [name, *bits])), answer


@pytest.mark.usefixtures("lean")
def test_lean_rounds_as_python_does(tmp_path):
    parts = (
        sources() / "Spec.lean",
        sources() / "Contract.lean",
        Path(__file__).parent / "Vectors.lean",
    )
    program = tmp_path / "Program.lean"
    program.write_text("".join(path.read_text() for path in parts).replace("import Spec", ""))
    lines, expected = zip(*vectors(), strict=True)
    ran = subprocess.run(
        ["lean", "--run", program], input="\n".join(lines), capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    pairs = zip(lines, map(int, ran.stdout.split()), expected, strict=True)
    assert not [
        line for line, ours, theirs in pairs if ours != theirs and (ours, theirs) != (0, 2**31)
    ]
    assert len(lines) > 20_000
    assert {1, 0x7F7FFFFF, 0x7F800000, 0xFF800000} <= set(expected)
