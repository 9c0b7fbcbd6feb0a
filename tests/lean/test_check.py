"""`check --lean`. The forged certificates of tests/checker go to Lean too."""

import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from arithmetic import greatest_least_output
from models import graph, mlp, mlp_model, model, node, prop, random_layers, vnnlib

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ir._property import property_digest
from torchlean.lean._scalars import ScalarKind, Scalars
from torchlean.relaxation._lowering import lower

ROOT = Path(__file__).parents[2]
RANDOM = np.random.default_rng(0)
IMAGE = (1, 2, 4, 4)
CONSTANTS = {
    "k": RANDOM.normal(0, 0.4, (2, 2, 3, 3)),
    "g": RANDOM.normal(0, 0.4, (2, 1, 2, 2)),
    "b": RANDOM.normal(0, 0.2, 2),
    "c": [[[0.3]], [[-0.7]]],
    "w": RANDOM.normal(0, 0.4, (4, 3)),
    "low": -0.05,
    "high": 0.1,
}
CONV = node("Conv", "x k b", "a", pads=[1] * 4)
RELU = node("Relu", "a", "r")
NETWORKS = {
    "residual": [CONV, RELU, node("Conv", "r k", "s", pads=[1] * 4), node("Add", "s x")],
    "grouped": [CONV, RELU, node("Conv", "r g", group=2, dilations=[2, 2])],
    "transposed": [CONV, RELU, node("ConvTranspose", "r g", strides=[2, 1])],
    "max pool": [CONV, node("MaxPool", "a", kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])],
    "average pool": [CONV, RELU, node("AveragePool", "r", kernel_shape=[3, 3])],
    "mean minus": [CONV, RELU, node("GlobalAveragePool", "r", "m"), node("Sub", "c m")],
    "normalised": [node("Sub", "x c", "s"), node("Div", "s c", "a"), RELU, node("Mul", "r c")],
    "batched": [node("MatMul", "x w", "a"), RELU, node("Transpose", "r", perm=[0, 3, 1, 2])],
    "clip": [CONV, node("Clip", "a low high", "s"), node("Abs", "s", "m"), node("Min", "m x")],
}


def outputs_of(serialised, points):
    session = onnxruntime.InferenceSession(serialised)
    return np.array(
        [session.run(None, {"x": np.float32(x).reshape(IMAGE)})[0].ravel() for x in points]
    )


def run_exactly(network, point):
    values = []
    for kind, operands, terms in network.nodes:
        if kind in (ScalarKind.SUM, ScalarKind.EXACT):
            values.append(sum(Fraction(weight) * values[source] for weight, _, source in terms))
        elif kind in (ScalarKind.RELU, ScalarKind.MAX):
            values.append(max([values[i] for i in operands] + [0] * (kind == ScalarKind.RELU)))
        else:
            values.append(Fraction(point[operands[0]]) if kind == ScalarKind.INPUT else 1)
    output = network.program.output
    return values[network.first[output] :][: network.program.steps[output].size]


@pytest.mark.parametrize("name", NETWORKS)
def test_the_exported_network_computes_what_onnxruntime_does(name):
    serialised = model(NETWORKS[name], IMAGE, CONSTANTS)
    network = Scalars(lower(parse_onnx(serialised), "float32"))
    points = np.float32(np.random.default_rng(1).normal(size=(3, 32)))
    ours = np.array([run_exactly(network, point.tolist()) for point in points], float)
    np.testing.assert_allclose(ours, outputs_of(serialised, points), atol=1e-5)
    assert any(item.kind == ScalarKind.MAX for item in network.nodes) == (name == "max pool")


def test_what_rounds_is_exported_as_rounding():
    nodes = [node("Neg", "x", "a"), node("Div", "a three", "b"), node("Add", "b x")]
    network = Scalars(lower(graph(nodes, (1,), {"three": [3.0]}), "float32"))
    assert [item.kind for item in network.nodes[2:]] == [
        ScalarKind.EXACT,
        ScalarKind.SUM,
        ScalarKind.SUM,
    ]
    ((weight, drift, _),) = network.nodes[3].terms
    assert (weight, weight + drift) == (Fraction(1, 3), float(np.float32(1 / 3)))


