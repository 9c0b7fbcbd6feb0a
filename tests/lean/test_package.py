"""The Lean package itself. Building it, as the `lean` fixture does, checks its axioms."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from torchlean.floats import _basic
from torchlean.floats._rounding import BINARY32
from torchlean.floats._samples import operands
from torchlean.lean._executable import sources

gmpy2 = pytest.importorskip("gmpy2")

ROOT = Path(__file__).parents[2]


def test_nothing_escapes_the_kernel():
    ways_out = r"sorry|admit|axiom|native_decide|bv_decide|implemented_by|extern|unsafe|partial"
    files = [path for path in sources().rglob("*.lean") if ".lake" not in path.parts]
    assert len(files) > 10
    for path in files:
        code = re.sub(r"/-.*?-/|--[^\n]*", "", path.read_text(), flags=re.S)
        assert not re.findall(rf"\b({ways_out}|csimp|set_option)\b", code), path


def test_the_manual_quotes_the_theorem():
    quoted = re.search(r"```lean\n(.*?)```", (ROOT / "docs/lean.md").read_text(), re.S)[1]
    text = "".join((sources() / name).read_text() for name in ("Spec.lean", "Proofs/Sound.lean"))
    for statement in quoted.split("\n\n"):
        assert statement.strip() in text


SHRUNK = {
    "a sum": ("Sum", "(t.live - 2) *↑", "(t.live / 2 - 2) *↑", "Sum"),
    "a mean": ("Sum", "countUp rescalings", "countUp (rescalings - 1)", "Sum"),
    "a drift": ("Sum", "p.drift.abs *↑", "half * p.drift.abs *↑", "Sum"),
    "a product or a function": ("Link", "f.relative.abs *↑", "half * f.relative.abs *↑", "Link"),
    "an op of several steps": ("Link", "error).high", "error).high * half", "Link"),
    "an enclosure": ("Curve", "size⟩ + band.absolute", "size⟩", "Curve"),
    "a plane": ("Plane", "slack +↑ -offset", "half * slack +↑ -offset", "Plane"),
    "a step": ("Stairs", "nearest => ⟨-half, half⟩", "nearest => ⟨zero, half⟩", "Stairs"),
    "a ball": ("Ball", "(price *↑ radius)", "(price *↑ radius * half)", "Ball"),
    "its own rounding": ("Combination", "(s.mass *↑ epsilon)", "zero", "Combination"),
}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    target = tmp_path_factory.mktemp("package") / "lean"
    return shutil.copytree(sources(), target)


@pytest.mark.slow
@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("name", SHRUNK)
def test_a_smaller_envelope_cannot_be_proved(name, package):
    module, old, new, proof = SHRUNK[name]
    path = package / f"Checker/{module}.lean"
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))
    built = subprocess.run(
        ["lake", "build", f"Proofs.{proof}"], cwd=package, capture_output=True, text=True
    )
    path.write_text(text)
    assert built.returncode
    assert set(re.findall(r"error: (\S+\.lean)", built.stdout)) == {f"Proofs/{proof}.lean"}


def answers(source, script, lines, folder):
    """What a script, appended to one of the package's files, prints for these lines."""
    program = folder / "Program.lean"
    parts = sources() / source, Path(__file__).parent / script
    program.write_text("".join(path.read_text() for path in parts))
    ran = subprocess.run(
        ["lean", "--run", program], input="\n".join(lines), capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout.splitlines()


CURVES = {
    "exp": gmpy2.exp,
    "log": gmpy2.log,
    "sigmoid": lambda x: 1 / (1 + gmpy2.exp(-x)),
    "tanh": gmpy2.tanh,
    "sin": gmpy2.sin,
    "cos": gmpy2.cos,
    "elu": lambda x: x if x > 0 else gmpy2.expm1(x),
    **{f"{n}": lambda x, n=n: x ** (gmpy2.mpfr(n) / 8) for n in (-511, -16, -4, 1, 4, 24, 511)},
}


@pytest.mark.usefixtures("lean")
def test_the_real_functions_lie_within_their_enclosures(tmp_path):
    random = np.random.default_rng(0)
    edges = np.array([20, 40, 128, 1, 2, 4, np.pi / 2, np.pi, 127.5 * np.pi, 2.0**160, 2.0**-159])
    sizes = np.concatenate([edges, np.nextafter(edges, 0), 2 ** random.uniform(-9, 9, 12)])
    asked = [(name, x) for name in CURVES for x in (0, *sizes.tolist(), *(-sizes).tolist())]
    lines = ["{} {} {}".format(name, *x.as_integer_ratio()) for name, x in asked]
    defined = Counter()
    with gmpy2.context(precision=800):
        for (name, x), line in zip(
            asked, answers("Spec.lean", "Curves.lean", lines, tmp_path), strict=True
        ):
            if line != "undefined":
                centre, radius = (gmpy2.mpq(int(word), 2**1000) for word in line.split())
                error = abs(CURVES[name](gmpy2.mpfr(x)) - centre)
                assert error <= radius + (1 + abs(centre)) * 2.0**-300, (name, x)
                defined[name] += 1
    assert min(defined[name] for name in CURVES) > 5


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
    lines, expected = zip(*vectors(), strict=True)
    found = map(int, answers("Contract.lean", "Vectors.lean", lines, tmp_path))
    pairs = zip(lines, found, expected, strict=True)
    assert not [
        line for line, ours, theirs in pairs if ours != theirs and (ours, theirs) != (0, 2**31)
    ]
    assert len(lines) > 20_000
    assert {1, 0x7F7FFFFF, 0x7F800000, 0xFF800000} <= set(expected)
