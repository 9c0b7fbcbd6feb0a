"""Generated models on which real arithmetic and float32 part ways.

In each, a claim holds in the reals and a float32 run breaks it, so `unsat` would be false.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from arithmetic import ORDERS, exact, float32_sum, run_real
from draws import Draw
from models import model, node, prop
from oracle import run_onnx

import torchlean as tl
from torchlean.formats._onnx import parse_onnx


def absorption(d):
    big = 2.0 ** d.int(25, 32)
    nodes = [node("Add", "x big", "a"), node("Sub", "a big")]
    return model(nodes, (1,), {"big": [big]}), [d.random.uniform(0.3, 0.9)]


def backdoor(d):
    """A neuron that is dead in the reals wakes up."""
    nodes = [node("Add", "x big", "a"), node("Sub", "a big", "b"), node("Sub", "x b", "c")]
    nodes += [node("Relu", "c", "r"), node("Mul", "r gain")]
    return model(nodes, (1,), {"big": [2.0**30], "gain": [d.scalar()]}), [d.random.uniform(1, 9)]


def long_sum(d):
    count = d.int(1500, 2500)
    nodes = [node("Expand", "x s", "e"), node("MatMul", "e w")]
    constants = {"s": [1, count], "w": np.full((count, 1), 0.1)}
    return model(nodes, (1, 1), constants), [d.random.uniform(0.5, 1)]


def convolution(d):
    kernel = np.float32([[[2.0**26, 1, -(2.0**26)]]])
    return model([node("Conv", "x w")], (1, 1, 3), {"w": kernel}), [1, d.random.uniform(1, 3), 1]


def underflow(d):
    nodes = [node("Mul", "x small", "a"), node("Mul", "a small", "b")]
    nodes += [node("Mul", "b big", "c"), node("Mul", "c big")]
    return model(nodes, (1,), {"small": [1e-30], "big": [1e30]}), [d.random.uniform(1, 9)]


def saturation(op):
    def trap(d):
        nodes = [node(op, "x", "s"), node("Sub", "one s", "a"), node("Mul", "a gain")]
        point = [d.random.uniform(18, 19) / (1 + (op == "Tanh"))]
        return model(nodes, (1,), {"one": [1.0], "gain": [1e9]}), point

    return trap


def softmax(d):
    nodes = [node("Softmax", "x", "s"), node("Sub", "one s", "a"), node("MatMul", "a w")]
    return model(nodes, (2,), {"one": [1.0], "w": [[1e9], [0]]}), [d.random.uniform(18, 19), 0]


def quotient(d):
    nodes = [node("Div", "x three", "q"), node("Sub", "q third", "a"), node("Mul", "a gain")]
    x = np.float32(d.pick(1, 2, 4, 5, 7))
    return model(nodes, (1,), {"three": [3.0], "third": [x / 3], "gain": [1e9]}), [x]


TRAPS = [
    *(absorption, backdoor, long_sum, convolution, underflow, softmax, quotient),
    *(saturation("Sigmoid"), saturation("Tanh")),
]


def claims(point, real, rounded):
    """Halfway between the two, on the side of the rounded one."""
    relation, middle = "<=" if rounded < real else ">=", float((real + rounded) / 2)
    return prop(point, point, 1, f"({relation} Y_0 {middle!r})")


def requires_float32(graph, claim):
    real = tl.verify(graph, claim, semantics="real")
    assert real.verdict == "unsat"
    assert tl.verify(graph, claim).verdict in ("sat", "unknown")
    assert not tl.check(graph, claim, replace(real.certificate, semantics="float32"))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("number", range(len(TRAPS)))
def test_what_onnxruntime_refutes_is_not_proved(number, seed):
    data, point = TRAPS[number](Draw("trap", seed))
    graph, point = parse_onnx(data), np.float32(point)
    (real,), (rounded,) = run_real(graph, point), exact(run_onnx(data, point))
    requires_float32(graph, claims(point, real, rounded))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_what_another_order_of_a_sum_refutes_is_not_proved(order, fused):
    random = np.random.default_rng(0)
    weights, point = np.float32(random.normal(size=(2, 12)) * 10.0 ** random.integers(0, 5, 12))
    terms = list(map(Fraction.__mul__, exact(weights), exact(point)))
    graph = parse_onnx(model([node("MatMul", "x w")], (12,), {"w": weights[:, None]}))
    requires_float32(graph, claims(point, sum(terms), float32_sum(terms, order, fused, random)))


@pytest.mark.usefixtures("impatient")
def test_an_overflow_on_the_way_is_not_proved_harmless():
    nodes = [node("Mul", "x big", "a"), node("Div", "a big")]
    graph = parse_onnx(data := model(nodes, (1,), {"big": [3e38]}))
    assert run_onnx(data, [2]) == np.inf
    requires_float32(graph, prop([2], [3], 1, "(>= Y_0 4)"))
