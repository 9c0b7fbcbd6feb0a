"""Looking for a counterexample by sampling and projected gradient descent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._witness import inner_box
from torchlean.floats._rounding import BINARY32
from torchlean.relaxation._boxes import rows
from torchlean.relaxation._pass import scatter
from torchlean.search._advice import advice, step_values
from torchlean.search._optimiser import engine_if_due
from torchlean.search._strategy import FEW_INPUTS

_FIRST_STEP, _LAST_STEP = 0.3, 0.002  # of the box's width
_MOMENTUM = 0.5
_LEADS = 16
_MOST_ELEMENTS = 8_000_000  # of all the steps, in one round of samples


def gradient(
    goal: Goal,
    values: list[Array],
    constraint: Array,
    through: Callable[[int, list[Array], Array], list[Array]] | None = None,
) -> Array:
    """In the input, of one constraint for each row of `values`.

    `through` takes the place of a step's own derivative, given its inputs and its coefficients.
    """
    steps, last = goal.program.steps, goal.last
    ones = np.ones(constraint.shape, values[0].dtype)
    pending = {last: scatter(constraint, ones, steps[last].size)}
    for index in ticking(range(last, 0, -1)):
        if index in pending:
            step = steps[index]
            given = [values[s] for s in step.sources], pending.pop(index)
            parts = through(index, *given) if through else advice(step.rule).gradient(*given)
            for source, part in zip(step.sources, parts, strict=True):
                pending[source] = pending[source] + part if source in pending else part
    return pending.get(0, 0 * values[0])


def clause_margins(goal: Goal, points: Array, region: Array) -> Array:
    """(points, clauses): how far each clause is from being met. At most 0 suggests a witness."""
    margins = _padded(step_values(goal.program, points)[-1])[:, goal.members].max(2)
    return np.where(
        goal.owner == region[:, None], np.minimum(margins, np.finfo(margins.dtype).max), np.inf
    )


def _padded(constraints: Array) -> Array:
    """With NaN counted as not met, and a last column that the padding -1 can point to."""
    padded = np.full((len(constraints), constraints.shape[1] + 1), -np.inf, constraints.dtype)
    np.fmin(constraints, np.inf, out=padded[:, :-1])
    return padded


class Leads(NamedTuple):
    """Points that came close to meeting a clause, best first."""

    points: Array
    clause: Array
    margin: Array
    reach: Array
    """The widths of the boxes that they came from."""


def best_leads(goal: Goal, points: Array, reach: Array, region: Array) -> Leads:
    margins = clause_margins(goal, points, region)
    best = np.argsort(margins.min(1))[:_LEADS]
    return Leads(points[best], margins[best].argmin(1), margins[best].min(1), reach[best])


class Attack:
    head_start = 0.0
    """Seconds that it gets before any prover."""

    def __init__(self, goal: Goal, budget: Budget) -> None:
        self._goal, self._budget = goal, budget
        dtype = goal.program.dtype
        largest = np.finfo(dtype).max / 4
        ends = np.clip([inner_box(region, BINARY32) for region in goal.regions], -largest, largest)
        self._lower, self._upper = ends.astype(dtype).transpose(1, 0, 2)
        self._random = np.random.default_rng(0)
        self._rounds = 0
        self._leads: list[Leads] = []

    def note(self, leads: Leads) -> None:
        """Keep the best of what branch and bound comes across, to descend from later."""
        self._leads = sorted([*self._leads, leads], key=lambda item: item.margin[0])[:4]

    def next_round(self, clauses: Array) -> Leads:
        """The first is short, since most counterexamples are easy."""
        self._rounds += 1
        few_inputs = (self._lower < self._upper).sum(1).max() <= FEW_INPUTS
        if self._rounds == 1:
            samples = 1024 if few_inputs else 32
            return self._restart(
                samples if len(self._lower) == 1 else 4 * len(self._lower), 32, 15, clauses
            )
        if self._leads and self._rounds % 2:
            points, clause, _, reach = map(np.concatenate, zip(*self._leads, strict=True))
            self._leads = []
            return self._descend(points, clause, 30, reach)
        return self._restart(*((8192, 128) if few_inputs else (64, 64)), 40, clauses)

    def _restart(self, samples: int, restarts: int, steps: int, clauses: Array) -> Leads:
        """Descend from the best of many random points, taking `clauses` in turn as the target."""
        goal, regions = self._goal, np.unique(self._goal.owner[clauses])
        least = min(_LEADS, 2 * _MOST_ELEMENTS // goal.program.width + 1)
        affordable = max(_MOST_ELEMENTS // goal.program.width, least, len(regions))
        samples = self._budget.plan.fitting(
            16 * (goal.program.width + goal.members.size), min(samples, affordable)
        )
        region = np.resize(self._random.permutation(regions), samples)
        width = (self._upper - self._lower)[region]
        # A share of the coordinates lands on a face, where linear pieces have their extremes.
        spread = self._random.uniform(0.5, 1.0, (samples, 1)).astype(np.float32)
        unit = 0.5 + spread * (self._random.random(width.shape, np.float32) * 2 - 1)
        unit[: len(regions) * (self._rounds == 1)] = 0.5
        points = self._clip(self._lower[region] + unit * width, region)
        margins = clause_margins(goal, points, region)[:, clauses]
        turn = np.arange(min(restarts, samples, max(affordable // 8, _LEADS)))
        target = np.argsort(margins.min(0))[turn % len(clauses)]
        start = np.argsort(margins, axis=0)[turn // len(clauses), target]
        return self._descend(points[start], clauses[target], steps, width[start])

    def _descend(self, points: Array, clause: Array, steps: int, reach: Array) -> Leads:
        members, region = self._goal.members[clause], self._goal.owner[clause]
        points, sizes = self._clip(points, region), np.geomspace(_FIRST_STEP, _LAST_STEP, steps)
        # Its passes are lighter than those of a bound.
        engine = engine_if_due(self._goal.program, self._budget, len(points) * steps / 4)
        if engine is not None and not engine.has_curves:
            from torchlean.search._engine._attack import descend

            start = [rows(self._lower, region), rows(self._upper, region), reach, points]
            return best_leads(
                self._goal, descend(engine, members, start, sizes, _MOMENTUM), reach, region
            )
        best, best_margin = points.copy(), np.full(len(points), np.inf)
        direction = np.zeros_like(points)
        for size in sizes.tolist():
            self._budget.meter.tick()
            values = step_values(self._goal.program, points)
            constraints = np.take_along_axis(_padded(values[-1]), members, axis=1)
            margin = constraints.max(1)
            better = margin < best_margin
            best[better], best_margin[better] = points[better], margin[better]
            worst = np.take_along_axis(members, constraints.argmax(1)[:, None], axis=1)
            direction *= _MOMENTUM
            direction += gradient(self._goal, values, worst)
            points = self._clip(points - size * reach * np.sign(direction), region)
        return best_leads(self._goal, best, reach, region)

    def _clip(self, points: Array, region: Array) -> Array:
        clipped: Array = np.minimum(
            np.fmax(points, rows(self._lower, region)), rows(self._upper, region)
        )
        return clipped
