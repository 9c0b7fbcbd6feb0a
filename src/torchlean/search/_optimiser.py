"""Optimising objectives in machine code where that repays it, and otherwise with the plain pass."""

import sys
from typing import TYPE_CHECKING

import numpy as np

from torchlean._budget import Budget
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._program import Program
from torchlean.search._objectives import Objectives, Outcome
from torchlean.search._plain import confirm, optimise_plainly

if TYPE_CHECKING:
    from torchlean.search._engine._driver import Engine, Runner

_LOADING_SECONDS, _COMPILING_SECONDS = 0.1, 1.0
_SECONDS_AN_ELEMENT, _SECONDS_A_WEIGHT = 1e-8, 1e-10  # of one row, in one plain iteration
_BYTES_AN_ELEMENT = 1000  # about the most that the engine takes


def engine_if_due(program: Program, budget: Budget, passes: float) -> "Engine | None":
    """It is due once the job, with so many more plain passes, has taken what starting it does."""
    if program.dtype != np.float32 or budget.device != "cpu":
        return None
    if program.width * _BYTES_AN_ELEMENT > budget.plan.room:
        return None
    driver = sys.modules.get("torchlean.search._engine._driver")
    if driver is None or not driver.kernels.cache_info().currsize:
        of_a_pass = program.width * _SECONDS_AN_ELEMENT + program.weights * _SECONDS_A_WEIGHT
        seconds = budget.deadline.elapsed + passes * of_a_pass
        if seconds < _LOADING_SECONDS:
            return None
        from torchlean.search._engine._machine_code import is_stored

        if seconds < _COMPILING_SECONDS and not is_stored():
            return None
    from torchlean.search._engine._driver import engine_for

    return engine_for(program)


class Optimiser:
    def __init__(self, bounds: BoundPass, threads: int = 1) -> None:
        self.bounds, self._threads = bounds, threads
        self._runner: Runner | None = None

    def on(self, bounds: BoundPass) -> "Optimiser":
        return Optimiser(bounds, self._threads)

    @property
    def can_probe(self) -> bool:
        """Only the engine can."""
        return self._runner is not None

    def __call__(self, asked: Objectives) -> Outcome:
        """Its memory is left where the optimisation ended."""
        bounds = self.bounds
        if self._runner is None:
            passes = len(asked.box) * asked.iterations
            if (engine := engine_if_due(bounds.program, bounds.budget, passes)) is None:
                return optimise_plainly(bounds, asked)
            from torchlean.search._engine._driver import Runner

            self._runner = Runner(engine, bounds)
        found = self._runner.optimise(asked, self._threads)
        if self._runner.engine.has_curves and asked.has_slopes:
            confirm(bounds, asked, found)
        return found
