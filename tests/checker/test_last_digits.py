"""What concludes without a certificate, on claims that are false by one last digit."""

from fractions import Fraction

import numpy as np
import pytest
from arithmetic import exact, run_layers
from draws import Draw
from models import mlp, random_layers

import torchlean as tl
from torchlean import nn, proofs
from torchlean.checker import _last_digits
from torchlean.checker._last_digits import enclosure, excludes
from torchlean.proofs._proof import at_most, unsafe

gmpy2 = pytest.importorskip("gmpy2")

HAIR = Fraction(1, 2**400)
"""Far below binary128's last digit."""


def precise(function, x):
    with gmpy2.context(precision=1000):
        return Fraction(*map(int, function(gmpy2.mpfr(gmpy2.mpq(x))).as_integer_ratio()))


def no_false_claim_passes(graph, box, values):
    """`values` are attained in the box, to within a hair."""
    for output, value in enumerate(values):
        for sign in (1, -1):
            reached = at_most({output: sign}, sign * value + HAIR)
            beside = at_most({output: sign}, -(10**60))
            assert not excludes(graph, unsafe(graph, (box, [(reached,)])))
            assert not excludes(graph, unsafe(graph, (box, [(beside,), (reached,)])))
            assert not excludes(graph, unsafe(graph, (box, [(beside,)]), (box, [(reached,)])))


FUNCTIONS = {
    **{name: getattr(gmpy2, name) for name in ("exp", "log", "tanh", "sin", "cos")},
    "sigmoid": lambda x: 1 / (1 + gmpy2.exp(-x)),
    "relu": lambda x: max(x, gmpy2.mpfr(0)),
}
WEIGHTS = np.float32([[0.1, -0.7], [3e-20, 1e9]])
W = np.array(exact(WEIGHTS), object).reshape(2, 2)
ARITHMETIC = {
    "add": (lambda x: x + WEIGHTS[0], lambda x: x + W[0]),
    "sub": (lambda x: WEIGHTS[1] - x, lambda x: W[1] - x),
    "neg": (lambda x: -x, lambda x: -x),
    "mul": (lambda x: x * x[::-1], lambda x: x * x[::-1]),
    "div": (lambda x: x / WEIGHTS[0] / (x * x + 1), lambda x: x / W[0] / (x * x + 1)),
    "matmul": (lambda x: x @ WEIGHTS, lambda x: x @ W),
    "sum": (lambda x: x.sum(), lambda x: [x.sum()]),
    "gemm": (
        lambda x: x[None]._op(
            "gemm", *map(tl.tensor, (WEIGHTS, WEIGHTS[0])), alpha=0.375, beta=-3.0, **AS_STORED
        ),
        lambda x: Fraction(3, 8) * x @ W - 3 * W[0],
    ),
    "conv": (
        lambda x: nn.conv(x.reshape(1, 1, 2), WEIGHTS[:1, None], padding=1),
        lambda x: [W[0, 1] * x[0], W[0] @ x, W[0, 0] * x[1]],
    ),
}
AS_STORED = {"transpose_a": False, "transpose_b": False}


def test_every_op_that_it_knows_is_tried():
    assert set(FUNCTIONS) == set(_last_digits._FUNCTIONS)
    assert set(ARITHMETIC) == set(_last_digits._BY_ARITHMETIC)


def random_box(d, size, positive=False):
    """Its ends are no binary numbers. Some boxes are points."""
    lows = [
        Fraction(d.int(1 if positive else -7000, 7000), d.pick(3, 1000, 10**30))
        for _ in range(size)
    ]
    lows = [low / 100 if abs(low) > 100 else low for low in lows]
    return [(low, low + d.pick(0, Fraction(1, 10**25), Fraction(1, 3), 7)) for low in lows]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name, seed):
    graph, d = tl.trace(getattr(tl.Tensor, name), tl.zeros(1)), Draw(name, seed)
    ((low, high),) = box = random_box(d, 1, positive=name == "log")
    quarter = precise(lambda _: gmpy2.const_pi() / 2, 0)
    peaks = [k * quarter for k in range(int(low / quarter) - 1, int(high / quarter) + 2)]
    for x in (low, high, *(peak for peak in peaks if low <= peak <= high)):
        no_false_claim_passes(graph, box, [precise(FUNCTIONS[name], x)])
    (least,), (most,) = enclosure(graph, [low], [low])
    assert most - least <= Fraction(1, 2**100) * max(abs(most), 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic(name, seed):
    (function, oracle), d = ARITHMETIC[name], Draw(name, seed)
    graph, box = tl.trace(function, tl.zeros(2)), random_box(d, 2)
    for corner in ([box[0][i], box[1][j]] for i in (0, 1) for j in (0, 1)):
        no_false_claim_passes(graph, box, oracle(np.array(corner, object)))
    assert enclosure(graph, corner, corner) is not None


@pytest.mark.parametrize("seed", range(5))
def test_a_network_at_a_point_is_decided_to_the_last_digit(seed):
    layers = random_layers(seed, (2, 3, 1))
    graph, point = mlp(layers), exact(np.float32(np.random.default_rng(seed).normal(size=2)))
    (value,), box = run_layers(layers, point)[-1], [(x, x) for x in point]
    for sign in (1, -1):
        for bound, strict, holds in (
            (0, True, True),
            (0, False, False),
            (HAIR, True, False),
            (-HAIR, False, True),
        ):
            clause = (at_most({0: sign}, sign * value + bound, strict),)
            assert excludes(graph, unsafe(graph, (box, [clause]))) == holds


@pytest.mark.parametrize(
    "function",
    [
        lambda x: 0 * (1 / x),
        lambda x: 0 * x.log(),
        lambda x: 0 * (x - 1).log(),
        lambda x: 0 * (x * 1e30).exp(),
        lambda x: 0 * x.sqrt(),
        lambda x: (x - np.inf).exp(),
    ],
)
def test_nothing_is_concluded_of_what_may_be_undefined_or_is_unknown(function):
    graph, box = tl.trace(function, tl.zeros(1)), [(Fraction(0), Fraction(1))]
    assert not excludes(graph, unsafe(graph, (box, [(at_most({0: -1}, -5),)])))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("rhs", "holds"), [("0*u", True), ("0*u - 1e-30", False)])
def test_a_corridor_with_no_margin(rhs, holds):
    proof = proofs.corridor(rhs, lambda t: 0 * t, lambda t: 1 + t, (0, 1), 0, timeout=3)
    assert (proof.established, proof.certificate) == (holds, None)
