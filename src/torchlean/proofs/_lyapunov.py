"""A level set of V from which a controlled system cannot escape, and in which V falls."""

import time
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array
from torchlean.ir._property import Clause
from torchlean.proofs._derivable import obstacle, with_exact_slopes
from torchlean.proofs._proof import (
    Box,
    Proof,
    at_most,
    box_of,
    box_text,
    concluded,
    decided,
    grid,
    number,
    unsafe,
)
from torchlean.proofs._real_graphs import called, sampler, scalar, traced
from torchlean.views._view import BLUE, GREEN, ORANGE, Picture

Function = Callable[..., Any]

_VALUE, _CHANGE, _SQUARED_NORM = range(3)
_SAMPLES, _SIDE = 100_000, 201
_MARGIN = 0.99
"""Of the highest level that the samples allow."""


def lyapunov_graph(
    dynamics: Function, controller: Function | None, v: Function, size: int
) -> tl.Graph:
    """From a state to V, its derivative in time, and the state's squared norm."""
    v = with_exact_slopes(v, size)

    def terms(x: tl.Tensor) -> tl.Tensor:
        value, gradient = tl.value_and_grad(partial(scalar, v))(x)
        control = tl.zeros(1) if controller is None else called(controller, x)
        flow = tl.tensor(dynamics(x, control))
        if flow.numel() != size:
            raise tl.InputError(f"the dynamics give shape {list(flow.shape)} for a state of {size}")
        flow = flow if flow.shape[-1:] == (size,) else flow.reshape(size)
        return tl.stack([value, (gradient * flow).sum(), (x * x).sum()])

    return traced(terms, size)


def within(ends: Array, count: int, random: np.random.Generator) -> Array:
    return random.uniform(ends[:, 0], ends[:, 1], (count, len(ends)))


def on_faces(ends: Array, count: int, random: np.random.Generator) -> Array:
    points, axis = within(ends, count, random), random.integers(len(ends), size=count)
    points[np.arange(count), axis] = ends[axis, random.integers(2, size=count)]
    return points


class Survey:
    """What samples say: the highest level that may hold, and the share of the box below a level."""

    def __init__(self, graph: tl.Graph, box: Box, radius: float, rate: float) -> None:
        self.sample, random, ends = sampler(graph), np.random.default_rng(0), np.array(box, float)
        points = within(ends, _SAMPLES, random)
        self._values, change, norm = self.sample(points).T
        fails = (change + rate * self._values > 0) & (norm >= radius**2)
        boundary = self.sample(on_faces(ends, _SAMPLES // 10, random))[:, _VALUE]
        self.level = float(min(boundary.min(), self._values[fails].min(initial=np.inf)))

    def share(self, level: float) -> float:
        return float(np.mean(self._values <= level))


def stability(
    dynamics: Function,
    controller: Function | None,
    v: Function,
    region: Any,
    *,
    radius: float = 0.1,
    rate: float = 0.1,
    level: float | None = None,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
) -> Proof:
    """That V > 0, and V' ≤ −rate·V where V ≤ level, in `region` outside a ball around 0.

    That level set holds the ball, and lies strictly inside `region`, a pair (lower, upper) for
    each axis. `dynamics(x, u)` gives x', with states and controls along the last axis. Without a
    `level`, it looks for the highest.
    """
    box, ball, decay = box_of("region", region), number("radius", radius), number("rate", rate)
    if not (decay >= 0 and all(low < -ball < 0 < ball < high for low, high in box)):
        raise tl.InputError("the ball must lie inside the region, and the rate must be at least 0")
    graph, deadline = lyapunov_graph(dynamics, controller, v, len(box)), time.monotonic() + timeout
    survey = Survey(graph, box, float(ball), float(decay))
    highest, flaw = survey.level, obstacle("V", v, box)
    while True:
        top = Fraction(f"{_MARGIN * highest:.4g}") if level is None else number("level", level)
        prop = unsafe(graph, *_violations(box, ball, decay, top))
        left = max(deadline - time.monotonic(), 1e-3)
        result = decided(graph, prop, flaw, left, workers)
        if result.witness is None or level is not None:
            break
        highest, _, norm = result.witness.outputs
        if highest <= 0 or norm <= ball**2 or highest > top:
            break
    claim = (
        f"in {box_text(box)}, outside the ball of radius {float(ball)}, V > 0, and V' <= "
        f"-{float(decay)} V where V <= {float(top)}; that level set holds the ball, and does not "
        "touch the boundary"
    )
    picture = Picture(partial(_draw, survey, box, ball, decay, top, result.witness), (5.5, 4.6))
    figures = {"level": float(top), "sampled_share": survey.share(float(top))}
    proof = concluded(claim, graph, prop, result, picture, **figures)
    if result.witness is None:
        return proof
    value, change, _ = result.witness.outputs
    return replace(
        proof, reason=f"At {result.witness.inputs}, V = {value:.6g} and V' = {change:.6g}."
    )


def _violations(
    box: Box, ball: Fraction, rate: Fraction, level: Fraction
) -> list[tuple[Box, list[Clause]]]:
    outside, in_set = at_most({_SQUARED_NORM: -1}, -(ball**2)), at_most({_VALUE: 1}, level)
    too_slow = at_most({_VALUE: -rate, _CHANGE: -1}, 0, strict=True)
    beyond = at_most({_SQUARED_NORM: 1}, ball**2), at_most({_VALUE: -1}, -level)
    faces = [
        [*box[:axis], (end, end), *box[axis + 1 :]] for axis, ends in enumerate(box) for end in ends
    ]
    return [
        (box, [(outside, in_set, too_slow), (outside, at_most({_VALUE: 1}, 0))]),
        ([(-ball, ball)] * len(box), [beyond]),
        *((face, list[Clause]([(in_set,)])) for face in faces),
    ]


def _draw(
    survey: Survey,
    box: Box,
    ball: Fraction,
    rate: Fraction,
    level: Fraction,
    witness: tl.Witness | None,
    figure: Any,
) -> None:
    axes, points = figure.subplots(), grid(box, _SIDE)
    value, change, _ = survey.sample(points).T
    if len(box) == 1:
        axes.plot(points[:, 0], value, color=BLUE)
        axes.axhline(float(level), color=GREEN)
        axes.set(xlabel="x", title="V, and the level")
        return
    x, y = points.T[:2].reshape(2, _SIDE, _SIDE)
    for mask, colour in (
        (value <= float(level), GREEN),
        (change + float(rate) * value > 0, ORANGE),
    ):
        axes.contourf(x, y, mask.reshape(x.shape), [0.5, 1.5], colors=[colour], alpha=0.45)
    axes.contour(x, y, value.reshape(x.shape), 10, colors=BLUE, linewidths=0.6)
    turn = np.linspace(0, 2 * np.pi, 60)
    axes.plot(float(ball) * np.cos(turn), float(ball) * np.sin(turn), color="black")
    axes.set(xlabel="x1", ylabel="x2", title="green: the level set; orange: V falls too slowly")
    if witness is not None:
        axes.plot(*witness.inputs[:2], "kx", clip_on=False)
