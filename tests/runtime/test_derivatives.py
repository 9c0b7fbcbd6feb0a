"""Derivatives against torch.func, against closed forms, and exactly in fractions."""

import threading
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch import func

import torchlean as tl
from torchlean import nn

_random = np.random.default_rng(1)
X, V, W = _random.normal(size=3), _random.normal(size=3), _random.normal(size=(2, 3))
Z, U = X + 1j * V, W[0] + 1j * W[1]


def scalar(x, w):
    return ((w @ x).tanh() * x[:2].exp()).sum() + (x * x).mean() / (2 + x[2].sin())


def vector(x, w):
    return (w @ x).softmax(0) * x[1:].cos(), (w * x).sum()


class Ours:
    grad, vjp, jvp, jacobian, hessian = tl.grad, tl.vjp, tl.jvp, tl.jacobian, tl.hessian
    hvp = tl.hvp


class Theirs:
    grad, vjp, jvp, jacobian, hessian = func.grad, func.vjp, func.jvp, func.jacrev, func.hessian

    def hvp(function, primals, tangents):
        return func.jvp(func.grad(function, tuple(range(len(primals)))), primals, tangents)[1]


def along(m, function, w, v):
    return lambda x: m.jvp(lambda x: function(x, w), (x,), (v,))[1]


def with_aux(x, w):
    return scalar(x, w), {"twice": 2 * x}


PROGRAMS = {
    "grad": lambda m, x, w, v: m.grad(scalar)(x, w),
    "grad in the second": lambda m, x, w, v: m.grad(scalar, 1)(x, w),
    "grad in both, swapped": lambda m, x, w, v: m.grad(scalar, (1, 0))(x, w),
    "grad with a keyword": lambda m, x, w, v: m.grad(scalar)(x, w=w),
    "grad with aux": lambda m, x, w, v: m.grad(with_aux, has_aux=True)(x, w),
    "unused argument": lambda m, x, w, v: m.grad(lambda a, b: a.sum(), (0, 1))(x, w),
    "one tensor twice": lambda m, x, w, v: m.grad(lambda a, b: (a * b.exp()).sum(), (0, 1))(x, x),
    "argument also in a closure": lambda m, x, w, v: m.grad(lambda a: (a * x.sin()).sum())(x),
    "containers": lambda m, x, w, v: m.grad(lambda t: scalar(t["a"][0] * t["b"], t["a"][1]))(
        {"a": [x, w], "b": v}
    ),
    "detach": lambda m, x, w, v: m.grad(lambda a: scalar(a, w * a.detach()))(x),
    "vjp": lambda m, x, w, v: m.vjp(vector, x, w)[1]((v[:2], v[2])),
    "vjp of a repeated output": lambda m, x, w, v: m.vjp(lambda a: (a, a), x)[1]((v, x)),
    "vjp by key": lambda m, x, w, v: m.vjp(lambda a: {"p": a * a, "q": a.exp()}, x)[1](
        {"p": v, "q": x} if m is Theirs else {"q": x, "p": v}
    ),
    "jvp": lambda m, x, w, v: m.jvp(vector, (x, w), (v, w * w)),
    "jvp of a constant": lambda m, x, w, v: m.jvp(lambda a: (w, a), (x,), (v,)),
    "jacobian": lambda m, x, w, v: m.jacobian(vector, (0, 1))(x, w),
    "hessian": lambda m, x, w, v: m.hessian(scalar, (0, 1))(x, w),
    "hvp": lambda m, x, w, v: m.hvp(scalar, (x, w), (v, w * w)),
    "third by jacobians": lambda m, x, w, v: m.jacobian(m.hessian(scalar))(x, w),
    "third by jvps": lambda m, x, w, v: along(
        m, lambda a, _: along(m, lambda b, _: along(m, scalar, w, v)(b), w, x)(a), w, v
    )(x),
    "grad of a jvp": lambda m, x, w, v: m.grad(along(m, scalar, w, v))(x),
    "grad in a tangent": lambda m, x, w, v: m.grad(lambda t: along(m, scalar, w, t * t)(x))(v),
    "grad through a pull-back": lambda m, x, w, v: m.grad(
        lambda a: m.vjp(vector, a, w)[1]((a[:2], a[2]))[1].square().sum()
    )(x),
    "inner closure over the outer variable": lambda m, x, w, v: m.grad(
        lambda a: (a * m.grad(lambda b: (a * b * b + a).sum())(a)).sum()
    )(x),
}


