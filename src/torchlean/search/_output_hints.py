"""Optimised hints for bounding a network's outputs over a box."""

import numpy as np

from torchlean._budget import Budget
from torchlean.checker._certificate import Claims
from torchlean.checker._outputs import sides_to_tighten, steps_to_tighten
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._program import Program
from torchlean.search._tighten import tighten_by_ascent

_ITERATIONS, _INNER_ITERATIONS = 20, 10


def output_hints(rough: Program, region: Region, budget: Budget) -> dict[int, Claims]:
    bounds = BoundPass(rough, Boxes.around(region, rough), budget)
    claims: dict[int, list[Claims]] = {}
    no_cuts = np.zeros((1, 0), np.int8)
    for step in steps_to_tighten(bounds):
        bounds.tighten(step, sides_to_tighten(bounds, step))
        iterations = _ITERATIONS if step == rough.output else _INNER_ITERATIONS
        sides = sides_to_tighten(bounds, step)
        _, found = tighten_by_ascent(bounds, step, sides, no_cuts, iterations, False)
        claims.setdefault(step, []).extend(found)
    return {step: Claims.joined(parts) for step, parts in claims.items()}
