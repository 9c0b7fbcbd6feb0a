"""Tightening the arguments of nonlinearities, and noting what their widths are owed to."""

from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._boxes import Sides, pick
from torchlean.checker._certificate import LOWER_BOUND, UPPER_BOUND, Claims
from torchlean.checker._pass import BoundPass, both_sides
from torchlean.search._ascent import ascend
from torchlean.search._branching import Blame, input_spread, relaxation_gaps
from torchlean.search._rows import side_rows
from torchlean.search._tree import claims_of


def tighten_by_default(bounds: BoundPass, step: int) -> list[Blame]:
    """What the checker does at a node marked for tightening. Blames the inputs."""
    sides = both_sides(bounds.loose(step))
    if not len(sides.box):
        return []
    parts = map(sides.take, bounds.chunks(len(sides.box)))
    found = [bounds.backward(step, part.box, bounds.objective(step, part)) for part in parts]
    bounds.narrow(step, sides, np.concatenate([item.bound for item in found]))
    spread = input_spread(bounds, sides.box, np.concatenate([item.weights[0] for item in found]))
    return [Blame(step, sides, {0: spread})]


def tighten_by_ascent(
    bounds: BoundPass, step: int, sides: Sides, cuts: Array, iterations: int, blame: bool
) -> tuple[list[Blame], list[Claims]]:
    """Narrow each side with hints of its own. May blame the earlier relaxations."""
    work = partial(_optimise, bounds, step, cuts, iterations, blame)
    results = list(bounds.budget.each(work, map(sides.take, bounds.chunks(len(sides.box)))))
    for result in results:
        bounds.narrow(step, result.blame.sides, result.bound)
    return [result.blame for result in results], [result.claims for result in results]


class _Optimised(NamedTuple):
    bound: Array
    blame: Blame
    claims: Claims


def _optimise(
    bounds: BoundPass, step: int, cuts: Array, iterations: int, blame: bool, sides: Sides
) -> _Optimised:
    batch, found = ascend(bounds, side_rows(bounds, step, sides, cuts), iterations, np.inf)
    lower, upper = (pick(end, sides.box, sides.element) for end in bounds.bounds[step])
    gains = found.bound > np.where(sides.is_upper, -upper, lower)
    kind = np.where(sides.is_upper, UPPER_BOUND, LOWER_BOUND)
    target = bounds.program.steps[step].start + sides.element
    costs = relaxation_gaps(bounds, sides.box, found.weights) if blame else {}
    return _Optimised(
        found.bound, Blame(step, sides, costs), claims_of(bounds, batch, found, gains, kind, target)
    )
