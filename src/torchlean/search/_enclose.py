"""Bounds on a network's outputs over a box, without splitting."""

from typing import Literal, TypeAlias

import numpy as np

from torchlean._budget import Budget
from torchlean.checker._boxes import Boxes
from torchlean.checker._pass import BoundPass, both_sides
from torchlean.checker._program import Program
from torchlean.ops._rule import Interval
from torchlean.search._tighten import tighten_by_ascent

Method: TypeAlias = Literal["ibp", "crown", "alpha-crown"]

_ITERATIONS = 20


def enclose_outputs(program: Program, box: Boxes, method: Method, budget: Budget) -> Interval:
    """Only the hints are searched for: every number comes from the checker's own pass."""
    bounds = BoundPass(program, box, budget)
    no_cuts = np.zeros((1, 0), np.int8)

    def tighten(step: int) -> None:
        whole = np.ones((1, program.steps[step].size), bool)
        if method != "ibp":
            bounds.tighten(
                step, both_sides(whole if step == program.output else bounds.loose(step))
            )
        if method == "alpha-crown":
            sides = both_sides(whole if step == program.output else bounds.loose(step))
            tighten_by_ascent(bounds, step, sides, no_cuts, _ITERATIONS, blame=False)

    for step in bounds.sweep():
        tighten(step)
    tighten(program.output)
    return bounds.bounds[program.output]
