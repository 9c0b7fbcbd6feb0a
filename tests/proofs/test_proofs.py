from fractions import Fraction

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import torchlean as tl
from torchlean import proofs
from torchlean.checker._last_digits import enclosure
from torchlean.ops._execute import run_exact
from torchlean.proofs._formula import Formula
from torchlean.proofs._real_graphs import float32_parts, linear, traced


def exactly(graph, *inputs):
    return run_exact(graph, np.array(inputs, object)).tolist()


def test_float64_weights_stay_exact():
    weight, bias = np.array([[0.1, -1 / 3], [1e-9, 7e20]]), np.array([np.pi, 0])
    graph = traced(lambda x: linear(x, weight, bias), 2)
    assert exactly(graph, 1, 3) == [
        Fraction(a) + 3 * Fraction(b) + Fraction(c) for (a, b), c in zip(weight, bias, strict=True)
    ]
    assert all((part * weight >= 0).all() for part in float32_parts(weight))
    for beyond in (1e39, 1e-50, np.nan):
        with pytest.raises(tl.InputError):
            float32_parts(np.array([beyond]))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1*u - -u^2", Fraction(93, 10)),
        ("-u^2 + 2*3^2", 9),
        ("(u - 1.5e-12)/0.7", (3 - Fraction(15, 10**13)) / Fraction(7, 10)),
        ("123456789.123456789 + u^0 - u/2/3", Fraction("123456789.623456789")),
        ("u^5 * 0", 0),
    ],
)
def test_a_formulas_decimals_are_exact(text, value):
    graph = traced(lambda x: Formula(text, "u")({"u": x[0]}).reshape(1), 1)
    assert exactly(graph, 3) == [value]


@pytest.mark.parametrize(
    "text",
    [
        "u**2",
        "u^-1",
        "u^u",
        "u^0.5",
        "abs(u)",
        "u.real",
        "__import__('os')",
        "0x10",
        "1j",
        "True",
        "v",
        "u # x",
        "1e999",
        "(" * 400,
    ],
)
def test_other_text_is_refused(text):
    with pytest.raises(tl.InputError, match="the formula"):
        Formula(text, "u")


def test_the_software_intervals():
    box = [Fraction(-1)], [Fraction(2)]
    assert enclosure(traced(lambda x: x.relu() * 3 - 1, 1), *box) == ([-1], [5])
    for undefined in (lambda x: 0 * (1 / x), lambda x: x.log(), lambda x: x.erf()):
        assert enclosure(traced(undefined, 1), *box) is None


def test_the_heat_equations_own_solution_has_a_small_residual():
    def u(point):
        return point[:, :1].sin() * (point[:, 1:] / -2).exp()

    proof = proofs.residual_bound(u, "u_t - 0.5*u_xx", [(0, 3), (0, 1)], bound=0.01, workers=1)
    assert proof
    assert tl.check(proof.graph, proof.prop, proof.certificate)
    assert "<img" in proof._repr_html_()
    wrong = proofs.residual_bound(u, "u_t - 0.52*u_xx", [(0, 3), (0, 1)], bound=0.0199, workers=1)
    assert not wrong
    assert 0.02 * u(tl.tensor(wrong.counterexample[None])).item() > 0.0199


def test_a_spike_between_the_samples_raises_the_bound():
    def spike(x):
        return (1 - ((x - 0.50012) * 1e4).abs()).relu()

    proof = proofs.residual_bound(spike, "u", [(0, 1)], workers=1)
    assert proof
    assert 1 <= proof.figures["bound"] <= 2.2


def test_a_corridor_holds_scipys_solution():
    def lower(t):
        return (-1.2 * t).exp() - 0.1

    def upper(t):
        return (-0.5 * t).exp() + 0.25

    assert proofs.corridor("0.1*sin(3*t) - u", lower, upper, (0, 2), (0.95, 1.05), workers=1)
    t = np.linspace(0, 2, 50)
    (u,) = solve_ivp(lambda t, u: 0.1 * np.sin(3 * t) - u, (0, 2), [1], t_eval=t).y
    assert ((lower(tl.tensor(t)).numpy() < u) & (u < upper(tl.tensor(t)).numpy())).all()
    assert not proofs.corridor("0.5*sin(3*t) - u", lower, upper, (0, 2), 1, workers=1)


def squared(x):
    return (x * x).sum(-1)


@pytest.mark.parametrize(
    ("changes", "holds"),
    [
        ({}, True),
        ({"level": 0.501}, False),  # V' = −2V(1 − V), which is −V at V = ½
        ({"level": 0.0099}, False),
        ({"region": [(-1, 1), (-0.7, 1)]}, False),
        ({"v": lambda x: squared(x) - 0.0101}, False),
    ],
)
def test_each_condition_of_stability_counts(changes, holds):
    settings = {"v": squared, "region": [(-1, 1)] * 2, "level": 0.499, "rate": 1, "workers": 1}
    proof = proofs.stability(lambda x, u: x * (squared(x) - 1), None, **settings | changes)
    assert (proof.established, proof.counterexample is None) == (holds, holds)
    assert "<img" in proof._repr_html_()


def test_the_highest_level_is_found():
    proof = proofs.stability(
        lambda x, u: x * (squared(x) - 1), None, squared, [(-1, 1)] * 2, rate=1
    )
    assert proof
    assert proof.figures == pytest.approx(
        {"level": 0.495, "sampled_share": np.pi * 0.495 / 4}, abs=5e-3
    )
