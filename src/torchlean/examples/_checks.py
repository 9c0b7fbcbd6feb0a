"""Numerical checks of factorizations and derivatives, with controls that must fail."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn
from torchlean.examples._run import Run, numbers, require

_TOLERANCE = 1e-6


def _check(name: str, found: Any, wanted: Any, *, agrees: bool = True) -> None:
    error = np.abs(np.asarray(found, float) - np.asarray(wanted, float)).max()
    require(bool(error <= _TOLERANCE) == agrees, f"{name}, with an error of {error:.6f}")
    print(f"[{'PASS' if agrees else 'PASS-NEG'}] {name}: error={error:.6f}")


def _cholesky(matrix: tl.Tensor) -> tl.Tensor:
    columns = []
    for k in range(len(matrix)):
        columns.append(matrix[:, k] * (tl.arange(len(matrix)) >= k) / matrix[k, k].sqrt())
        matrix = matrix - columns[-1][:, None] * columns[-1]
    return tl.stack(columns, 1)


def _qr(matrix: tl.Tensor) -> tuple[tl.Tensor, tl.Tensor]:
    """By Gram and Schmidt. A column that depends on the earlier ones stays 0."""
    columns: list[tl.Tensor] = []
    for column in matrix.mT:
        for earlier in columns:
            column = column - (earlier @ column) * earlier
        length = (column @ column).sqrt()
        columns.append(tl.where(length > _TOLERANCE, column / length, 0))
    q = tl.stack(columns, 1)
    return q, (q.mT @ matrix) * np.triu(np.ones((len(columns),) * 2))


def factorizations(run: Run) -> None:
    definite = tl.tensor([[4, 2, 2], [2, 5, 3], [2, 3, 6]], "float64")
    indefinite, deficient = (tl.tensor([[1, 2], [2, last]], "float64") for last in (1, 4))
    lower, (q, r) = _cholesky(definite), _qr(definite)
    _check("Cholesky: A = L L^T", lower @ lower.mT, definite)
    _check("QR: A = Q R", q @ r, definite)
    _check("QR: Q^T Q = I", q.mT @ q, np.eye(3))
    lower, (q, r) = _cholesky(indefinite), _qr(deficient)
    _check("Cholesky of an indefinite matrix", lower @ lower.mT, indefinite, agrees=False)
    _check("Q^T Q = I for a rank-deficient matrix", q.mT @ q, np.eye(2), agrees=False)


def transcendentals(run: Run) -> None:
    cases: dict[str, tuple[Callable[[tl.Tensor], tl.Tensor], float, float]] = {
        "exp(x)": (lambda x: x.exp(), math.exp(0.5), 1),
        "3x+1": (lambda x: 3 * x + 1, 3, 1),
        "exp(-2x)": (lambda x: (-2 * x).exp(), -2 * math.exp(-1), 2 * math.exp(-1)),
    }
    for name, (function, right, wrong) in cases.items():
        found = tl.grad(function)(tl.tensor(0.5))
        _check(f"d/dx {name} at 0.5 = {right:.6f}", found, right)
        _check(f"d/dx {name} at 0.5 = {wrong:.6f}", found, wrong, agrees=False)


def autograd_transforms(run: Run) -> None:
    x, along, origin = tl.tensor([0.5, -1.2]), tl.tensor([1.0, 0.0]), tl.zeros(2)
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh()).initialize(run.seed)

    def derivative(function: Callable[..., Any], direction: tl.Tensor) -> Callable[..., Any]:
        return lambda point: tl.jvp(function, [point], [direction])[1]

    first = derivative(lambda v: v.tanh(), along)
    shown = {
        "jacobian of x^2": tl.jacobian(lambda v: v * v)(x),
        "hessian of mean(x^2)": tl.hessian(lambda v: (v * v).mean())(x),
        "model jvp": derivative(model, along)(x),
        "model vjp": tl.vjp(model, x)[1](tl.ones(3))[0],
        "model hvp": tl.hvp(lambda v: model(v).square().mean(), [x], [along])[0],
        "gradient after detach": tl.grad(lambda v: v.detach().square().sum())(x),
        "mixed derivative of tanh at 0": derivative(first, 1 - along)(origin),
        "third derivative of tanh at 0": derivative(derivative(first, along), along)(origin),
    }
    for name, value in shown.items():
        print(f"{name} = {numbers(value)}")
