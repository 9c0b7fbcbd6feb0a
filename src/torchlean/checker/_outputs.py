"""Bounds on a network's outputs over a box, without splitting."""

from collections.abc import Iterator, Mapping

import numpy as np

from torchlean._budget import Budget
from torchlean.checker._certificate import Claims
from torchlean.checker._replay import tighten_as_claimed
from torchlean.ir._interval import Interval
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import Boxes, Sides
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.relaxation._program import Program


def output_bounds(
    program: Program, region: Region, linear: bool, hints: Mapping[int, Claims], budget: Budget
) -> Interval:
    """Without `linear`, it is plain intervals. Any `hints` are sound."""
    bounds = BoundPass(program, Boxes.around(region, program), budget)
    for step in steps_to_tighten(bounds):
        if linear:
            bounds.tighten(step, sides_to_tighten(bounds, step))
        if step in hints:
            tighten_as_claimed(bounds, step, hints[step])
    return bounds.bounds[program.output]


def steps_to_tighten(bounds: BoundPass) -> Iterator[int]:
    yield from bounds.sweep()
    yield bounds.program.output


def sides_to_tighten(bounds: BoundPass, step: int) -> Sides:
    whole = np.ones((1, bounds.program.steps[step].size), bool)
    return both_sides(whole if step == bounds.program.output else bounds.loose(step))
