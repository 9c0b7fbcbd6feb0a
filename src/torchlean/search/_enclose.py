"""Bounds on a network's outputs over a box, without splitting."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Semantics
from torchlean.checker._boxes import Boxes, Sides
from torchlean.checker._certificate import Claims
from torchlean.checker._lowering import lower
from torchlean.checker._pass import BoundPass, both_sides
from torchlean.checker._program import Program
from torchlean.checker._replay import tighten_as_claimed
from torchlean.ir._graph import Graph
from torchlean.ir._property import Region
from torchlean.ops._rule import Interval
from torchlean.search._arithmetic import FAST
from torchlean.search._tighten import tighten_by_ascent

Method: TypeAlias = Literal["ibp", "crown", "alpha-crown"]

_ITERATIONS, _INNER_ITERATIONS = 20, 10


def enclose_outputs(
    graph: Graph, semantics: Semantics, regions: Sequence[Region], method: Method, budget: Budget
) -> list[Interval]:
    """Only the hints are searched for: every number comes from the checker's own pass."""
    rough = lower(graph, semantics, FAST) if method == "alpha-crown" else None
    program = lower(graph, semantics)
    budget.hold(program.nbytes + (rough.nbytes if rough else 0))
    return enclose_program(program, rough, regions, method != "ibp", budget)


def enclose_program(
    program: Program, rough: Program | None, regions: Sequence[Region], linear: bool, budget: Budget
) -> list[Interval]:
    """Hints are optimised in `rough`, if it is given. Without `linear`, it is plain intervals."""
    found = []
    for region in regions:
        claims = {} if rough is None else _optimised(_over(rough, region, budget))
        bounds = _over(program, region, budget)
        for step in _steps(bounds):
            if linear:
                bounds.tighten(step, _sides(bounds, step))
            tighten_as_claimed(bounds, step, Claims.joined(claims.get(step, [])))
        found.append(bounds.bounds[program.output])
    return found


def _optimised(bounds: BoundPass) -> dict[int, list[Claims]]:
    claims: dict[int, list[Claims]] = {}
    no_cuts = np.zeros((1, 0), np.int8)
    for step in _steps(bounds):
        bounds.tighten(step, _sides(bounds, step))
        iterations = _ITERATIONS if step == bounds.program.output else _INNER_ITERATIONS
        _, found = tighten_by_ascent(bounds, step, _sides(bounds, step), no_cuts, iterations, False)
        claims.setdefault(step, []).extend(found)
    return claims


def _over(program: Program, region: Region, budget: Budget) -> BoundPass:
    return BoundPass(program, Boxes.around(region, program), budget)


def _steps(bounds: BoundPass) -> Iterator[int]:
    yield from bounds.sweep()
    yield bounds.program.output


def _sides(bounds: BoundPass, step: int) -> Sides:
    whole = np.ones((1, bounds.program.steps[step].size), bool)
    return both_sides(whole if step == bounds.program.output else bounds.loose(step))
