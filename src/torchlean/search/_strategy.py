"""Which ways of branching suit a problem. Chosen from its sizes alone."""

from dataclasses import dataclass, replace

import numpy as np

from torchlean._budget import Budget
from torchlean.checker._certificate import BACKWARD, FORWARD, IN_CONE, INHERITED
from torchlean.checker._goal import Goal
from torchlean.checker._replay import batch_size
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._convolution import Convolution
from torchlean.relaxation._program import Program
from torchlean.relaxation._relu import ReluRule

FEW_INPUTS = 24  # splitting inputs comes first up to here,
_SOME_INPUTS = 100  # and gets a share of the time up to here
_FEW_TERMS = 8
_FEW_TIGHTENED = 400
_MOSTLY = 0.8
_WIDE = 10_000  # elements
_COSTLY = 2e9  # neurons × elements
_FORWARD_FROM = 20_000  # neurons
_RETIGHTENING_ELEMENTS = 16_000_000  # of one case's blame table, which is quadratic in the neurons


@dataclass(frozen=True)
class Effort:
    """What to do at a node."""

    clause_iterations: int
    backward: bool = False
    """Tighten every loose element, with default hints."""
    forward: bool = False
    inherits: bool = False
    """Keep the root's intervals and envelopes."""
    in_cone: bool = False
    """Tighten only what the constraints depend on."""
    side_iterations: int = 0
    """For tightening loose elements with hints of their own; 0 leaves that out."""
    most_tightened: int = 0
    """If not 0, that is done for so many elements alone: those that mattered most before."""
    least_stake: float = 0.0
    """At a root, this is left out unless what the last effort passed over has such a share."""
    least_gain: float = 0.0
    """The share of an interval that repays a claim."""
    blame: bool = False
    """Let those hints inform the choice of a split."""
    keeps_stakes: bool = False
    split_inputs: bool = False
    clip: bool = False
    checked_every: int = 1
    """The bounds of a node without claims are handed down only at every so many levels."""
    shaves: bool = False
    """Narrow intervals to the runs that meet the one open clause."""
    lemma_rounds: int = 0
    """If not 0, sides are tightened further by contradiction, with so many rounds of shaving."""
    part_clauses: bool = False
    """Give each clause a tree of its own."""

    def flags(self, inherited: bool) -> int:
        """For `node.tighten`."""
        own = BACKWARD * self.backward + FORWARD * self.forward + INHERITED * inherited
        return own + IN_CONE * (self.backward and self.in_cone)


@dataclass(frozen=True)
class Strategy:
    root: tuple[Effort, ...]
    """Tried in turn before the first split."""
    below: Effort
    batch: int
    refining: tuple[Effort, ...] = ()
    """Each time that a few splits do not settle it, the search drops them and tries the next."""


def free_inputs(goal: Goal) -> int:
    # Fractions are slow to compare, and most fixed inputs have one for both ends.
    boxes = (zip(region.lower, region.upper, strict=True) for region in goal.regions)
    return max(sum(low is not high and low != high for low, high in box) for box in boxes)


def strategies(goal: Goal, budget: Budget) -> list[Strategy]:
    """The most promising first."""
    if goal.entry:  # the halves of a ball's box say little of its points
        return [_on_neurons(goal, budget)]
    free = free_inputs(goal)
    if free <= FEW_INPUTS or _is_combinatorial(goal.program):
        return [_on_inputs(goal, budget), _on_neurons(goal, budget)]
    if free <= _SOME_INPUTS:
        return [_on_neurons(goal, budget), _on_inputs(goal, budget)]
    return [_on_neurons(goal, budget)]


def _is_combinatorial(program: Program) -> bool:
    """One layer of neurons that each read a few inputs, so that splitting these settles them."""
    steps = program.steps
    if program.nonlinear != (2,) or steps[1].sources != (0,):
        return False
    rule = steps[1].rule
    if not isinstance(rule, Affine) or isinstance(rule.parts[0], Convolution):
        return False
    return bool(np.count_nonzero(rule.parts[0].weights) <= _FEW_TERMS * steps[1].size)


