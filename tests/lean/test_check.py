"""`check --lean`. The forged certificates of tests/checker go to Lean too."""

import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from arithmetic import greatest_least_output
from models import graph, mlp, mlp_model, model, node, prop, random_layers, vnnlib

import torchlean as tl
from torchlean.api._arguments import problem
from torchlean.formats._onnx import parse_onnx
from torchlean.ir._property import property_digest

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
    "v": [0.6, 1.7],
    "row": [0.5, -1, 2, 1.5],
    "half": 0.5,
    "two": 2.0,
    "three": 3.0,
    "minus": -1.5,
    "flat": np.array([8, 4]),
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
    "batch norm": [CONV, node("BatchNormalization", "a b b b v", "n"), node("Relu", "n")],
    "leaky": [CONV, node("LeakyRelu", "a", "l", alpha=0.1), node("LeakyRelu", "l", alpha=-0.5)],
    "prelu": [CONV, node("PRelu", "a c")],
    "scaled gemm": [node("Reshape", "x flat", "f"), node("Gemm", "f w half", alpha=3.0, beta=0.3)],
    "mean": [CONV, RELU, node("ReduceMean", "r", axes=[1, 3])],
    "product": [CONV, node("Mul", "a x", "p"), node("Mul", "p p")],
    "quotient": [CONV, node("Add", "x three", "s"), node("Div", "a s")],
    "roots": [node("Add", "x three", "s"), node("Sqrt", "s", "q"), node("Pow", "q minus")],
    "cube": [CONV, node("Pow", "a three")],
    "exp and log": [CONV, node("Exp", "a", "e"), node("Add", "e two", "s"), node("Log", "s")],
    "saturating": [CONV, node("Sigmoid", "a", "s"), node("Tanh", "a", "t"), node("Sub", "s t")],
    "waves": [node("Mul", "x three", "a"), node("Sin", "a", "s"), node("Cos", "s")],
    "elu": [CONV, node("Elu", "a", alpha=0.7)],
    "attention": [
        node("Transpose", "x", "t", perm=[0, 1, 3, 2]),
        node("MatMul", "x t", "s"),
        node("Softmax", "s", "p"),
        node("MatMul", "p x"),
    ],
    "log softmax": [CONV, node("LogSoftmax", "a")],
    "layer norm": [node("Add", "x row", "s"), node("LayerNormalization", "s row row")],
    "where": [CONV, node("Less", "a x", "l"), node("Where", "l a high")],
    "steps": [node("Mul", "x three", "a"), node("Floor", "a", "f"), node("Round", "a", "n")],
}
NETWORKS["steps"] += [node("Add", "f n")]


def outputs_of(serialised, points):
    session = onnxruntime.InferenceSession(serialised)
    return np.array(
        [session.run(None, {"x": np.float32(x).reshape(IMAGE)})[0].ravel() for x in points]
    )


def moved(certificate, claim):
    return replace(certificate, _property_digest=property_digest(claim))


def weighted_sum(network, seed):
    weights = np.random.default_rng(seed).integers(1, 5, network.output_size)
    return weights, f"(+ 0 {' '.join(f'(* {w} Y_{i})' for i, w in enumerate(weights))})"


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("name", NETWORKS)
def test_at_a_point_lean_holds_onnxruntimes_result_and_little_else(name):
    serialised = model(NETWORKS[name], IMAGE, CONSTANTS, opset=17)
    network, point = parse_onnx(serialised), np.random.default_rng(1).integers(-60, 60, 32) / 64
    weights, total = weighted_sum(network, 0)
    seen = sum(map(Decimal, (np.float64(outputs_of(serialised, [point])[0]) * weights).tolist()))
    for relation, sign in ((">=", 1), ("<=", -1)):
        true, false = (
            prop(point, point, network.output_size, f"({relation} {total} {seen + sign * shift:f})")
            for shift in (Decimal("0.02"), Decimal("-1e-20"))
        )
        certificate = tl.verify(network, true, workers=1).certificate
        assert tl.check(network, true, certificate, lean=True)
        assert not tl.check(network, false, moved(certificate, false), lean=True)


