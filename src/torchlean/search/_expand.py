"""One round of branch and bound: bound a batch of cases, and choose splits for those left open."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._boxes import rows
from torchlean.checker._certificate import REFUTATION
from torchlean.checker._goal import Goal
from torchlean.checker._pass import BoundPass, both_sides
from torchlean.checker._replay import Cases
from torchlean.search._ascent import Evaluation, Rows, ascend, evaluate
from torchlean.search._attack import clause_margins
from torchlean.search._branching import Splits, split_inputs, split_neurons
from torchlean.search._frontier import Batch, Memory
from torchlean.search._linear_program import solve_leaf
from torchlean.search._rows import clause_rows, remember
from torchlean.search._tighten import Mapper, optimise_sides, tighten_and_trace
from torchlean.search._tree import Claims, claims_of


@dataclass(frozen=True)
class Effort:
    """What to do at a node."""

    split_inputs: bool
    tighten: bool
    side_iterations: int
    """For optimising each tightened bound; 0 keeps the default hints."""
    clause_iterations: int


class Leads(NamedTuple):
    """Points that came closest to a clause, best first."""

    points: Array
    clause: Array
    margin: Array
    reach: Array
    """The widths of their boxes."""


class Expansion(NamedTuple):
    batch: Batch
    effort: Effort
    claims: list[Claims]
    left: Batch
    """The cases still open, worst bound first, as their halves will inherit them."""
    bound: Array
    splits: Splits
    leads: Leads


class _Attempt(NamedTuple):
    """The outcome for each open (case, clause)."""

    bound: Array
    point: Array
    splits: Splits


def expand(
    goal: Goal, budget: Budget, batch: Batch, effort: Effort, mapper: Mapper = map
) -> Expansion:
    return _Round(goal, budget, batch, effort).run(mapper)


class _Round:
    def __init__(self, goal: Goal, budget: Budget, batch: Batch, effort: Effort) -> None:
        self._goal, self._batch, self._effort = goal, batch, effort
        self._bounds = BoundPass(goal.program, batch.cases.boxes, budget)
        self._claims: list[Claims] = []
        self._shares: dict[int, Array] = {}

    def run(self, mapper: Mapper) -> Expansion:
        batch, bounds = self._batch, self._bounds
        self._tighten(mapper)
        box, clause = np.nonzero(batch.cases.open)
        memory = Memory(*(table.copy() for table in batch.memory))
        attempts = [
            self._refute(box[part], clause[part], Memory(*(table[part] for table in memory)))
            for part in bounds.chunks(len(box))
        ]
        bound, point = (np.concatenate([attempt[i] for attempt in attempts]) for i in (0, 1))
        splits = Splits(*map(np.concatenate, zip(*(a.splits for a in attempts), strict=True)))

        failed = ~(bound > 0) & ~bounds.empty[box]
        if batch.cases.nodes[0] == 0:
            failed &= ~self._goal.refuted_exactly(bounds)[clause]
        still_open = np.zeros_like(batch.cases.open)
        still_open[box[failed], clause[failed]] = True
        after = batch._replace(
            cases=Cases(batch.cases.nodes, bounds.boxes(), still_open),
            memory=Memory(*(table[failed] for table in memory)),
        )
        # Each open case goes by its worst clause.
        ranked = np.flatnonzero(failed)[np.argsort(bound[failed], kind="stable")]
        worst = ranked[np.sort(np.unique(box[ranked], return_index=True)[1])]
        return Expansion(
            batch,
            self._effort,
            self._claims,
            after.take(box[worst]),
            bound[worst],
            splits.take(worst),
            self._leads(box[failed], point[failed]),
        )

    def _tighten(self, mapper: Mapper) -> None:
        bounds, effort, batch = self._bounds, self._effort, self._batch
        for step in bounds.sweep():
            if effort.split_inputs:
                self._shares[step] = tighten_and_trace(bounds, step)
            elif effort.tighten:
                bounds.tighten(step, both_sides(bounds.loose(step)))
            if effort.side_iterations:
                sides = both_sides(bounds.loose(step))
                self._claims += optimise_sides(
                    bounds, step, sides, batch.cases.nodes, batch.cuts, effort.side_iterations, mapper
                )

    def _refute(self, box: Array, clause: Array, memory: Memory) -> _Attempt:
        bounds, effort = self._bounds, self._effort
        batch = clause_rows(bounds, self._goal, box, clause, self._batch.cuts, memory)
        batch = ascend(bounds, batch, effort.clause_iterations, 0)
        remember(bounds.program, batch, memory)
        found = self._claim(batch, clause)
        if effort.split_inputs:
            splits = split_inputs(bounds, box, found.weights, self._shares)
            return _Attempt(found.bound, found.point, splits)
        splits = split_neurons(bounds, box, found.weights)
        for row in np.flatnonzero(~splits.possible & ~(found.bound > 0) & ~bounds.empty[box]):
            solved = solve_leaf(bounds, batch.take(np.arange(len(box)) == row))
            if solved is not None:
                found.bound[row] = self._claim(solved[0], clause[[row]]).bound[0]
                found.point[row] = solved[1]
        return _Attempt(found.bound, found.point, splits)

    def _claim(self, batch: Rows, clause: Array) -> Evaluation:
        found = evaluate(self._bounds, batch)
        refuted = found.bound > 0
        if refuted.any():
            nodes, kind = self._batch.cases.nodes, np.full(len(clause), REFUTATION)
            self._claims.append(claims_of(self._bounds, batch, found, refuted, nodes, kind, clause))
        return found

    def _leads(self, box: Array, points: Array, count: int = 16) -> Leads:
        lower, upper = (np.broadcast_to(rows(e, box), points.shape) for e in self._bounds.bounds[0])
        reach = upper - lower
        if self._effort.split_inputs:
            points, reach = np.vstack([points, lower / 2 + upper / 2]), np.vstack([reach, reach])
        margins = clause_margins(self._goal, points)
        best = np.argsort(margins.min(1))[:count]
        return Leads(points[best], margins[best].argmin(1), margins[best].min(1), reach[best])
