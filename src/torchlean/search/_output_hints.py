"""Optimised hints for bounding a network's outputs over a box."""

from torchlean._budget import Budget
from torchlean.checker._certificate import Claims
from torchlean.checker._outputs import sides_to_tighten, steps_to_tighten
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._program import Program
from torchlean.search._objectives import Cuts
from torchlean.search._optimiser import Optimiser
from torchlean.search._tighten import tighten_by_ascent, tighten_by_default

_ITERATIONS, _INNER_ITERATIONS = 20, 10


def output_hints(rough: Program, region: Region, budget: Budget) -> dict[int, Claims]:
    bounds = BoundPass(rough, Boxes.around(region, rough), budget)
    claims: dict[int, list[Claims]] = {}
    optimise = Optimiser(bounds, budget.pool.threads)
    for step in steps_to_tighten(bounds):
        tighten_by_default(optimise, step, sides_to_tighten(bounds, step), blame=False)
        iterations = _ITERATIONS if step == rough.output else _INNER_ITERATIONS
        sides = sides_to_tighten(bounds, step)
        _, found = tighten_by_ascent(optimise, step, sides, Cuts.none(bounds.count), iterations)
        claims.setdefault(step, []).extend(found)
    return {step: Claims.joined(parts) for step, parts in claims.items()}
