"""The best multipliers for a case with nothing left to split, from a linear program."""

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._boxes import Sides, rows
from torchlean.relaxation._pass import BoundPass
from torchlean.search._objectives import Memory, Objectives


def solve_leaf(bounds: BoundPass, row: Objectives) -> tuple[Memory, Array] | None:
    """The program's dual solution, as hints for the row, and the primal point.

    Each constraint of the clause and each split is a linear function gᵢ that must be at most 0.
    The program minimises their maximum; if that is positive, the duals refute the clause.
    """
    from scipy.optimize import linprog  # slow to import, and rarely needed

    lower, upper = (rows(end, row.box)[0].astype(np.float64) for end in bounds.bounds[0])
    radius = (upper - lower) / 2
    real = row.elements[0] >= 0
    groups = [(row.last, row.elements[0, real], np.zeros(real.sum(), bool))]
    position, sign, _ = row.cuts.take(row.box[0])
    steps, elements = bounds.program.locate(position)
    cuts = [np.flatnonzero((steps == step) & (sign != 0)) for step in np.unique(steps[sign != 0])]
    groups += [(int(steps[at[0]]), elements[at], sign[at] > 0) for at in cuts]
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
    duals = (duals / duals.max()).astype(np.float32)
    weights, multipliers = np.zeros_like(row.memory.weights), np.zeros_like(row.memory.multipliers)
    weights[0, real] = duals[: real.sum()]
    multipliers[0, np.concatenate([np.zeros(0, int), *cuts])] = duals[real.sum() :]
    point = lower + radius * (1 + solution.x[:-1])
    return Memory(row.memory.slopes[:, :0], multipliers, weights), point
