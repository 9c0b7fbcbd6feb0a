"""The attack where the inputs do not fill their box: in a ball, or on a plane."""

import copy

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.ir._interval import Interval
from torchlean.relaxation._ball import FewPixels, InBall
from torchlean.search._advice import step_values
from torchlean.search._attack import Attack, Leads, _padded, best_leads, gradient
from torchlean.search._equalities import Plane, equalities
from torchlean.search._in_ball import farthest, nearest

_FIRST_STEP, _LAST_STEP = 1.0, 0.02  # of the way to the farthest point
_PLANE_STEPS = 0.3, 0.002  # of the box's width
_MOMENTUM = 0.5


def attack_for(goal: Goal, budget: Budget) -> Attack:
    if goal.entry:
        return _InBall(goal, budget)
    return _OnPlanes(goal, budget) if equalities(goal.constraints) else Attack(goal, budget)


class _Descent:
    """The best point that each row has met, by the worst constraint of its clause."""

    def __init__(self, goal: Goal, points: Array, clause: Array) -> None:
        self._goal, self._members = goal, goal.members[clause]
        self.best, self.margin = points.copy(), np.full(len(points), np.inf)
        self._direction = np.zeros_like(points)

    def uphill(self, points: Array) -> Array:
        values = step_values(self._goal.program, points)
        constraints = np.take_along_axis(_padded(values[-1]), self._members, axis=1)
        better = constraints.max(1) < self.margin
        self.best[better], self.margin[better] = points[better], constraints.max(1)[better]
        worst = np.take_along_axis(self._members, constraints.argmax(1)[:, None], axis=1)
        self._direction *= _MOMENTUM
        self._direction += np.nan_to_num(gradient(self._goal, values, worst))
        return self._direction


class _InBall(Attack):
    """Frank and Wolfe's method: each step goes some of the way to the ball's farthest point."""

    def __init__(self, goal: Goal, budget: Budget) -> None:
        super().__init__(goal, budget)
        rule = goal.program.steps[goal.entry].rule
        assert isinstance(rule, InBall)
        self._rule, self._tables = rule, rule.relax([Interval(self._lower, self._upper)])

    def _descend(self, points: Array, clause: Array, steps: int, reach: Array) -> Leads:
        rule, tables = self._rule, self._tables
        points = nearest(rule, points, tables)
        if self._rounds == 1:
            points[np.unique(clause, return_index=True)[1]] = rule.centre
        descent, blend = _Descent(self._goal, points, clause), points
        for size in np.geomspace(_FIRST_STEP, _LAST_STEP, steps).tolist():
            self._budget.meter.tick()
            blend = blend + size * (farthest(rule, descent.uphill(points), tables) - blend)
            # A blend of a few pixels' changes has more. Of those, the largest are made in full.
            is_sparse = isinstance(rule, FewPixels)
            points = farthest(rule, rule.centre - blend, tables) if is_sparse else blend
        inside = nearest(rule, descent.best, tables)
        return best_leads(self._goal, inside, reach, self._goal.owner[clause])


class _OnPlanes(Attack):
    """It keeps to each clause's equalities, and so leaves them out of the margin."""

    def __init__(self, goal: Goal, budget: Budget) -> None:
        self._equal = [
            equalities([goal.constraints[number] for number in members if number >= 0])
            for members in goal.members.tolist()
        ]
        others = copy.copy(goal)
        others.members = goal.members.copy()
        for members, equal in zip(others.members, self._equal, strict=True):
            members[[n >= 0 and goal.constraints[n] in equal for n in members.tolist()]] = -1
        super().__init__(others, budget)
        self._planes: dict[object, Plane] = {}

    def _plane(self, clause: int) -> Plane:
        region, equal = self._goal.owner[clause], self._equal[clause]
        if (key := (region, frozenset(equal))) not in self._planes:
            self._planes[key] = Plane(list(equal), self._lower[region], self._upper[region])
        return self._planes[key]

    def _descend(self, points: Array, clause: Array, steps: int, reach: Array) -> Leads:
        region, planes = self._goal.owner[clause], list(map(self._plane, clause.tolist()))
        groups = [(plane, np.array([p is plane for p in planes])) for plane in set(planes)]
        points = self._clip(points, region)
        descent = _Descent(self._goal, points, clause)
        for size in np.geomspace(*_PLANE_STEPS, steps).tolist():
            self._budget.meter.tick()
            for plane, rows in groups:
                points[rows] = plane.near(points[rows])
            direction = descent.uphill(points).copy()
            for plane, rows in groups:
                direction[rows] = plane.along(direction[rows])
            points = self._clip(points - size * reach * np.sign(direction), region)

        order = np.argsort(descent.margin)[:4]
        exact = [planes[row].exactly(descent.best[row]) for row in order]
        found = np.array(
            [descent.best[r] if p is None else p for r, p in zip(order, exact, strict=True)]
        )
        values = _padded(step_values(self._goal.program, found)[-1])
        margin = np.take_along_axis(values, self._goal.members[clause[order]], axis=1).max(1)
        margin[[point is None for point in exact]] = np.inf
        best = np.argsort(margin)
        return Leads(found[best], clause[order][best], margin[best], reach[order][best])
