"""Looking for a counterexample by sampling and projected gradient descent."""

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._pass import scatter

_FIRST_STEP, _LAST_STEP = 0.3, 0.002  # of the box's width
_MOMENTUM = 0.5


def run(goal: Goal, points: Array) -> list[Array]:
    """Every step's value at these inputs."""
    values = [points]
    for step in goal.program.steps[1:]:
        value = step.rule.evaluate([values[source] for source in step.sources])
        values.append(np.broadcast_to(value, (len(points), step.size)))
    return values


def clause_margins(goal: Goal, points: Array) -> Array:
    """(points, clauses): how far each clause is from being met. At most 0 suggests a witness."""
    return _padded(run(goal, points)[-1])[:, goal.members].max(2)


def _padded(constraints: Array) -> Array:
    """With NaN counted as not met, and a last column that the padding -1 can point to."""
    padded = np.full((len(constraints), constraints.shape[1] + 1), -np.inf, constraints.dtype)
    np.fmin(constraints, np.inf, out=padded[:, :-1])
    return padded


class Attack:
    def __init__(self, goal: Goal, lower: Array, upper: Array, budget: Budget) -> None:
        self._goal, self._budget = goal, budget
        largest = np.finfo(goal.program.dtype).max / 4
        self._lower, self._upper = (
            np.clip(end, -largest, largest).astype(goal.program.dtype) for end in (lower, upper)
        )
        self._random = np.random.default_rng(0)
        self._bytes_each = 4 * lower.itemsize * (goal.program.width + goal.members.size)

    def sample(self, samples: int, restarts: int, steps: int, clauses: Array) -> tuple[Array, Array]:
        """Descend from the best of many random points, taking `clauses` in turn as the target."""
        samples = self._budget.fitting(self._bytes_each, samples)
        # A share of the coordinates lands on a face, where linear pieces have their extremes.
        spread = self._random.uniform(0.5, 1.0, (samples, 1)).astype(np.float32)
        unit = self._random.random((samples, len(self._lower)), np.float32) * 2 - 1
        unit = np.clip(0.5 + spread * unit, 0, 1)
        unit[0] = 0.5
        points = self._clip(self._lower + unit * (self._upper - self._lower))
        margins = clause_margins(self._goal, points)[:, clauses]
        ranked = np.argsort(margins.min(0))
        turn = np.arange(min(restarts, samples))
        target = ranked[turn % len(ranked)]
        start = np.argsort(margins, axis=0)[turn // len(ranked), target]
        return self.descend(points[start], clauses[target], steps, self._upper - self._lower)

    def descend(self, points: Array, clause: Array, steps: int, reach: Array) -> tuple[Array, Array]:
        """The best point met on each path, and its margin."""
        members = self._goal.members[clause]
        points = self._clip(points)
        best, best_margin = points.copy(), np.full(len(points), np.inf)
        direction = np.zeros_like(points)
        for size in np.geomspace(_FIRST_STEP, _LAST_STEP, steps).tolist():
            self._budget.tick()
            values = run(self._goal, points)
            constraints = np.take_along_axis(_padded(values[-1]), members, axis=1)
            margin = constraints.max(1)
            better = margin < best_margin
            best[better], best_margin[better] = points[better], margin[better]
            worst = np.take_along_axis(members, constraints.argmax(1)[:, None], axis=1)
            direction *= _MOMENTUM
            direction += self._gradient(values, worst)
            points = self._clip(points - size * reach * np.sign(np.nan_to_num(direction)))
        return best, best_margin

    def _clip(self, points: Array) -> Array:
        clipped: Array = np.minimum(np.fmax(points, self._lower), self._upper)
        return clipped

    def _gradient(self, values: list[Array], constraint: Array) -> Array:
        steps, last = self._goal.program.steps, self._goal.last
        ones = np.ones(constraint.shape, values[0].dtype)
        pending = {last: scatter(constraint, ones, steps[last].size)}
        for index in range(last, 0, -1):
            if index in pending:
                step = steps[index]
                parts = step.rule.gradient([values[s] for s in step.sources], pending.pop(index))
                for source, part in zip(step.sources, parts, strict=True):
                    pending[source] = pending[source] + part if source in pending else part
        return pending.get(0, 0 * values[0])
