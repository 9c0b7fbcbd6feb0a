"""Models as graphs, which are shape-checked, run and bounded."""

from collections.abc import Callable
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean.examples._run import Run, numbers, require
from torchlean.examples._training import train, trainer_for
from torchlean.nn import models


def _describe(name: str, graph: tl.Graph) -> None:
    steps = [f"{node.op}{list(node.shape)}" for node in graph.nodes if node.op != "constant"]
    print(f"{name}: {' -> '.join(steps)}")


def graphspec(run: Run) -> None:
    mlp = nn.MLP(2, 3, 1)
    cnn = models.CNN((1, 8, 8), 2, channels=2)
    residual = nn.Residual(nn.Sequential(nn.Linear(4, 4), nn.ReLU()))
    for name, model, shape in (
        ("mlp", mlp, [2]),
        ("cnn", cnn, [1, 8, 8]),
        ("residual", residual, [4]),
    ):
        _describe(name, tl.trace(model.initialize(run.seed), tl.zeros(1, *shape)))
    x = np.array([[0.5, 0.8], [-0.3, 0.1]], np.float32)
    run.steps, trainer = 3, trainer_for(run, mlp, nn.mse_loss, optim.SGD(0.1))
    train(run, trainer, x, np.array([[1.0], [0.0]]), rows=len(x))


def ir_axis_ops(run: Run) -> None:
    x, other = (tl.rand(2, rows, 4, seed=run.seed + rows) for rows in (3, 5))
    norm = nn.LayerNorm((3, 4))
    functions: dict[str, Callable[..., Any]] = {
        "softmax": lambda v: v.softmax(1),
        "layer_norm": norm,
        "concat": lambda v: tl.cat([v, other], 1),
    }
    for name, function in functions.items():
        _describe(name, graph := tl.trace(function, x))
        result = (function if run.execution == "eager" else graph)(x)
        print(f"  shape={list(result.shape)} first column={numbers(result[0, :, 0])}")


def one_semantic_universe(run: Run) -> None:
    model = nn.MLP(4, 5, 3).initialize(run.seed)
    centre = np.array([0.3, -0.2, 0.1, 0.4], np.float32)
    graph = tl.trace(lambda x: model(x).sum().tanh(), centre)
    low, high = centre - 0.05, centre + 0.05
    lower, upper = tl.bounds(graph, low, high, method="ibp")
    print(f"binary32 at the centre = {graph(centre):.6f}\nbounds = {numbers([lower, upper])}")
    points = run.random.uniform(low, high, (run.samples, 4)).astype(np.float32)
    inside = sum(bool(lower <= graph(point).item() <= upper) for point in points)
    print(f"consistency: {inside}/{run.samples} samples lie within the bounds")
    require(inside == run.samples, "the bounds hold every sample")