def accepted_and_not_when_false(serialised, semantics, radius=0.1):
    network, centre = parse_onnx(serialised), np.random.default_rng(2).normal(0, 0.3, 32)
    corners = centre + np.random.default_rng(3).choice([-0.99, 0.99], (200, 32)) * radius
    weights, total = weighted_sum(network, 1)
    seen = outputs_of(serialised, corners) @ weights
    box = centre - radius, centre + radius
    true, false = (
        prop(*box, network.output_size, f"(>= {total} {limit:.6f})")
        for limit in (seen.max() + 3 * np.ptp(seen) + 0.1, seen.max() - 1e-4)
    )
    certificate = tl.verify(network, true, semantics=semantics, workers=1, timeout=20).certificate
    assert "TorchLean.check_sound" in tl.check(network, true, certificate, lean=True).reason
    assert not tl.check(network, false, moved(certificate, false), lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("semantics", ["float32", pytest.param("real", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_proof_is_accepted_and_proves_nothing_false(name, semantics):
    accepted_and_not_when_false(model(NETWORKS[name], IMAGE, CONSTANTS, opset=17), semantics)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("semantics", ["auto", "tf32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    "name", ["residual", "batch norm", "normalised", "scaled gemm", "attention"]
)
def test_rewrites_and_short_formats(name, semantics):
    accepted_and_not_when_false(model(NETWORKS[name], IMAGE, CONSTANTS, opset=17), semantics)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("semantics", ["tf32", "float16", "bfloat16"])
def test_a_float32_proof_is_none_for_a_short_format(semantics):
    # In each, 1 + 2⁻¹³ may become 1.
    network = graph([node("MatMul", "x w")], (1, 1), {"w": [[1 + 2**-13]]})
    claim = prop([1], [2], 1, "(<= Y_0 1)")
    certificate = tl.verify(network, claim, semantics="float32").certificate
    assert tl.check(network, claim, certificate, lean=True)
    looser = tl.verify(network, prop([1], [2], 1, "(<= Y_0 0.9)"), semantics=semantics).certificate
    assert not tl.check(network, claim, moved(looser, claim), lean=True)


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
        ([node("Erf", "x")], "erf"),
        ([node("Softplus", "x")], "softplus"),
        ([node("Pow", "x w")], "exponent"),
    ],
)
def test_what_the_theorem_does_not_cover_is_refused(nodes, cause):
    network, claim = graph(nodes, (1, 1), {"w": [[65.0]]}), prop([0], [1], 1, "(>= Y_0 9)")
    certificate = tl.verify(network, claim, workers=1).certificate
    with pytest.raises(tl.InputError, match=f"does not cover.*{cause}"):
        tl.check(network, claim, certificate, lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("op", ["Log", "Sqrt", "Reciprocal", "Exp"])
def test_a_value_that_may_be_nan_or_infinite_is_never_safe(op):
    network = graph([node(op, "x", "a"), node("Mul", "a zero")], (1,), {"zero": [0.0]})
    true, false = (prop([low], [high], 1, "(>= Y_0 1)") for low, high in ((1, 2), (-1, 100)))
    certificate = tl.verify(network, true, workers=1).certificate
    assert tl.check(network, true, certificate, lean=True)
    assert not tl.check(network, false, moved(certificate, false), lean=True)


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize(("threat", "radius"), [("l2", 2**-0.5), ("l1", 1)])
def test_balls(threat, radius):
    # The second score, x₀ + x₁, reaches the first, which is 1, at that radius.
    network = mlp([([[0, 1], [0, 1]], [1, 0])])
    true, false = (
        tl.robustness(np.zeros((1, 2), np.float32), 0, share * radius, threat=threat, classes=2)
        for share in (0.99, 1.01)
    )
    certificate = tl.verify(network, true, workers=1).certificate
    assert tl.check(network, true, certificate, lean=True)
    assert not tl.check(network, false, moved(certificate, problem(network, false)[1]), lean=True)


@pytest.mark.usefixtures("lean")
def test_a_threat_on_few_pixels_is_refused():
    network = mlp([([[0, 1]] * 40, [9, 0])])
    claim = tl.robustness(np.zeros((1, 40), np.float32), 0, 8, (0, 1), threat="pixels", classes=2)
    with pytest.raises(tl.InputError, match=r"does not cover.*pixels"):
        tl.check(network, claim, tl.verify(network, claim, workers=1).certificate, lean=True)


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