def moved(certificate, claim):
    return replace(certificate, _property_digest=property_digest(claim))


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("semantics", ["float32", "real"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_proof_is_accepted_and_proves_nothing_false(name, semantics):
    serialised = model(NETWORKS[name], IMAGE, CONSTANTS)
    network, centre = parse_onnx(serialised), np.random.default_rng(2).normal(0, 0.3, 32)
    corners = centre + np.random.default_rng(3).choice([-0.099, 0.099], (200, 32))
    seen = outputs_of(serialised, corners).sum(1)
    total = f"(+ {' '.join(f'Y_{i}' for i in range(network.output_size))})"
    true, false = (
        prop(centre - 0.1, centre + 0.1, network.output_size, f"(>= {total} {limit:.6f})")
        for limit in (seen.max() + 1.2 * np.ptp(seen), seen.max() - 1e-4)
    )
    certificate = tl.verify(network, true, semantics=semantics, workers=1).certificate
    assert "TorchLean.check_sound" in tl.check(network, true, certificate, lean=True).reason
    assert not tl.check(network, false, moved(certificate, false), lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("widths", [(3, 10, 10, 1), (110, 8, 8, 1)], ids=["inputs", "neurons"])
@pytest.mark.parametrize(("semantics", "margin"), [("float32", 1e-3), ("real", 1e-5)])
def test_splits_close_to_the_true_optimum(widths, semantics, margin):
    layers = random_layers(5, widths)
    box = np.full(widths[0], -1.0), np.full(widths[0], 1.0)
    top, network = greatest_least_output(layers, *box, [0]), mlp(layers)
    true, false = (prop(*box, 1, f"(>= Y_0 {top + shift:.9f})") for shift in (margin, -margin))
    certificate = tl.verify(network, true, semantics=semantics, workers=1).certificate
    assert certificate.leaves > 1
    assert tl.check(network, true, certificate, lean=True)
    assert not tl.check(network, false, moved(certificate, false), lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize(
    ("scale", "assertions"),
    [
        (1, ["(or (<= Y_0 -9) (and (>= Y_0 0.5) (<= X_0 0.2)))", "(or (<= X_0 -0.5) (>= X_0 0))"]),
        (1, ["(< Y_0 0)"]),
        (1e-25, ["(>= Y_0 1.01e-25)"]),
        (1e25, ["(>= Y_0 1.01e25)"]),
    ],
    ids=["disjunctions", "strict", "tiny", "huge"],
)
def test_kinds_of_property(scale, assertions):
    network = graph([node("Mul", "x s", "a"), node("Relu", "a")], (1,), {"s": [float(scale)]})
    claim = prop([-1], [1], 1, *assertions)
    assert tl.check(network, claim, tl.verify(network, claim, workers=1).certificate, lean=True)


@pytest.mark.usefixtures("lean")
def test_the_propertys_constants_may_be_rounded():
    # The input is the float32 nearest to 0.1, and a little above it.
    network = graph([node("Relu", "x")], (1,))
    claim = prop([np.float32(0.1)], [1], 1, "(<= Y_0 0.1)")
    certificate = tl.verify(network, claim, semantics="real").certificate
    assert tl.check(network, claim, certificate, lean=True)
    assert not tl.check(network, claim, replace(certificate, semantics="float32"), lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("Tanh", "x")], "tanh"),
        ([node("LeakyRelu", "x")], "leaky_relu"),
        ([node("Mul", "x x")], "two computed tensors"),
        ([node("Gemm", "x w", alpha=3.0)], "alpha"),
    ],
)
def test_what_the_theorem_does_not_cover_is_refused(nodes, cause):
    network, claim = graph(nodes, (1, 1), {"w": [[1.0]]}), prop([0], [1], 1, "(>= Y_0 9)")
    certificate = tl.verify(network, claim, workers=1).certificate
    with pytest.raises(tl.InputError, match=f"does not cover.*{cause}"):
        tl.check(network, claim, certificate, lean=True)


@pytest.fixture
def command(tmp_path):
    """Runs `check --lean` on a true claim's files, in an environment with these changes."""
    files = [tmp_path / name for name in ("m.onnx", "p.vnnlib", "c.cert")]
    files[0].write_bytes(mlp_model(random_layers(0, (2, 4, 1))))
    files[1].write_text(vnnlib([0, 0], [1, 1], 1, "(>= Y_0 9)"))
    tl.verify(*files[:2], workers=1).certificate.save(files[2])

    def run(**changes):
        words = [sys.executable, "-m", "torchlean", "check", *files, "--lean"]
        return subprocess.run(words, env=os.environ | changes, capture_output=True, text=True)

    return run


def test_without_lake_there_is_no_answer(command):
    ran = command(PATH="")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "needs `lake`" in ran.stderr


def test_a_failed_build_leaves_nothing_in_the_cache(command, tmp_path):
    (tmp_path / "lake").write_text("#!/bin/sh\necho 'error: no such tactic'\nexit 1\n")
    (tmp_path / "lake").chmod(0o755)
    ran = command(PATH=str(tmp_path), TORCHLEAN_CACHE_DIR=str(tmp_path / "cache"))
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "did not build" in ran.stderr
    assert "no such tactic" in ran.stderr
    assert not list((tmp_path / "cache/lean-1").iterdir())


@pytest.mark.usefixtures("lean")
def test_a_wheel_holds_the_same_package(command, tmp_path, lean_cache):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    ran = command(PYTHONPATH=str(tmp_path / "site"))
    assert (ran.returncode, ran.stdout.split()[0]) == (0, "accepted"), ran.stderr
    assert "TorchLean.check_sound" in ran.stdout
    # The cache is keyed by the sources, so other sources would have made a second entry.
    assert len(list((lean_cache / "lean-1").iterdir())) == 1
