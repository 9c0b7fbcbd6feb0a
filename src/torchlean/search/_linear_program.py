"""The best multipliers for a case with nothing left to split, from a linear program."""

from dataclasses import replace

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._boxes import Sides, rows
from torchlean.relaxation._pass import BoundPass, Hints
from torchlean.search._ascent import Rows
from torchlean.search._frontier import LOWER, UPPER


def solve_leaf(bounds: BoundPass, row: Rows) -> tuple[Rows, Array] | None:
    """The row with the program's dual solution as its hints, and the primal point.

    Each constraint of the clause and each split is a linear function gᵢ that must be at most 0.
    The program minimises their maximum; if that is positive, the duals refute the clause.
    """
    from scipy.optimize import linprog  # slow to import, and rarely needed

    lower, upper = (rows(end, row.box)[0].astype(np.float64) for end in bounds.bounds[0])
    radius = (upper - lower) / 2
    real = row.elements[0] >= 0
    groups = [(row.last, row.elements[0, real], np.zeros(real.sum(), bool))]
    # For each step, the multipliers of its split ends, and whether each end is a lower one.
    cuts = {s: np.nonzero(ends[:, None] & [UPPER, LOWER]) for s, ends in row.sides.items()}
    groups += [(s, row.hints.multipliers[s].element[at], low > 0) for s, (at, low) in cuts.items()]
    slopes, centres = [], []
    for step, element, negate in groups:
        sides = Sides(row.box.repeat(len(element)), element, negate)
        found = bounds.backward(step, sides.box, bounds.objective(step, sides))
        slope = found.weights[0] * radius
        centre = found.bound + np.abs(slope).sum(1)
        if step != row.last:
            low, high = (rows(end, row.box)[0, element] for end in bounds.bounds[step])
            centre = centre + np.where(negate, low, -high)
        slopes.append(slope)
        centres.append(centre)
    slope, centre = np.concatenate(slopes), np.concatenate(centres)
    if not np.isfinite(centre).all():
        return None
    # The solver's tolerances are absolute, so give every function the same range.
    scale = np.abs(slope).sum(1) + np.abs(centre) + np.finfo(np.float64).tiny
    matrix = np.hstack([slope / scale[:, None], -np.ones((len(slope), 1))])
    solution = linprog(
        np.eye(1, matrix.shape[1], len(radius))[0],
        A_ub=matrix,
        b_ub=-centre / scale,
        bounds=[(-1, 1)] * len(radius) + [(None, None)],
        options={"time_limit": max(bounds.budget.deadline.seconds_left, 0)},
    )
    if solution.x is None or not solution.success:
        return None

    duals = np.maximum(-solution.ineqlin.marginals, 0) / scale
    duals = (duals / duals.max()).astype(np.float32).astype(row.weights.dtype)
    first, *rest = np.split(duals, np.cumsum([len(element) for _, element, _ in groups])[:-1])
    weights = np.zeros_like(row.weights)
    weights[0, real] = first
    multipliers = {}
    for (step, (at, is_lower)), size in zip(cuts.items(), rest, strict=True):
        net = np.bincount(at, np.where(is_lower, size, -size)).astype(np.float32)
        multipliers[step] = row.hints.multipliers[step]._replace(value=net.astype(size.dtype))
    point = lower + radius * (1 + solution.x[:-1])
    return replace(row, weights=weights, hints=Hints({}, multipliers)), point
