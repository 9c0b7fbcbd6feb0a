"""What `proofs` establishes, tried by dense sampling in float64 on functions with kinks and jumps.

Each function is written so that both our tensors and PyTorch's can run it.
"""

import math

import numpy as np
import pytest
import torch
from draws import Draw

import torchlean as tl
from torchlean import nn, proofs
from torchlean.proofs._real_graphs import sampler

SETTINGS = {"timeout": 2, "workers": 1}
SEEDS = [range(30), pytest.param(range(30, 600), marks=pytest.mark.slow)]
pytestmark = pytest.mark.usefixtures("impatient")

SHAPES = {
    "smooth": lambda z: z.tanh(),
    "relu": lambda z: z.relu(),
    "abs": lambda z: z.abs(),
    "clamp": lambda z: z.clamp(-0.25, 0.25),
    "squared relu": lambda z: z.relu() ** 2,
    "sign": lambda z: z.sign(),
    "comparison": lambda z: (z > 0) * 1.0,
    "where": lambda z: z.where(z > 0, z - 1),
    "detach": lambda z: z.detach(),
}


def eighths(d, least, most):
    """Exact in float32."""
    return d.int(8 * least, 8 * most) / 8


def bump(d):
    shape, size, place = SHAPES[d.pick(*SHAPES)], eighths(d, -2, 2), eighths(d, -1, 2) + 1 / 32
    return lambda z: size * shape(z - place)


def dense(function, points):
    return function(torch.tensor(points)[:, None]).numpy()[:, 0]


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_solution_stays_in_an_established_corridor(seeds):
    t, established = np.linspace(0, 1, 4001), 0
    for d in (Draw("corridor", seed) for seed in seeds):
        rate, one, other = d.pick(0, -1, 1), bump(d), bump(d)
        start, fall, rise = eighths(d, 0, 1), eighths(d, 2, 6), eighths(d, 6, 12)

        def lower(t, one=one, start=start, fall=fall):
            return start - 0.125 - fall * t + one(t) - one(0 * t)

        def upper(t, other=other, start=start, rise=rise):
            return start + 0.125 + rise * t + rise * t * t + other(t) - other(0 * t)

        if proofs.corridor(f"{rate}*u", lower, upper, (0, 1), start, **SETTINGS):
            established += 1
            solution = start * np.exp(rate * t)
            assert (dense(lower, t) <= solution).all()
            assert (solution <= dense(upper, t)).all()
    assert len(seeds) / 6 < established < len(seeds)


@pytest.mark.parametrize("seeds", SEEDS)
def test_differences_keep_to_an_established_residual(seeds):
    step, established = 2.0**-10, 0
    x = np.arange(0, 1 + step, step)
    for d in (Draw("residual", seed) for seed in seeds):
        u, order = bump(d), d.int(1, 2)
        if proof := proofs.residual_bound(u, f"u_{'x' * order}", (0, 1), **SETTINGS):
            established += 1
            # Each quotient is a mean of the derivative, so the bound holds for it too.
            assert np.abs(np.diff(dense(u, x), order)).max() / step**order <= proof.figures["bound"]
    assert len(seeds) / 4 < established < len(seeds)


@pytest.mark.parametrize("seeds", SEEDS)
def test_v_falls_along_paths_in_an_established_level_set(seeds):
    established = 0
    for d in (Draw("stability", seed) for seed in seeds):
        extra = bump(d)

        def v(x, extra=extra):
            return x * x + (extra(x) - extra(0 * x)) / 8

        if proof := proofs.stability(lambda x, u: -x, None, v, [(-2, 2)], radius=0.5, **SETTINGS):
            established += 1
            for path in (np.linspace(end, end / 4, 3001) for end in (-2, 2)):  # as x' = −x runs
                values = dense(v, path)
                assert (np.diff(values)[values[:-1] <= proof.figures["level"]] < 0).all()
    assert len(seeds) / 4 < established < len(seeds)


@pytest.mark.parametrize(
    ("lower", "cause"),
    [
        (lambda t: 1 - t + 3 * (t - 0.5).sign(), "a jump"),
        (lambda t: -1 - t + 3.0 * (t > 0.5), "a jump"),
        (lambda t: -1 - t + 3 * t.detach(), "detach"),
        (lambda t: (2 * t).to("int64") - t - 1, "a jump"),
        (lambda t: -1 - t + 3.0 * (t - 0.5).relu().to(bool), "a jump"),
        (lambda t: -1 - t + 3 * tl.grad(lambda s: (s - 0.5).relu().sum())(t), "a jump"),
    ],
)
def test_a_curve_that_rises_unseen_by_its_derivative_is_no_corridor(lower, cause):
    proof = proofs.corridor("0*u", lower, lambda t: 10 + t, (0, 1), 0)
    assert (proof.established, proof.certificate) == (False, None)
    assert cause in proof.reason


@pytest.mark.parametrize(
    ("u", "pde", "established"),
    [
        (lambda x: (x - 0.5).abs(), "u_xx", False),
        (lambda x: (x - 0.5).abs(), "u_x", True),
        (lambda x: (x - 5).abs() + (x - 5).sign(), "u_xx", True),
        (lambda x: (x - 0.5).relu() ** 3, "u_xx", True),
        (lambda x: (x - 0.5).sign(), "u_x", False),
        (lambda x: (x - 0.5).sign(), "u", True),
    ],
)
def test_only_the_derivatives_that_exist_are_bounded(u, pde, established):
    assert proofs.residual_bound(u, pde, (0, 1), bound=9).established == established


def test_the_slope_of_a_logarithm_does_not_hide_that_it_is_undefined():
    with pytest.raises(tl.InputError, match="not finite"):
        proofs.residual_bound(lambda x: (x - 5).log(), "u_x", (0, 1), bound=9)


def test_dynamics_of_another_shape_are_not_broadcast():
    with pytest.raises(tl.InputError, match=r"shape \[1\] for a state of 2"):
        proofs.stability(lambda x, u: -x[:1], None, lambda x: (x * x).sum(), [(-1, 1)] * 2)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (tl.Tensor.erf, torch.erf),
        (nn.gelu, torch.nn.functional.gelu),
        (lambda x: nn.gelu(x, "tanh"), lambda x: torch.nn.functional.gelu(x, approximate="tanh")),
        (nn.softplus, torch.nn.functional.softplus),
        (nn.silu, torch.nn.functional.silu),
    ],
)
def test_a_derivative_has_no_rounded_constant(ours, theirs, order):
    graph = proofs.residual_bound(ours, f"u_{'x' * order}", (-3, 3), bound=9).graph
    x = torch.linspace(-3, 3, 41, dtype=torch.float64, requires_grad=True)
    y = theirs(x)
    for _ in range(order):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    found = sampler(graph)(x.detach().numpy()[:, None])[:, 0]
    np.testing.assert_allclose(found, y.detach(), 0, 1e-13)


def test_the_steepest_slope_of_erf_is_not_rounded_up_into_a_proof():
    """In float32, 2/√π is 5e-8 of itself too large."""
    steepest = 2 / math.sqrt(math.pi)
    proof = proofs.residual_bound(lambda x: x.erf(), f"u_x - {steepest + 6e-8}", (0, 0), bound=1e-8)
    assert not proof
