"""Tightening the arguments of nonlinearities, and noting what their widths are owed to."""

from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._certificate import LOWER_BOUND, UPPER_BOUND, Claims
from torchlean.relaxation._boxes import Sides, pick
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search._ascent import ascend
from torchlean.search._branching import Blame, input_spread, relaxation_gaps
from torchlean.search._rows import side_rows
from torchlean.search._tree import claims_of

_TRIFLE = 3e-4  # of an interval's width


def tighten_by_default(bounds: BoundPass, step: int) -> list[Blame]:
    """What the checker does at a node marked for tightening. Blames the inputs."""
    sides = both_sides(bounds.loose(step))
    if not len(sides.box):
        return []
    bound = np.empty(len(sides.box), bounds.program.dtype)
    reserve(bound.nbytes * bounds.program.steps[0].size)
    spread = np.zeros((len(bound), bounds.program.steps[0].size), bound.dtype)
    for view, chosen, local in bounds.portions(step, sides):
        bound[chosen], weights = view.backward(step, local.box, view.objective(step, local))
        columns = np.ix_(chosen, view.kept[0]) if view.kept else chosen
        spread[columns] = input_spread(view, local.box, weights[0])
    bounds.narrow(step, sides, bound)
    return [Blame(step, sides, {0: spread})]


def tighten_by_ascent(
    bounds: BoundPass, step: int, sides: Sides, cuts: Array, iterations: int, blame: bool
) -> tuple[list[Blame], list[Claims]]:
    """Narrow each side with hints of its own. May blame the earlier relaxations."""
    if step in bounds.program.sharp and not cuts.any():
        return [], []
    if blame or cuts.any():  # their tables have a column for every element
        tasks = ((bounds, sides.take(part)) for part in bounds.chunks(len(sides.box)))
    else:
        tasks = ((view, local) for view, _, local in bounds.portions(step, sides))
    results = list(
        bounds.budget.pool.each(partial(_optimise, step, cuts, iterations, blame), tasks)
    )
    for result in results:
        bounds.narrow(step, result.blame.sides, result.bound)
    return [result.blame for result in results], [result.claims for result in results]


class _Optimised(NamedTuple):
    bound: Array
    blame: Blame
    claims: Claims


def _optimise(
    step: int, cuts: Array, iterations: int, blame: bool, task: tuple[BoundPass, Sides]
) -> _Optimised:
    bounds, sides = task
    lower, upper = (pick(end, sides.box, sides.element) for end in bounds.bounds[step])
    # After splits, a multiplier starts slowly, and that is no sign that it is done.
    trifle = None if cuts.any() or step == bounds.program.output else _TRIFLE * (upper - lower)
    batch, found = ascend(bounds, side_rows(bounds, step, sides, cuts), iterations, np.inf, trifle)
    gains = found.bound > np.where(sides.is_upper, -upper, lower)
    kind = np.where(sides.is_upper, UPPER_BOUND, LOWER_BOUND)
    costs = relaxation_gaps(bounds, sides.box, found.weights) if blame else {}
    if bounds.kept:
        sides = sides._replace(element=bounds.kept[step][sides.element])
    target = bounds.program.steps[step].start + sides.element
    return _Optimised(
        found.bound, Blame(step, sides, costs), claims_of(bounds, batch, found, gains, kind, target)
    )
