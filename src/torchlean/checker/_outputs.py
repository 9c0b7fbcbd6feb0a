"""Bounds on a network's outputs and layers over boxes, without splitting."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from torchlean._budget import Budget
from torchlean.checker._certificate import Claims
from torchlean.checker._replay import tighten_as_claimed
from torchlean.ir._interval import Interval
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import Boxes, Sides
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.relaxation._program import Program
from torchlean.relaxation._rule import ElementwiseRule


def output_bounds(
    program: Program, region: Region, linear: bool, hints: Mapping[int, Claims], budget: Budget
) -> Interval:
    """Without `linear`, it is plain intervals. Any `hints` are sound."""
    boxes = Boxes.around(region, program)
    return step_bounds(program, boxes, linear, hints, budget)[program.output]


def step_bounds(
    program: Program,
    boxes: Boxes,
    linear: bool,
    hints: Mapping[int, Claims],
    budget: Budget,
    wanted: Collection[int] = (),
) -> list[Interval]:
    """Of every step. Those `wanted` are bounded as tightly as the output."""
    bounds, later = BoundPass(program, boxes, budget), set(wanted)
    for step in steps_to_tighten(bounds):
        if linear:
            whole = step in wanted
            bounds.tighten(step, _all(bounds, step) if whole else sides_to_tighten(bounds, step))
        if step in hints:
            tighten_as_claimed(bounds, step, hints[step])
        later.discard(step)
    for step in sorted(later) * linear:
        # A function of one element has its argument's interval to go by.
        if not isinstance(program.steps[step].rule, ElementwiseRule):
            bounds.tighten(step, _all(bounds, step))
    return bounds.bounds


def steps_to_tighten(bounds: BoundPass) -> Iterator[int]:
    yield from bounds.sweep()
    yield bounds.program.output


def sides_to_tighten(bounds: BoundPass, step: int) -> Sides:
    return _all(bounds, step) if step == bounds.program.output else both_sides(bounds.loose(step))


def _all(bounds: BoundPass, step: int) -> Sides:
    return both_sides(np.ones((bounds.count, bounds.program.steps[step].size), bool))
