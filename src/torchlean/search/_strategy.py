"""Which ways of branching suit a problem. Chosen from its sizes alone."""

import operator
from dataclasses import dataclass, replace

from torchlean._budget import Budget
from torchlean.checker._goal import Goal
from torchlean.checker._replay import batch_size

FEW_INPUTS = 24  # splitting inputs comes first up to here,
_SOME_INPUTS = 100  # and gets a share of the time up to here
_RETIGHTENING_ELEMENTS = 16_000_000  # of one case's blame table, which is quadratic in the neurons


@dataclass(frozen=True)
class Effort:
    """What to do at a node."""

    clause_iterations: int
    tighten: bool = False
    """Every loose element, with default hints."""
    side_iterations: int = 0
    """For tightening each loose element with hints of its own; 0 leaves that out."""
    split_inputs: bool = False
    blame: bool = False
    """Let the tightening inform the choice of a split."""


@dataclass(frozen=True)
class Strategy:
    root: tuple[Effort, ...]
    """Tried in turn before the first split."""
    below: Effort
    batch: int


def free_inputs(goal: Goal) -> int:
    return max(sum(map(operator.ne, region.lower, region.upper)) for region in goal.regions)


def strategies(goal: Goal, budget: Budget) -> list[Strategy]:
    """The most promising first."""
    if goal.entry:  # the halves of a ball's box say little of its points
        return [_on_neurons(goal, budget)]
    free = free_inputs(goal)
    if free <= FEW_INPUTS:
        return [_on_inputs(goal, budget), _on_neurons(goal, budget)]
    if free <= _SOME_INPUTS:
        return [_on_neurons(goal, budget), _on_inputs(goal, budget)]
    return [_on_neurons(goal, budget)]


def _neurons(goal: Goal) -> int:
    return max(1, sum(goal.program.steps[step].size for step in goal.program.splittable[1:]))


def _on_inputs(goal: Goal, budget: Budget) -> Strategy:
    below = Effort(8, tighten=True, split_inputs=True, blame=True)
    blame_bytes = 32 * _neurons(goal) * goal.program.steps[0].size
    size = budget.plan.fitting(
        min(blame_bytes, int(budget.plan.room / (8 * budget.plan.workers))),
        batch_size(goal, budget),
    )
    return Strategy((replace(below, clause_iterations=16),), below, size)


def _on_neurons(goal: Goal, budget: Budget) -> Strategy:
    """Tightening again after each split pays many times over, where it can be afforded."""
    quick, thorough = Effort(20, tighten=True), Effort(40, tighten=True, side_iterations=10)
    size, table = batch_size(goal, budget), _neurons(goal) ** 2
    room = min(_RETIGHTENING_ELEMENTS, budget.plan.room / (64 * budget.plan.workers))
    if table > room or goal.program.local:
        return Strategy((quick, thorough), Effort(20), size)
    # On a small network, iterations are cheaper than the cases that they save.
    below = Effort(min(100, max(20, 4000 // _neurons(goal))), side_iterations=5, blame=True)
    return Strategy(
        (quick, replace(thorough, blame=True)), below, min(size, max(2, int(room / 4 / table)))
    )
