"""Choosing where to split."""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._boxes import rows
from torchlean.checker._pass import BoundPass
from torchlean.ops._rule import Interval
from torchlean.search._ascent import knob


class Splits(NamedTuple):
    step: Array
    element: Array
    point: Array
    possible: Array
    """False where nothing is left to split."""

    def take(self, index: Array) -> "Splits":
        return Splits(*(column[index] for column in self))


def relaxation_gaps(bounds: BoundPass, box: Array, weights: dict[int, Array]) -> dict[int, Array]:
    """By splittable step: what relaxing each element may cost each row's bound."""
    gaps: dict[int, Array] = {}
    for index in bounds.program.nonlinear:
        step = bounds.program.steps[index]
        tables = tuple(rows(table, box) for table in bounds.tables[index])
        for source, gap in zip(step.sources, step.rule.gaps(weights[index], tables), strict=True):
            gaps[source] = gaps[source] + gap if source in gaps else gap
    return gaps


def split_inputs(
    bounds: BoundPass, box: Array, weights: dict[int, Array], shares: dict[int, Array]
) -> Splits:
    """Halve the input that contributes most to the widths of the costly relaxations."""
    lower, upper = (np.broadcast_to(rows(e, box), weights[0].shape) for e in bounds.bounds[0])
    middle = lower / 2 + upper / 2
    score = knob("DIRECT", 0.1) * np.abs(weights[0]) * (upper - lower)
    for step, gap in relaxation_gaps(bounds, box, weights).items():
        score += gap if step == 0 else (gap[:, None] @ shares[step][box])[:, 0]
    informed = (score > 0).any(1) & np.isfinite(score).all(1)
    score = np.where(informed[:, None], score, upper - lower)
    score = np.where((lower < middle) & (middle < upper), score, -1)
    element, each = score.argmax(1), np.arange(len(box))
    return Splits(0 * element, element, middle[each, element], score[each, element] >= 0)


def split_neurons(bounds: BoundPass, box: Array, weights: dict[int, Array]) -> Splits:
    """Split the argument whose relaxation costs most."""
    program, each = bounds.program, np.arange(len(box))
    gaps = relaxation_gaps(bounds, box, weights)
    best = np.zeros(len(box))
    splits = Splits(0 * each, 0 * each, np.zeros(len(box)), best > 0)
    for reader in (program.steps[index] for index in program.nonlinear):
        for step in reader.sources:
            ends = Interval(*(np.broadcast_to(rows(e, box), gaps[step].shape) for e in bounds.bounds[step]))
            point = reader.rule.split_point(ends)
            room = np.minimum(point - ends.lower, ends.upper - point)
            # An interval that crosses the point only by its allowance for underflow is not loose.
            worthwhile = (room > 4 * program.arithmetic.absolute) & bounds.finite[box, None]
            # With no gap to go by, the most balanced interval.
            score = np.where(worthwhile, gaps[step] + 1e-12 * room.astype(np.float64), 0)
            element = score.argmax(1)
            better = score[each, element] > best
            best[better] = score[each, element][better]
            splits.step[better], splits.element[better] = step, element[better]
            splits.point[better] = point[each, element][better]
    return splits._replace(possible=best > 0)