def flat(tree):
    if isinstance(tree, dict):
        return flat(list(tree.values()))
    return [a for t in tree for a in flat(t)] if isinstance(tree, tuple | list) else [tree]


def assert_close(ours, theirs):
    for one, other in zip(flat(ours), flat(theirs), strict=True):
        expected = other.detach().resolve_conj().numpy()
        np.testing.assert_allclose(one.numpy(), expected, 1e-10, 1e-12, strict=True)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_against_torch_func(name, traced):
    def ours(*arguments):
        return PROGRAMS[name](Ours, *arguments)

    if traced:
        ours = tl.trace(ours, X + 1, 2 * W, -V)
    expected = PROGRAMS[name](Theirs, *map(torch.tensor, (X, W, V)))
    assert_close(ours(*map(tl.tensor, (X, W, V))), expected)


def complex_loss(z, u):
    return ((z * z * u + z.conj() - 1j).abs() ** 2).sum() + (z.exp() / u).imag.sum()


def test_a_real_loss_in_complex_parameters():
    z, u = torch.tensor(Z), torch.tensor(U)
    assert_close(tl.grad(complex_loss, (0, 1))(Z, U), func.grad(complex_loss, (0, 1))(z, u))

    def mixed(z):
        return z * z.conj() * z + z.real

    assert_close(tl.jvp(mixed, (Z,), (U,)), func.jvp(mixed, (z,), (u,)))
    assert_close(tl.vjp(mixed, Z)[1](U), func.vjp(mixed, z)[1](u))
    assert_close(tl.hvp(complex_loss, (Z, U), (U, Z)), Theirs.hvp(complex_loss, (z, u), (u, z)))
    np.testing.assert_allclose(tl.jacobian(lambda z: z * z)(Z), np.diag(2 * Z))


def test_perturbations_are_not_confused():
    # Siskind and Pearlmutter's example: confusing the two variables gives 2.
    assert tl.grad(lambda x: x * tl.grad(lambda y: x + y)(1.0))(1.0).item() == 1

    def forward(function, at):
        return tl.jvp(function, (at,), (1.0,))[1]

    assert forward(lambda x: x * forward(lambda y: x + y, x), 1.0).item() == 1


def test_fractions_give_exact_derivatives():
    def function(x):
        return 1 / (1 + x * x)

    x = Fraction(2, 7)
    third = tl.grad(tl.grad(tl.grad(function)))(x).item()
    assert third == 24 * x * (1 - x * x) / (1 + x * x) ** 4
    point = tl.tensor([Fraction(1, 3), Fraction(1, 5)])
    hessian = tl.hessian(lambda p: (p[0] / p[1] + p @ p).mean())(point)
    assert hessian.tolist() == [[2, -25], [-25, Fraction(256, 3)]]
    assert tl.jvp(function, (x,), (3,))[1].item() == -6 * x / (1 + x * x) ** 2


