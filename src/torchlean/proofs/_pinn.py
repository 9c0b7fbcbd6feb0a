"""The residual of a physics-informed network, over its whole domain."""

import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array
from torchlean.proofs._derivable import obstacle, takes_a_logarithm, with_exact_slopes
from torchlean.proofs._formula import PI, Formula
from torchlean.proofs._proof import (
    Box,
    Proof,
    above,
    below,
    box_of,
    box_text,
    concluded,
    decided,
    grid,
    number,
    unsafe,
)
from torchlean.proofs._real_graphs import sampler, scalar, traced
from torchlean.views._view import BLUE, ORANGE, Picture

_AXES = {"x": 0, "y": 1, "t": 1}
DERIVATIVES = {"u": (0, 0)} | {
    f"u{joint}{letter * order}": (axis, order)
    for letter, axis in _AXES.items()
    for order in (1, 2)
    for joint in ("", "_")
}
"""Each name's axis and order."""
_SIDES = {1: 4001, 2: 301}
_LEAST_BOUND = 1e-6


def _order(formula: Formula) -> int:
    return max((DERIVATIVES[name][1] for name in formula.names & DERIVATIVES.keys()), default=0)


def residual_obstacle(model: Callable[..., Any], formula: Formula, box: Box) -> str:
    """Why the formula's derivatives may not be those of the model, or nothing."""
    return obstacle("the network", model, box, _order(formula)) if _order(formula) else ""


def residual_graph(model: Callable[..., Any], formula: Formula, axes: int) -> tl.Graph:
    """From the coordinates, and then π if the formula names it."""
    for name in sorted(formula.names - {"pi"}):
        if (_AXES[name] if name in _AXES else DERIVATIVES[name][0]) >= axes:
            raise tl.InputError(f"{name} needs a second axis")
    if order := _order(formula):
        model = with_exact_slopes(model, axes, order)
    may_be_undefined = order and takes_a_logarithm(model, axes)

    def derivative(axis: int, order: int, point: tl.Tensor) -> tl.Tensor:
        if not order:
            return scalar(model, point)
        return tl.tensor(tl.grad(partial(derivative, axis, order - 1))(point)[axis])

    def residual(inputs: tl.Tensor) -> tl.Tensor:
        values = {
            name: inputs[axis]
            for name, axis in (_AXES | {"pi": axes}).items()
            if name in formula.names
        }
        for name in sorted(formula.names & DERIVATIVES.keys()):
            axis, order = DERIVATIVES[name]
            values[name] = derivative(axis, order, inputs[:axes])
        found = formula(values).reshape(1)
        return found + 0 * scalar(model, inputs[:axes]) if may_be_undefined else found

    return traced(residual, axes + ("pi" in formula.names))


def residual_bound(
    model: Callable[..., Any],
    pde: str,
    domain: Any,
    *,
    bound: float | None = None,
    factor: float = 2.0,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
) -> Proof:
    """That |pde| ≤ `bound` on all of `domain`, a pair (lower, upper) for each of one or two axes.

    `model` is a module or a Graph, from the coordinates to u. `pde` is a formula in `u`, `u_x`,
    `u_xx`, the same in `t` or `y` for the second axis, and the coordinates. Without `bound`, it is
    `factor` times the largest residual found.
    """
    box = box_of("domain", domain)
    if len(box) not in _SIDES or not factor > 1:
        raise tl.InputError("the domain must have one or two axes, and the factor must exceed 1")
    formula = Formula(pde, [*DERIVATIVES, *_AXES])
    graph, inputs = residual_graph(model, formula, len(box)), box + [PI] * ("pi" in formula.names)
    points = grid(box, _SIDES[len(box)])
    residuals = sampler(graph)(
        np.pad(points, [(0, 0), (0, len(inputs) - len(box))], constant_values=np.pi)
    )
    if not np.isfinite(residuals).all():
        raise tl.InputError(
            f"the residual is not finite at {points[np.isfinite(residuals).argmin()]}"
        )
    largest, deadline = float(np.abs(residuals).max()), time.monotonic() + timeout
    flaw = residual_obstacle(model, formula, box)
    while True:
        guess = Fraction(f"{max(factor * largest, _LEAST_BOUND):.3g}")
        limit = guess if bound is None else number("bound", bound)
        prop = unsafe(graph, (inputs, [(above(0, limit),), (below(0, -limit),)]))
        left = max(deadline - time.monotonic(), 1e-3)
        result = decided(graph, prop, flaw, left, workers)
        if result.witness is None or bound is not None:
            break
        largest = max(largest * factor**0.1, float(np.abs(result.witness.outputs).max()))
    claim = f"|{pde}| <= {float(limit)} on {box_text(box)}"
    picture = Picture(partial(_draw, box, residuals[:, 0], float(limit), result.witness))
    return concluded(
        claim, graph, prop, result, picture, bound=float(limit), sampled_residual=largest
    )


def _draw(
    box: Box, residuals: Array, bound: float, witness: tl.Witness | None, figure: Any
) -> None:
    axes, ends = figure.subplots(), np.array(box, float)
    axes.set(xlabel="x", title=f"the residual, and its bound ±{bound:g}")
    if len(box) == 1:
        axes.plot(grid(box, len(residuals)), residuals, color=BLUE)
        axes.hlines([-bound, bound], *ends[0], ORANGE)
    else:
        table, scale = residuals.reshape(_SIDES[2], -1).T, {"vmin": -bound, "vmax": bound}
        image = axes.imshow(
            table, "RdBu_r", aspect="auto", origin="lower", extent=ends.ravel(), **scale
        )
        figure.colorbar(image)
        axes.set_ylabel("t or y")
    if witness is not None:
        axes.plot(*np.append(witness.inputs[: len(box)], witness.outputs)[:2], "kx", clip_on=False)
