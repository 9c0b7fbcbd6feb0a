"""Choosing where to split.

An element's score is what its relaxation costs the bound, plus what it costs the intervals of
later elements, weighted by their own scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Sides, pick, rows
from torchlean.relaxation._pass import BoundPass
from torchlean.search._advice import advice
from torchlean.search._ascent import Evaluation

_DIRECT_INPUT_WEIGHT = 0.1
_INDIRECT_WEIGHT = 1.5


class Splits(NamedTuple):
    step: Array
    element: Array
    point: Array
    possible: Array
    """False where nothing is left to split."""

    def take(self, index: Array) -> "Splits":
        return Splits(*(column[index] for column in self))


class Blame(NamedTuple):
    """How much each earlier element widened some sides of a step, whose boxes are in order."""

    step: int
    sides: Sides
    costs: dict[int, Array]
    """By earlier step: (sides, elements)."""


def input_spread(bounds: BoundPass, box: Array, weight: Array) -> Array:
    """How far each input can move a linear function with these coefficients."""
    lower, upper = bounds.bounds[0]
    spread: Array = np.abs(weight) * rows((upper - lower) / 2, box)
    return spread


def relaxation_gaps(
    bounds: BoundPass, box: Array, weights: dict[int, Array], values: dict[int, Array] | None = None
) -> dict[int, Array]:
    """By splittable step: what relaxing each element may cost each row's bound.

    Given the `values` where the bound is least, it is what splitting the element may gain.
    """
    gaps: dict[int, Array] = {}
    for index in filter(weights.__contains__, bounds.program.nonlinear):
        step = bounds.program.steps[index]
        tables = tuple(rows(table, box) for table in bounds.tables[index])
        if values is None:
            found = advice(step.rule).gaps(weights[index], tables)
        else:
            found = advice(step.rule).gains(
                [values[s] for s in step.sources], weights[index], tables
            )
        for source, gap in zip(step.sources, found, strict=True):
            gaps[source] = gaps[source] + gap if source in gaps else gap
    return gaps


def score(
    bounds: BoundPass, box: Array, found: Evaluation, blames: Sequence[Blame], inputs: bool
) -> dict[int, Array]:
    """By splittable step: (boxes, elements), given the evaluation of one row for each `box`."""
    steps, dtype = bounds.program.steps, bounds.program.dtype
    scores = {s: np.zeros((bounds.count, steps[s].size), dtype) for s in bounds.program.splittable}
    # Where bounds are tightened again, a wide interval matters wherever the minimiser lies in it.
    weights, values = found.weights, None if blames else found.values
    for step, gap in relaxation_gaps(bounds, box, weights, values).items():
        scores[step][box] = gap
    if inputs:
        scores[0][box] += _DIRECT_INPUT_WEIGHT * input_spread(bounds, box, weights[0])
    for step, sides, costs in reversed(blames):
        lower, upper = (pick(end, sides.box, sides.element) for end in bounds.bounds[step])
        stake = _INDIRECT_WEIGHT * scores[step][sides.box, sides.element]
        stake = np.where(upper > lower, stake / (upper - lower), 0)
        owners, first = np.unique(sides.box, return_index=True)
        for earlier, cost in costs.items():
            scores[earlier][owners] += np.add.reduceat(stake[:, None] * cost, first)
    return {step: table[box] for step, table in scores.items()}


def split_inputs(bounds: BoundPass, box: Array, scores: dict[int, Array]) -> Splits:
    lower, upper = _interval(bounds, 0, box)
    middle = lower / 2 + upper / 2
    informed = (scores[0] > 0).any(1, keepdims=True) & np.isfinite(scores[0]).all(1, keepdims=True)
    merit = np.where(informed, scores[0], upper - lower)
    merit = np.where((lower < middle) & (middle < upper), merit, -1)
    element, each = merit.argmax(1), np.arange(len(box))
    return Splits(0 * element, element, middle[each, element], merit[each, element] >= 0)


def split_neurons(bounds: BoundPass, box: Array, scores: dict[int, Array]) -> Splits:
    program, each = bounds.program, np.arange(len(box))
    best = np.zeros(len(box))
    splits = Splits(0 * each, 0 * each, np.zeros(len(box)), best > 0)
    for reader in (program.steps[index] for index in program.nonlinear):
        for position, step in enumerate(reader.sources):
            ends = _interval(bounds, step, box)
            point = advice(reader.rule).split_point(position, ends)
            room = np.minimum(point - ends.lower, ends.upper - point).astype(np.float64)
            # An interval that crosses the point only by its allowance for underflow is not loose.
            loose = (room > 4 * program.arithmetic.absolute) & bounds.finite[box, None]
            # With no score to go by, the most room.
            merit = np.where(loose, np.fmax(scores[step], 0) + 1e-20 * room, 0)
            element = merit.argmax(1)
            better = merit[each, element] > best
            best[better] = merit[each, element][better]
            splits.step[better], splits.element[better] = step, element[better]
            splits.point[better] = point[each, element][better]
    return splits._replace(possible=best > 0)


def _interval(bounds: BoundPass, step: int, box: Array) -> Interval:
    shape = len(box), bounds.program.steps[step].size
    return Interval(*(np.broadcast_to(rows(end, box), shape) for end in bounds.bounds[step]))