def _is_piecewise_linear(program: Program) -> bool:
    """Splits alone then make it linear, with no help from the intervals that follow them."""
    return all(isinstance(program.steps[index].rule, ReluRule) for index in program.nonlinear)


def _is_mostly_relus(program: Program) -> bool:
    """Curves and products are many, and each costs a bound too little to repay shaving."""
    steps = [program.steps[index] for index in program.nonlinear]
    relus = sum(step.size for step in steps if isinstance(step.rule, ReluRule))
    return relus >= _MOSTLY * sum(step.size for step in steps)


def _neurons(goal: Goal) -> int:
    return max(1, sum(goal.program.steps[step].size for step in goal.program.splittable[1:]))


def _is_costly(goal: Goal) -> bool:
    return _neurons(goal) * goal.program.width >= _COSTLY


def _on_inputs(goal: Goal, budget: Budget) -> Strategy:
    below = Effort(
        8,
        backward=True,
        forward=_neurons(goal) >= _FORWARD_FROM and free_inputs(goal) <= FEW_INPUTS,
        in_cone=bool(goal.program.local),
        clip=True,
        split_inputs=True,
        checked_every=3,
    )
    blame_bytes = 32 * _neurons(goal) * goal.program.steps[0].size
    size = budget.plan.fitting(
        min(blame_bytes, int(budget.plan.room / (8 * budget.plan.workers))),
        batch_size(goal, budget),
    )
    return Strategy((replace(below, clause_iterations=16),), below, size)


def _on_neurons(goal: Goal, budget: Budget) -> Strategy:
    """Tightening again after each split pays many times over, where it can be afforded."""
    program, neurons, size = goal.program, _neurons(goal), batch_size(goal, budget)
    inherits = _is_piecewise_linear(program) or program.width > _WIDE
    room = min(_RETIGHTENING_ELEMENTS, budget.plan.room / (64 * budget.plan.workers))
    if neurons**2 > room or program.local:
        root = tuple(replace(effort, part_clauses=True) for effort in _at_a_large_root(goal))
        below = Effort(
            5 if _is_costly(goal) else 10,
            inherits=inherits,
            shaves=_is_mostly_relus(program),
            part_clauses=True,
        )
        return Strategy(root, below, size)
    # On a small network, iterations are cheaper than the cases that they save.
    iterations = min(100, max(20, 4000 // neurons))
    below = Effort(
        iterations,
        inherits=inherits,
        side_iterations=6,
        least_gain=0.002,
        blame=True,
        shaves=_is_mostly_relus(program),
    )
    thorough = Effort(40, backward=True, side_iterations=10, blame=True)
    size = min(size, max(2, int(room / 4 / neurons**2)))
    root = Effort(20, backward=True), thorough
    if not inherits or program.sharp.issuperset(program.splittable):
        return Strategy(root, below, size)
    refining = replace(below, clause_iterations=40, side_iterations=10)
    return Strategy(root, below, size, tuple(replace(refining, lemma_rounds=n) for n in (3, 25)))


def _at_a_large_root(goal: Goal) -> list[Effort]:
    """The cheapest first. Each finds the elements that the next should attend to."""
    program, neurons = goal.program, _neurons(goal)
    every = Effort(20, backward=True, in_cone=bool(program.local), keeps_stakes=True)
    thorough = replace(every, clause_iterations=40, side_iterations=10, least_gain=0.002)
    ladder = [every, replace(thorough, most_tightened=_FEW_TIGHTENED)]
    if not _is_costly(goal):
        return [*ladder, replace(thorough, most_tightened=8 * _FEW_TIGHTENED)]
    few = Effort(40, side_iterations=1, most_tightened=_FEW_TIGHTENED, keeps_stakes=True)
    cheap = [Effort(10, keeps_stakes=True), few]
    # Only small cones make it possible to tighten everything.
    in_cones = sum(
        program.steps[step].size for step in program.local.intersection(program.splittable)
    )
    has_cones = 2 * in_cones > neurons and _is_piecewise_linear(program)
    more = replace(few, most_tightened=4 * _FEW_TIGHTENED, least_stake=0.4)
    return [*cheap, *ladder] if has_cones else [*cheap, more]
