"""Fit a small ReLU network to a function on a grid."""

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._types import Array
from torchlean.examples._runtime import Runtime

_REPORT_EVERY = 25


def target(points: Array) -> Array:
    first, second = points.T
    values: Array = 0.8 * np.maximum(first + second, 0) - 0.4 * np.maximum(second - first, 0) + 0.2
    return values[:, None]


def quickstart_mlp(runtime: Runtime, steps: int) -> None:
    axis = np.linspace(-1, 1, 5, dtype=np.float32)
    x = np.array([(first, second) for first in axis for second in axis])
    y, heldout = target(x), np.array([[0.25, -0.75]], np.float32)

    model = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1)).initialize(runtime.seed)
    trainer = tl.Trainer(model, nn.mse_loss, optim.Adam(lr=0.03), execution=runtime.execution)
    print(f"target(heldout) = {target(heldout).item():.6f}")
    print(f"untrained(heldout) = {model(heldout):.6f}")

    before = nn.mse_loss(model(x), y)
    for step in range(steps):
        loss = trainer.step(x, y)
        if step % _REPORT_EVERY == 0:
            print(f"step {step}: loss={loss:.6f}")
    print(runtime.summary(steps, before.item(), nn.mse_loss(model(x), y).item()))
    print(f"trained(heldout) = {model(heldout):.6f}")
