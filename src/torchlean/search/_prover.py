"""Branch and bound over one region, with one strategy and in one precision."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from torchlean._budget import Budget, OutOfMemory
from torchlean._types import Array
from torchlean.checker._boxes import Boxes
from torchlean.ops._rule import Interval
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases, batch_size
from torchlean.search._ascent import knob
from torchlean.search._expand import Effort, Expansion, Leads, expand
from torchlean.search._frontier import Batch, Frontier
from torchlean.search._rows import cut_columns, fresh_batch
from torchlean.search._tree import Tree

_BEST_FIRST_BYTES = 100e6
_POINT_TEST_PERIOD = 8


@dataclass(frozen=True)
class Strategy:
    root: tuple[Effort, ...]
    """Tried in turn before the first split."""
    below: Effort


_ON_INPUTS = Effort(split_inputs=True, tighten=True, side_iterations=0, clause_iterations=knob("II", 6))
SPLIT_INPUTS = Strategy((replace(_ON_INPUTS, clause_iterations=12),), _ON_INPUTS)
SPLIT_NEURONS = Strategy(
    (Effort(False, True, 0, 20), Effort(False, True, knob("RI", 20), 50)),
    Effort(False, bool(knob("NT", 0)), knob("NS", 0), knob("NI", 12)),
)


class Prover:
    def __init__(self, goal: Goal, strategy: Strategy, budget: Budget) -> None:
        self.goal, self.strategy, self._budget = goal, strategy, budget
        self.tree = Tree()
        self.share = 0.0
        """Of the tree that is closed, counting a node at depth d as 2⁻ᵈ."""
        self.stuck = False
        """Some case cannot be closed in this precision, however it is split."""
        self.finished = False
        self.open_clauses = np.arange(len(goal.members))
        self._frontier = Frontier(min(_BEST_FIRST_BYTES, budget.memory / 8))
        self._size = batch_size(goal, budget)

    @property
    def nbytes(self) -> int:
        # Laying the tree out as a certificate takes several times its own size.
        return self._frontier.nbytes + 5 * self.tree.nbytes

    def from_root(self) -> Iterator[Leads]:
        root = self._batch(Cases.root(self.goal, 0))
        for effort in self.strategy.root:
            found = expand(self.goal, self._budget, root, effort, self._budget.map)
            if not found.left:
                break
            self.open_clauses = np.flatnonzero(found.left.cases.open[0])
            yield found.leads
        self._absorb(found)
        yield from self._branch()

    def again(self, goal: Goal, leaves: list[Cases]) -> Iterator[Leads]:
        """Go on in another precision, from the leaves that the checker refused."""
        self.goal, self.stuck, self.finished = goal, False, False
        self._size = batch_size(goal, self._budget)
        self._frontier = Frontier(min(_BEST_FIRST_BYTES, self._budget.memory / 8))
        self.tree.forget(np.concatenate([cases.nodes for cases in leaves]))
        if leaves[0].nodes[0] == 0:
            yield from self.from_root()
            return
        for cases in leaves:
            self._frontier.push(self._restored(cases), 0.0)
        yield from self._branch()

    def _batch(self, cases: Cases) -> Batch:
        return fresh_batch(self.goal, cases, with_cuts=not self.strategy.below.split_inputs)

    def _restored(self, cases: Cases) -> Batch:
        batch = self._batch(cases)
        for case, position, side in self.tree.ancestry(cases.nodes):
            batch.depth[case] += 1
            self._mark_cuts(batch, case, *self.goal.program.locate(position), side)
        return batch

    def _mark_cuts(self, batch: Batch, case: Array, step: Array, element: Array, side: Array) -> None:
        for index, span in cut_columns(self.goal.program).items():
            here = step == index
            batch.cuts[case[here], span.start + element[here]] = side[here]

    def _branch(self) -> Iterator[Leads]:
        def take() -> Batch | None:
            return self._frontier.pop(self._size)

        def work(batch: Batch) -> Expansion:
            return expand(self.goal, self._budget, batch, self.strategy.below)

        for count, found in enumerate(self._budget.drain(take, work), 1):
            self._absorb(found)
            if count % _POINT_TEST_PERIOD == 0 and len(found.leads.points):
                self.stuck |= not self._provable_at(found.leads.points[0])
            yield found.leads
        self.finished = True

    def _absorb(self, found: Expansion) -> None:
        nodes = found.batch.cases.nodes
        self.tree.record(nodes if found.effort.tighten else nodes[:0], found.claims)
        self.share += np.exp2(-found.batch.depth).sum() - np.exp2(-found.left.depth).sum()
        self.stuck |= not found.splits.possible.all()
        splitting = np.flatnonzero(found.splits.possible)
        # Best bound first, so that the worst ends on top when the frontier is a stack.
        pieces = -(-4 * len(splitting) // max(self._size, 4))
        for part in reversed(np.array_split(splitting, pieces) if pieces else []):
            self._frontier.push(self._halves(found, part), float(found.bound[part[0]]))

    def _halves(self, found: Expansion, index: Array) -> Batch:
        step, element, point, _ = found.splits.take(index)
        starts = np.array([item.start for item in self.goal.program.steps])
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

    def _provable_at(self, point: Array) -> bool:
        """If not even one point can be shown safe, no amount of splitting will help."""
        bounds = self.goal.enclose(Boxes(1, {0: Interval(point[None], point[None])}), self._budget)
        unmet = np.append(bounds.bounds[self.goal.last].lower[0] > 0, False)
        return bool(unmet[self.goal.members[self.open_clauses]].any(1).all())
