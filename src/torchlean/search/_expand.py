"""One round of branch and bound: bound a batch of cases, and choose splits for those left open."""

import time
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._certificate import BACKWARD, REFUTATION, Claims
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.relaxation._boxes import rows
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search._ascent import Evaluation, Rows, ascend, evaluate
from torchlean.search._attack import Leads, best_leads
from torchlean.search._branching import Blame, Splits, score, split_inputs, split_neurons
from torchlean.search._frontier import Batch, Memory
from torchlean.search._linear_program import solve_leaf
from torchlean.search._rows import clause_rows, remember
from torchlean.search._strategy import Effort
from torchlean.search._tighten import tighten_by_ascent, tighten_by_default
from torchlean.search._tree import claims_of


class Expansion(NamedTuple):
    nodes: Array
    flags: int
    claims: Claims
    share: float
    """Of the tree that was closed, counting a node at depth d as 2⁻ᵈ."""
    left: Batch
    """The cases still open, worst bound first, as their halves will inherit them."""
    bound: Array
    rounding: float
    """How much of the worst bound is owed to rounding."""
    splits: Splits
    leads: Leads
    seconds: float


def expand(goal: Goal, budget: Budget, effort: Effort, batch: Batch) -> Expansion:
    return _Round(goal, budget, effort, batch).run()


class _Round:
    """Its rows are the open pairs of a case and a clause."""

    def __init__(self, goal: Goal, budget: Budget, effort: Effort, batch: Batch) -> None:
        self._goal, self._effort, self._batch = goal, effort, batch
        self._bounds = BoundPass(goal.program, batch.cases.boxes, budget)
        self._box, self._clause = np.nonzero(batch.cases.open)
        reserve(sum(table.nbytes for table in batch.memory))
        self._memory = Memory(*(table.copy() for table in batch.memory))
        self._claims: list[Claims] = []
        self._blames: list[Blame] = []
        self._rounding = 0.0

    def run(self) -> Expansion:
        started = time.monotonic()
        batch, bounds, box = self._batch, self._bounds, self._box
        self._tighten()
        attempts = [self._refute(part) for part in bounds.chunks(len(box))]
        bound, point = map(np.concatenate, zip(*attempts, strict=True))
        failed = ~(bound > 0) & ~bounds.empty[box]
        at_roots = batch.cases.open & (batch.depth == 0)[:, None]
        failed &= ~self._goal.refuted_exactly(bounds, at_roots)[box, self._clause]

        worst = self._worst_rows(bound, failed)
        splits = self._choose_splits(worst)
        if not self._effort.split_inputs and not splits.possible.all():
            for row in np.flatnonzero(failed & np.isin(box, box[worst[~splits.possible]])).tolist():
                bound[row], point[row] = self._solve_exactly(row) or (bound[row], point[row])
            failed &= ~(bound > 0)
            worst = self._worst_rows(bound, failed)
            splits = self._choose_splits(worst)

        nodes, claims = batch.cases.nodes, Claims.joined(self._claims)
        still_open = np.zeros_like(batch.cases.open)
        still_open[box[failed], self._clause[failed]] = True
        after = batch._replace(
            cases=Cases(nodes, bounds.boxes(), still_open), memory=self._memory.take(failed)
        )
        return Expansion(
            nodes,
            BACKWARD * self._effort.tighten,
            claims.at(nodes[claims.node]),
            float(np.exp2(-batch.depth[~still_open.any(1)]).sum()),
            after.take(box[worst]),
            bound[worst],
            self._rounding,
            splits,
            self._leads(box[failed], point[failed]),
            time.monotonic() - started,
        )

    def _tighten(self) -> None:
        bounds, effort = self._bounds, self._effort
        for step in bounds.sweep():
            if effort.split_inputs:
                self._blames += tighten_by_default(bounds, step)
            elif effort.tighten:
                bounds.tighten(step, both_sides(bounds.loose(step)))
            if effort.side_iterations:
                sides, cuts = both_sides(bounds.loose(step)), self._batch.cuts
                blames, claims = tighten_by_ascent(
                    bounds, step, sides, cuts, effort.side_iterations, effort.blame
                )
                self._blames += blames
                self._claims += claims

    def _rows(self, index: Array | slice) -> Rows:
        box, clause, memory = self._box[index], self._clause[index], self._memory.take(index)
        return clause_rows(self._bounds, self._goal, box, clause, self._batch.cuts, memory)

    def _refute(self, part: slice) -> tuple[Array, Array]:
        batch, found = ascend(self._bounds, self._rows(part), self._effort.clause_iterations, 0)
        remember(self._goal.program, batch, self._memory.take(part))
        self._claim(batch, found, self._clause[part])
        return found.bound, found.values.get(self._goal.entry, found.point)

    def _solve_exactly(self, row: int) -> tuple[float, Array] | None:
        solved = solve_leaf(self._bounds, self._rows(slice(row, row + 1)))
        if solved is None:
            return None
        batch, point = solved
        found = evaluate(self._bounds, batch)
        self._claim(batch, found, self._clause[row : row + 1])
        return found.bound[0], point

    def _claim(self, batch: Rows, found: Evaluation, clause: Array) -> None:
        if (refuted := found.bound > 0).any():
            kind = np.full(len(clause), REFUTATION)
            target = clause - self._goal.first_clause[self._goal.owner[clause]]
            self._claims.append(claims_of(self._bounds, batch, found, refuted, kind, target))

    def _worst_rows(self, bound: Array, failed: Array) -> Array:
        """Each open case's row with the lowest bound, lowest first."""
        ranked = np.flatnonzero(failed)[np.argsort(bound[failed], kind="stable")]
        return ranked[np.sort(np.unique(self._box[ranked], return_index=True)[1])]

    def _choose_splits(self, worst: Array) -> Splits:
        if not len(worst):
            return Splits(worst, worst, worst, worst > 0)
        bounds, box, on_inputs = self._bounds, self._box[worst], self._effort.split_inputs
        found = evaluate(bounds, self._rows(worst))
        charges = (
            (np.abs(w[0]), rows(bounds.slack[s], box[:1])[0]) for s, w in found.weights.items() if s
        )
        self._rounding = float(sum(weight @ slack for weight, slack in charges))
        scores = score(bounds, box, found, self._blames, on_inputs)
        return (split_inputs if on_inputs else split_neurons)(bounds, box, scores)

    def _leads(self, box: Array, points: Array) -> Leads:
        lower, upper = (np.broadcast_to(rows(e, box), points.shape) for e in self._bounds.bounds[0])
        reach, region = upper - lower, self._goal.region_of(self._batch.cases.open)[box]
        if self._effort.split_inputs:
            points, reach = np.vstack([points, lower / 2 + upper / 2]), np.vstack([reach, reach])
        return best_leads(self._goal, points, reach, np.resize(region, len(points)))
