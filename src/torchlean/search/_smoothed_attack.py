"""The attack where true gradients are flat: behind a sign, a comparison or a saturated output."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from torchlean._budget import Budget
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.ir._graph import Graph
from torchlean.ir._property import Constraint, Region
from torchlean.relaxation._gate import Gate
from torchlean.relaxation._program import Program
from torchlean.search._advice import advice, step_values
from torchlean.search._attack import Attack, Leads, _padded, clause_margins, gradient

_KEEP_ORDER = ("softmax", "log_softmax", "sigmoid", "tanh")
_BLURS = 0.05, 0.5  # of the mean size of a step's switches
_FIRST_STEP, _LAST_STEP = 0.5, 0.02  # of the box's width
_MOMENTUM = 0.8
_STEPS = 60
_ELEMENTS = 2_000_000  # of all the rows
_SECONDS_A_SIDE = 1e-9  # for each element of the program, in the plain pass


def before_squashing(graph: Graph, regions: Sequence[Region]) -> Graph | None:
    """The graph up to its last op, if that keeps the order of the outputs and no more is asked."""
    last = graph.nodes[graph.outputs[0]]
    if (
        len(graph.outputs) > 1
        or last.op not in _KEEP_ORDER
        or max(last.shape, default=1) < last.size
    ):
        return None
    constraints = {id(c): c for region in regions for clause in region.clauses for c in clause}
    if not all(map(_asks_for_order, ticking(constraints.values()))):
        return None
    return replace(graph, outputs=last.inputs)


def _asks_for_order(constraint: Constraint) -> bool:
    sides = [variable.side for variable, _ in constraint.terms]
    balance = sum(coefficient.value for _, coefficient in constraint.terms)
    is_comparison = sides == ["Y", "Y"] and balance == constraint.bound.value == 0
    return is_comparison or constraint.on_inputs_only


def has_jumps(program: Program) -> bool:
    return any(isinstance(program.steps[index].rule, Gate) for index in program.nonlinear)


class Smoothed(Attack):
    """Every other round, each gate has the slope of a soft switch. Values are the true ones."""

    def __init__(self, goal: Goal, budget: Budget) -> None:
        super().__init__(goal, budget)
        self._turns = 0
        program = goal.program
        sides = sum(program.steps[step].size for step in program.splittable[1:])
        # A prover's first round cannot be cut short, and on a large network it may never end.
        self.head_start = min(
            sides * program.width * _SECONDS_A_SIDE, 0.75 * budget.deadline.seconds_left
        )

    def next_round(self, clauses: Array) -> Leads:
        self._turns += 1
        goal = self._goal
        rows = int(np.clip(_ELEMENTS // goal.program.width, 2, 64))
        if self._turns % 2 and rows == 64:
            return super().next_round(clauses)
        rows = self._budget.plan.fitting(16 * goal.program.width, rows)
        region = self._random.choice(goal.owner[clauses], rows)
        lower, upper = self._lower[region], self._upper[region]
        points = np.where(self._random.random(lower.shape) < 0.5, lower, upper)
        margins = clause_margins(goal, points, region)[:, clauses]
        # Mostly a clause that is nearly met.
        rank = np.minimum(self._random.geometric(0.3, rows), len(clauses)) - 1
        clause = clauses[np.argsort(margins)[np.arange(rows), rank]]
        return self._follow(
            points, np.where(goal.owner[clause] == region, clause, goal.first_clause[region])
        )

    def _follow(self, points: Array, clause: Array) -> Leads:
        goal, each = self._goal, np.arange(len(points))
        members, region = goal.members[clause], goal.owner[clause]
        reach = (self._upper - self._lower)[region]
        blur = self._random.choice(np.geomspace(*_BLURS, dtype=points.dtype), (len(points), 1))
        best, least, nearest = points.copy(), np.full(len(points), np.inf), clause.copy()
        direction = np.zeros_like(points)
        for size in np.geomspace(_FIRST_STEP, _LAST_STEP, _STEPS).tolist():
            values = step_values(goal.program, points)
            constraints = _padded(values[-1])
            margins = np.where(
                goal.owner == region[:, None], constraints[:, goal.members].max(2), np.inf
            )
            better = margins.min(1) < least
            best[better], least[better] = points[better], margins.min(1)[better]
            nearest[better] = margins.argmin(1)[better]
            if least.min() < 0:
                break
            worst = members[each, np.take_along_axis(constraints, members, 1).argmax(1)]
            slope = _gradient(goal, values, worst, blur)
            scale = np.abs(slope).mean(1, keepdims=True) + np.finfo(slope.dtype).tiny
            direction = _MOMENTUM * direction + slope / scale
            points = self._clip(points - size * reach * np.sign(direction), region)
        order = np.argsort(least)
        return Leads(best[order], nearest[order], least[order], reach[order])


def _gradient(goal: Goal, values: list[Array], constraint: Array, blur: Array) -> Array:
    def through(index: int, inputs: list[Array], weight: Array) -> list[Array]:
        rule = goal.program.steps[index].rule
        if not isinstance(rule, Gate):
            return advice(rule).gradient(inputs, weight)
        switch = rule.switch.values(inputs[-1])
        width = blur * np.abs(switch).mean(1, keepdims=True) + np.finfo(switch.dtype).tiny ** 0.25
        bump = switch * switch
        bump += width * width
        np.divide(weight, bump, out=bump)
        bump *= rule.values(inputs[0]) * (width / np.pi)
        return rule.by_input(weight * (switch > 0) if len(inputs) > 1 else weight, bump)

    return gradient(goal, values, constraint[:, None], through)
