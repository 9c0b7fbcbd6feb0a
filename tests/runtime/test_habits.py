"""PyTorch's everyday calls, against PyTorch."""

import math

import numpy as np
import pytest
import scipy.stats
import torch

import torchlean as tl
from torchlean import nn, optim

X = np.float32(np.random.default_rng(0).normal(size=(2, 3, 4)))
X[1, 2] = 0

CALLS = [
    *("x.view(4, -1).t()", "x.view_as(x.mT).contiguous().clone()", "x[0, 0].expand_as(x)"),
    *("x.repeat(2, 1, 3, 2)", "x.tril()", "x.triu(1)", "lib.tril(x, -1)", "lib.triu(x)"),
    *(
        "x.pow(2)",
        "x.matmul(x.mT)",
        "x.amax(1)",
        "x.amin((0, 1), True)",
        "lib.logsumexp(x * 99, 1)",
    ),
    *("x.norm()", "x.norm(dim=2)", "x.norm(1, 1)", "x.norm(3, 2, True)", "lib.norm(x, 'fro')"),
    *(
        "x[0].norm(inf, 1)",
        "x.double().float().type_as(x.double())",
        "x.long() * x.bool() * x.cpu()",
    ),
    *("x * x.size(-1) * x.dim() * x.size()[0]", "lib.sum(x, dim=1) + lib.mean(lib.abs(x))"),
    *("x + lib.zeros_like(x) + lib.ones_like(x, dtype=lib.float64)", "x * lib.full_like(x, 2)"),
    *("x @ lib.eye(4) + lib.linspace(-1, 2, 4)", "lib.clamp(lib.maximum(x, -x), max=1)"),
    "x * lib.arange(4, dtype=lib.long, device=x.device)",
]


@pytest.mark.parametrize("call", CALLS)
def test_value_and_gradient(call):
    def run(library, x):
        return eval(call, {"lib": library, "x": x, "inf": math.inf})

    x = torch.tensor(X, requires_grad=True)
    (expected := run(torch, x)).sin().sum().backward()
    np.testing.assert_allclose(run(tl, tl.tensor(X)), expected.detach(), 1e-5, 1e-6, strict=True)
    np.testing.assert_allclose(tl.grad(lambda x: run(tl, x).sin().sum())(X), x.grad, 1e-3, 2e-3)


@pytest.mark.parametrize(
    "call", ["x.t()", "x.repeat(2)", "x[0, 0].tril()", "x.norm(0)", "x.norm('nuc')", "x.size(3)"]
)
def test_refusals(call):
    with pytest.raises(tl.InputError):
        eval(call, {"x": tl.tensor(X)})


def test_numpy_and_python_keep_their_own_meanings():
    x, scope = tl.tensor(X), {}
    assert np.size(x) == 24
    np.testing.assert_array_equal(np.repeat(x, 2, 1), np.repeat(X, 2, 1))
    exec("from torchlean import *", scope)
    assert not {"abs", "sum"} & scope.keys()


def test_max_along_an_axis_gives_the_values_alone():
    x = tl.tensor([[1.0, 5.0, 2.0], [7.0, 0.0, 3.0]])
    assert (x.max(1).tolist(), x.argmax(1).tolist()) == ([5, 7], [1, 0])


def test_randn_is_normal_and_its_seed_decides_it():
    drawn = tl.randn(200, 100, seed=3).numpy()
    assert scipy.stats.kstest(drawn.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(drawn.ravel(), tl.randn(20000, seed=4))[0, 1]) < 0.03
    assert tl.randn_like(drawn, seed=3).tolist() == drawn.tolist()
    assert tl.rand_like(X.astype(float)).dtype == tl.float64
    assert tl.randn(2).tolist() != tl.randn(2).tolist()


def test_a_graph_does_not_freeze_a_draw():
    with pytest.raises(tl.InputError, match="give a seed"):
        tl.trace(lambda x: x + tl.randn_like(x), X)


@pytest.mark.parametrize("execution", ["eager", "typed-graph"])
def test_in_a_trainer_each_step_part_and_call_draws_anew(execution):
    class Noisy(nn.Linear):
        def forward(self, x):
            self.seen = tl.cat([self.seen[2:], tl.rand(1), tl.rand(1)])
            return super().forward(x)

    def draws(seed):
        model = Noisy(4, 1)
        model.seen = nn.Buffer(tl.zeros(12))
        run = tl.Trainer(model, tl.mean, optim.SGD(), seed=seed, execution=execution, accumulate=2)
        run.fit(X, steps=3)
        return model.seen.tolist()

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 24