class Tied(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.fixed = nn.Parameter(V, requires_grad=False)
        self.to("float64")

    def forward(self, x):
        return (self.second(self.first(x).tanh()) * self.fixed).sum()


def test_a_module_with_tied_and_frozen_weights():
    def theirs(p, x):
        hidden = (p["first.weight"] @ x + p["first.bias"]).tanh()
        return ((p["first.weight"] @ hidden + p["second.bias"]) * torch.tensor(V)).sum()

    model = Tied()
    before = model.state_dict()
    weights = {name: torch.tensor(value.numpy()) for name, value in model.named_parameters()}
    found = tl.grad(lambda m, x: m(x), (0, 1))(model, X)
    assert list(found[0]) == ["first.weight", "first.bias", "second.bias"]
    assert_close(found, func.grad(theirs, (0, 1))(weights, torch.tensor(X)))
    assert_close(
        tl.hvp(lambda m: m(X), (model,), (model,)),
        Theirs.hvp(lambda p: theirs(p, torch.tensor(X)), (weights,), (weights,)),
    )
    penalty = tl.grad(lambda m: tl.grad(m)(X).square().sum())(model)
    expected = func.grad(lambda p: func.grad(theirs, 1)(p, torch.tensor(X)).square().sum())
    assert_close(penalty, expected(weights))
    assert all(value is before[name] for name, value in model.state_dict().items())


def test_an_error_leaves_a_module_as_it_was():
    model = Tied()
    weight = model.first.weight
    with pytest.raises(ZeroDivisionError):
        tl.grad(lambda m: m(X) + 1 / 0)(model)
    assert model.first.weight is weight


def test_threads_differentiate_one_module_at_once():
    model, meeting, found = Tied(), threading.Barrier(2, timeout=30), {}
    expected = {scale: tl.grad(lambda m, s: m(s * X))(model, scale) for scale in (1, 2)}

    def loss(model, scale):
        meeting.wait()
        value = model(scale * X)
        meeting.wait()
        return value

    threads = [
        threading.Thread(target=lambda s=scale: found.update({s: tl.grad(loss)(model, s)}))
        for scale in expected
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for scale, gradients in expected.items():
        for name, gradient in gradients.items():
            np.testing.assert_array_equal(found[scale][name], gradient)


def test_the_nesting_is_kept():
    Pair = namedtuple("Pair", "left right")
    value, found = tl.value_and_grad(lambda t: t.left * t.right[0])(Pair(2.0, [3.0, None]))
    assert (value.item(), found.left.item(), found.right[0].item()) == (6, 3, 2)
    assert found.right[1] is None
    assert tl.grad(lambda x: x * tl.detach({"a": [x]})["a"][0])(3.0).item() == 3


def test_a_pull_back_can_be_used_again():
    _, pull_back = tl.vjp(lambda x: x * x, X)
    for cotangent in [0.1, 0, 0], [0, 0.2, 0.3]:
        np.testing.assert_array_equal(pull_back(cotangent)[0], 2 * X * cotangent)


def test_empty_and_integer_outputs():
    assert tl.jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert tl.jacobian(lambda x: x.sum() + tl.ones(2))(X[:0]).shape == (2, 0)
    _, (slope, of_index) = tl.jvp(lambda x: (x.max(), x.argmax()), (X,), (V,))
    assert (slope.item(), of_index.item()) == (V[X.argmax()], 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tl.grad(lambda x: x)(X), r"one real number.*\[3\]"),
        (lambda: tl.grad(lambda z: z.sum())(Z), "one real number.*complex128"),
        (lambda: tl.grad(lambda x: x * x)(3), "int64 has no derivative"),
        (lambda: tl.grad(lambda x: x.sum().item())(X), "made by tensor ops"),
        (lambda: tl.jacobian(lambda x: x.detach().numpy())(X), "made by tensor ops"),
        (lambda: tl.grad(lambda x: (x * x.numpy()).sum())(X), r"call detach\(\) first"),
        (lambda: tl.grad(lambda x: (x * np.asarray(2 * x)).sum())(X), r"call detach\(\) first"),
        (lambda: tl.grad(lambda x: x, has_aux=True)(X), "must return a pair"),
        (lambda: tl.grad(scalar, 2)(X, W), "argnums is 2"),
        (lambda: tl.grad(scalar, (0, -2))(X, W), "twice"),
        (lambda: tl.jvp(lambda x: x, X, V), "must be tuples"),
        (lambda: tl.jvp(lambda x: x, (X,), (W,)), r"tangents.*\[3\], not \[2, 3\]"),
        (lambda: tl.hvp(scalar, (X, W), (V,)), "tangents.*of 2"),
        (lambda: tl.vjp(lambda x: {"a": x}, X)[1]({"b": X}), r"cotangent.*\['a'\]"),
        (lambda: tl.grad(lambda pair: pair[0](X))([Tied()] * 2), "share 'fi.*ModuleList"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tl.InputError, match=message):
        call()
