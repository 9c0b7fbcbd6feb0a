"""Tightening the arguments of nonlinearities, with default or with optimised hints."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._boxes import Sides, rows
from torchlean.checker._certificate import LOWER_BOUND, UPPER_BOUND
from torchlean.checker._pass import BoundPass, both_sides
from torchlean.search._ascent import ascend, evaluate
from torchlean.search._rows import side_rows
from torchlean.search._tree import Claims, claims_of


class Tightened(NamedTuple):
    sides: Sides
    bound: Array
    claims: Claims


Mapper = Callable[[Callable[[Sides], Tightened], Iterable[Sides]], Iterable[Tightened]]


def tighten_and_trace(bounds: BoundPass, step: int) -> Array:
    """As the checker's default; returns (boxes, elements, inputs): each input's share of a width."""
    loose = bounds.loose(step)
    sides = both_sides(loose)
    width = bounds.bounds[0].upper - bounds.bounds[0].lower
    shares = np.zeros((*loose.shape, width.shape[1]), width.dtype)
    if len(sides.box):
        parts = map(sides.take, bounds.chunks(len(sides.box)))
        found = [bounds.backward(step, part.box, bounds.objective(step, part)) for part in parts]
        bounds.narrow(step, sides, np.concatenate([item.bound for item in found]))
        slope = np.abs(np.concatenate([item.weights[0] for item in found]))
        spread = (slope[::2] + slope[1::2]) * rows(width, sides.box[::2])
        shares[loose] = spread / (spread.sum(1, keepdims=True) + np.finfo(width.dtype).tiny)
    return shares


def optimise_sides(
    bounds: BoundPass,
    step: int,
    sides: Sides,
    nodes: Array,
    cuts: Array,
    iterations: int,
    mapper: Mapper = map,
) -> list[Claims]:
    """Narrow these sides with hints of their own."""

    def work(part: Sides) -> Tightened:
        batch = ascend(bounds, side_rows(bounds, step, part, cuts), iterations, np.inf)
        found = evaluate(bounds, batch)
        lower, upper = (
            end[part.box if len(end) > 1 else 0, part.element] for end in bounds.bounds[step]
        )
        gains = found.bound > np.where(part.is_upper, -upper, lower)
        kind = np.where(part.is_upper, UPPER_BOUND, LOWER_BOUND)
        target = bounds.program.steps[step].start + part.element
        return Tightened(part, found.bound, claims_of(bounds, batch, found, gains, nodes, kind, target))

    if not any(index < step for index in bounds.program.nonlinear):
        return []
    results = list(mapper(work, map(sides.take, bounds.chunks(len(sides.box)))))
    for result in results:
        bounds.narrow(step, result.sides, result.bound)
    return [result.claims for result in results]
