"""First steps: tensors, derivatives and training."""

from fractions import Fraction

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._types import Array
from torchlean.examples._run import Run, numbers
from torchlean.examples._training import finish, train, trainer_for


def quickstart_tensors(run: Run) -> None:
    matrix = tl.arange(6).reshape(2, 3)
    shown = {
        "float32": tl.tensor([0.5, 1.5, 2.5]),
        "float64": tl.tensor([0.1, 0.2], "float64"),
        "int64": matrix,
        "transposed": matrix.mT,
        "product": matrix @ matrix.mT,
        "bool": matrix > 2,
        "complex": tl.tensor([1 + 2j]) * 1j,
        "exact": tl.tensor([1, 2], Fraction) / 3,
    }
    for name, value in shown.items():
        print(f"{name}: shape={list(value.shape)} {value.tolist()}")


def quickstart_autograd(run: Run) -> None:
    value, gradient = tl.value_and_grad(lambda x: (x * x).mean())(tl.tensor([1.0, 2.0, 3.0]))
    print(f"mean(x^2) = {value:.6f}\ngradient = {numbers(gradient)}")

    model, x = nn.Linear(2, 1).initialize(run.seed), tl.tensor([0.5, -1.0])
    loss, gradients = tl.value_and_grad(lambda m: nn.mse_loss(m(x), [0.25]))(model)
    print(f"prediction = {numbers(model(x))}\nloss = {loss:.6f}")
    for name, gradient in gradients.items():
        print(f"gradient of {name} = {numbers(gradient)}")


def _target(points: Array) -> Array:
    first, second = points.T
    values: Array = 0.8 * np.maximum(first + second, 0) - 0.4 * np.maximum(second - first, 0) + 0.2
    return values[:, None]


def quickstart_mlp(run: Run) -> None:
    axis = np.linspace(-1, 1, 5, dtype=np.float32)
    x = np.array([(first, second) for first in axis for second in axis])
    heldout = np.array([[0.25, -0.75]], np.float32)

    model = nn.Sequential(nn.Linear(2, run.hidden), nn.ReLU(), nn.Linear(run.hidden, 1))
    trainer = trainer_for(run, model, nn.mse_loss, optim.Adam(lr=0.03))
    print(f"target(heldout) = {_target(heldout).item():.6f}")
    print(f"untrained(heldout) = {model(heldout):.6f}")
    log = train(run, trainer, x, _target(x), rows=len(x), every=25)
    print(f"trained(heldout) = {model(heldout):.6f}")
    finish(run, log, model, heldout)
