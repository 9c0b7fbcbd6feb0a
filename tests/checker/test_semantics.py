"""The edges of what `unsat` and `sat` claim."""

import ctypes
import ctypes.util
import platform
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from models import DEMO, graph, mlp, node, prop

import torchlean as tl
from torchlean._budget import Budget
from torchlean.checker._witness import WitnessChecker

IDENTITY = graph([node("Identity", "x")], (1,))
RELU = graph([node("Relu", "x")], (1,))


def verdicts(network, claim):
    return [tl.verify(network, claim, semantics=s, workers=1).verdict for s in ("real", "float32")]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("lower", "upper", "unsafe", "expected"),
    [
        ("0", "1", "(>= Y_0 1)", ["sat", "sat"]),
        ("0", "1", "(> Y_0 1)", ["unsat", "unsat"]),
        ("0", "1", "(>= Y_0 1.000001)", ["unsat", "unsat"]),
        # The constant rounds to 1.
        ("0", "1", "(>= Y_0 1.00000001)", ["unsat", "unknown"]),
        # The box rounds outward, to 0.10000000149.
        ("0", "0.1", "(>= Y_0 0.100000001)", ["unsat", "unknown"]),
        # Only reals above the last float32 in the box are unsafe.
        ("0", "0.1", "(>= Y_0 0.099999999)", ["sat", "unknown"]),
        # With its literals rounded, this says Y_0 >= 0.0999756.
        ("0", "0.09999", "(>= (+ Y_0 1000.2) 1000.3)", ["unsat", "unknown"]),
        # And this says Y_0 >= 1, since the coefficient rounds to 1.
        ("0", "1", "(>= (* 0.99999998 Y_0) 1)", ["unsat", "unknown"]),
        # A box that holds no float: the decimal itself, or the nearest float32.
        ("0.1", "0.1", "(>= Y_0 0.1)", ["sat", "sat"]),
        ("0.1", "0.1", "(> Y_0 0.1)", ["unknown", "sat"]),
        ("0", "1", "(>= Y_0 1e39)", ["unsat", "unsat"]),
        ("0", "1e39", "(<= Y_0 -1)", ["unsat", "unknown"]),
    ],
)
def test_decimals_are_exact_and_may_be_rounded(lower, upper, unsafe, expected):
    assert verdicts(IDENTITY, prop([lower], [upper], 1, unsafe)) == expected


def test_relu_is_never_negative_but_can_be_zero():
    assert verdicts(RELU, prop([-1], [1], 1, "(< Y_0 0)")) == ["unsat", "unsat"]
    assert verdicts(RELU, prop([-1], [1], 1, "(<= Y_0 0)")) == ["sat", "sat"]


def replay(network, claim, point, semantics):
    budget = Budget()
    with budget.running():
        return WitnessChecker(network, semantics, budget).replay(claim._regions[0], np.array(point))


@pytest.mark.parametrize("semantics", ["real", "float32"])
def test_a_witness_is_moved_into_the_decimal_box(semantics):
    witness = replay(IDENTITY, prop(["0"], ["0.1"], 1, "(>= Y_0 0.05)"), [5.0], semantics)
    assert Fraction("0.0999999") < witness.inputs.item() <= Fraction("0.1")
    assert witness.robust


@pytest.mark.parametrize("semantics", ["real", "float32"])
@pytest.mark.parametrize(
    ("unsafe", "point"),
    [("(> Y_0 0.5)", 0.5), ("(>= Y_0 0.5)", 0.5 - 2**-25), ("(< X_0 0.5)", 0.5), ("true", np.nan)],
)
def test_a_near_miss_is_no_witness(semantics, unsafe, point):
    assert replay(IDENTITY, prop([0], [1], 1, unsafe), [point], semantics) is None


def test_a_witness_within_rounding_error_names_its_execution():
    network = mlp([([[1], [1], [1]], [0])])
    point = [1, 2**-24, 2**-24]
    claim = prop(point, point, 1, "(<= Y_0 1)")
    witness = replay(network, claim, point, "float32")
    assert (witness.robust, witness.outputs.tolist()) == (False, [1.0])
    assert "left to right" in witness.execution
    assert replay(network, claim, point, "real") is None


def test_an_infinite_output_is_no_witness():
    assert replay(mlp([([[3e38]], [0])]), prop([2], [2], 1, "(>= Y_0 0)"), [2.0], "float32") is None


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="sets MXCSR")
def test_flush_to_zero_is_refused():
    script = f"""
import ctypes, torchlean as tl
graph = tl.load({str(DEMO / "brake.onnx")!r})
libm, state = ctypes.CDLL({ctypes.util.find_library("m")!r}), (ctypes.c_uint32 * 8)()
libm.fegetenv(state)
state[7] |= 0x8040
libm.fesetenv(state)
tl.bounds(graph, [0, 0], [1, 1])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: this process flushes subnormal" in run.stderr
