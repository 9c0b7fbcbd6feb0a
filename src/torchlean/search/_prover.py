"""Branch and bound over a goal, with one strategy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes
from torchlean.search._attack import Leads
from torchlean.search._expand import Expansion, expand
from torchlean.search._frontier import LOWER, UPPER, Batch, Frontier
from torchlean.search._rows import cut_columns, fresh_batch
from torchlean.search._strategy import Strategy
from torchlean.search._tree import Tree

_BEST_FIRST_BYTES = 100e6
_POINT_TEST_PERIOD = 6


class Prover:
    def __init__(self, goal: Goal, strategy: Strategy, budget: Budget) -> None:
        self._strategy, self._budget = strategy, budget
        self.tree = Tree(len(goal.regions))
        self.share = 0.0
        self.seconds = 0.0
        self._latest = -np.inf, 0.0
        self.open_clauses = np.arange(len(goal.members))
        self._reset(goal)
        self._rounds = self._from_roots(Cases.roots(goal, 0))

    def _reset(self, goal: Goal) -> None:
        self._goal = goal
        self._frontier = Frontier(min(_BEST_FIRST_BYTES, self._budget.plan.room / 8))
        self.stuck = False
        """Some case cannot be closed in this precision, however it is split."""
        self.finished = False

    @property
    def nbytes(self) -> int:
        # Laying the tree out as a certificate takes several times its own size.
        return self._frontier.nbytes + 5 * self.tree.nbytes

    def shortfall(self) -> tuple[float, float]:
        """The lowest bound of an open case, and what rounding cost the latest one's worst."""
        bound, rounding = self._latest
        return min(self._frontier.lowest(), bound), rounding

    def _note(self, found: Expansion) -> None:
        self.seconds += found.seconds
        if found.left:
            self._latest = float(found.bound[0]), found.rounding

    def advance(self) -> Leads | None:
        """Do one round, if any is left."""
        leads = next(self._rounds, None)
        self.finished = leads is None
        return leads

    def reopen(self, goal: Goal, leaves: list[Cases]) -> None:
        """Go on, in the precision of `goal`, from the leaves that the checker refused."""
        self._reset(goal)
        self.tree.forget(np.concatenate([cases.nodes for cases in leaves]))
        if self.tree.size == self.tree.roots:
            refused = np.concatenate([cases.nodes for cases in leaves])
            self.share = float(self.tree.roots - len(refused))
            self._rounds = self._from_roots(Cases.roots(goal, 0).take(refused))
            return
        self.share = float(self.tree.roots)
        for cases in leaves:
            batch = self._batch(cases)
            for case, position, side in self.tree.ancestry(cases.nodes):
                batch.depth[case] += 1
                self._mark_cuts(batch, case, *goal.program.locate(position), side)
            self.share -= float(np.exp2(-batch.depth).sum())
            for first in range(0, len(cases.nodes), self._strategy.batch):
                part = np.arange(len(cases.nodes))[first : first + self._strategy.batch]
                self._frontier.push(batch.take(part), 0.0)
        self._rounds = self._branch()

    def _from_roots(self, roots: Cases) -> Iterator[Leads]:
        """Each effort starts afresh, on the roots that the one before left open."""
        if len(roots.nodes) > 1 and self._strategy.below.split_inputs:
            # They are cases like any other, and workers can share them.
            for part in np.array_split(np.arange(len(roots.nodes)), min(len(roots.nodes), 4)):
                self._frontier.push(self._batch(roots.take(part)), -np.inf)
            yield from self._branch()
            return
        for effort in self._strategy.root:
            found = expand(self._goal, self._budget, effort, self._batch(roots))
            self._note(found)
            is_left = np.isin(roots.nodes, found.left.cases.nodes)
            if found.left:
                self.open_clauses = np.flatnonzero(found.left.cases.open.any(0))
                yield found.leads
            if not found.left or effort is self._strategy.root[-1]:
                break
            self.tree.record(found.nodes, found.flags, found.claims)
            self.tree.forget(roots.nodes[is_left])
            self.share += found.share
            roots = roots.take(np.flatnonzero(is_left))
        self._absorb(found)
        yield from self._branch()

    def _branch(self) -> Iterator[Leads]:
        def take() -> Batch | None:
            wanted = self._budget.pool.portion(self._frontier.count, self._strategy.batch)
            return self._frontier.pop(wanted)

        work = partial(expand, self._goal, self._budget, self._strategy.below)
        for count, found in enumerate(self._budget.pool.drain(take, work), 1):
            self._note(found)
            self._absorb(found)
            is_due = count % _POINT_TEST_PERIOD == 0 and not self._goal.entry
            if is_due and found.left and not self.stuck:
                lower, upper = found.left.cases.boxes.bounds[0]
                points = np.array([found.leads.points[0], lower[0] / 2 + upper[0] / 2])
                regions = [
                    self._goal.owner[found.leads.clause[0]],
                    self._goal.region_of(found.left.cases.open)[0],
                ]
                self.stuck = not self._provable_at(points, np.array(regions))
            yield found.leads

    def _batch(self, cases: Cases) -> Batch:
        return fresh_batch(self._goal, cases, with_cuts=not self._strategy.below.split_inputs)

    def _absorb(self, found: Expansion) -> None:
        self.tree.record(found.nodes, found.flags, found.claims)
        self.share += found.share
        self.stuck |= not found.splits.possible.all()
        splitting = np.flatnonzero(found.splits.possible)
        # Two pieces make a batch, so that the frontier can mix the worst of several rounds.
        piece = max(1, self._budget.pool.portion(2 * len(splitting), self._strategy.batch) // 4)
        # The worst goes last, which puts it on top when the frontier is a stack.
        for first in reversed(range(0, len(splitting), piece)):
            part = splitting[first : first + piece]
            self._frontier.push(self._halves(found, part), float(found.bound[part[0]]))

    def _halves(self, found: Expansion, index: Array) -> Batch:
        step, element, point, _ = found.splits.take(index)
        starts = np.array([item.start for item in self._goal.program.steps])
        parents = found.left.cases
        first = self.tree.split(parents.nodes[index], starts[step] + element, point)
        batch = found.left.take(index.repeat(2))
        cases = Cases(
            (first[:, None] + [0, 1]).ravel(),
            parents.boxes.take(index).halved(step, element, point),
            batch.cases.open,
        )
        each = np.arange(len(cases.nodes))
        self._mark_cuts(batch, each, step.repeat(2), element.repeat(2), 2 * (each % 2) - 1)
        return batch._replace(cases=cases, depth=batch.depth + 1)

    def _mark_cuts(
        self, batch: Batch, case: Array, step: Array, element: Array, side: Array
    ) -> None:
        for index, span in cut_columns(self._goal.program).items():
            here = step == index
            ends = np.where(side[here] > 0, LOWER, UPPER)
            batch.cuts[case[here], span.start + element[here]] |= ends

    def _provable_at(self, points: Array, regions: Array) -> bool:
        """If a single point cannot be shown safe, no amount of splitting will help."""
        goal = self._goal
        bounds = goal.enclose(Boxes(len(points), {0: Interval(points, points)}), self._budget)
        members = goal.members[self.open_clauses]
        unmet = (bounds.bounds[goal.last].lower[:, members] > 0) & (members >= 0)
        return bool((unmet.any(2) | (goal.owner[self.open_clauses] != regions[:, None])).all())
