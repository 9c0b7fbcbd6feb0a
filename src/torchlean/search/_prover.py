"""Branch and bound over a goal, with one strategy."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._pass import Inheritance
from torchlean.search._attack import Leads
from torchlean.search._expand import Expansion, expand
from torchlean.search._frontier import Batch, Frontier
from torchlean.search._optimiser import engine_if_due
from torchlean.search._strategy import Effort, Strategy
from torchlean.search._tree import Tree

_BEST_FIRST_BYTES = 100e6
_FIRST_POINT_TEST, _POINT_TEST_PERIOD = 8, 64
_FUTILE = 0.05  # of the tree
_FEW_CASES = 16  # which cost about as much as refining the root
_AT_A_POINT = Effort(60, backward=True)


def _repays(effort: Effort, last: Effort, stakes: Array) -> bool:
    if not effort.least_stake:
        return True
    passed_over = np.sort(stakes)[:, : -last.most_tightened].sum(1)
    return not (passed_over < effort.least_stake * stakes.sum(1)).all()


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
        self._inherited: Inheritance | None = None
        self._frontier = Frontier(min(_BEST_FIRST_BYTES, self._budget.plan.room / 8))
        self.stuck = False
        """Some case cannot be closed in this precision, however it is split."""
        self.finished = False

    @property
    def nbytes(self) -> int:
        # Laying the tree out as a certificate takes several times its own size.
        return self._frontier.nbytes + 5 * self.tree.nbytes

    @property
    def _batch_size(self) -> int:
        return self._frontier.easing(self._strategy.batch)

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

    def drop_if_futile(self) -> None:
        """Splits that closed next to nothing would only be more cases in the next precision."""
        if self.stuck and self.share < _FUTILE * self.tree.roots:
            self.tree, self.share = Tree(self.tree.roots), 0.0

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
            for case, *split in self.tree.ancestry(cases.nodes):
                batch.depth[case] += 1
                batch = batch.cut(goal, case, *split)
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
        batch = self._batch(roots)
        for effort, following in zip_longest(self._strategy.root, self._strategy.root[1:]):
            found = expand(self._goal, self._budget, effort, None, batch)
            self._note(found)
            is_left = np.isin(np.arange(len(roots.nodes)), found.left.cases.nodes)
            if found.left:
                self.open_clauses = np.flatnonzero(found.left.cases.open.any(0))
                yield found.leads
            if not found.left or not (following and _repays(following, effort, found.left.stakes)):
                break
            self.tree.graft(found.tree, found.nodes)
            self.tree.forget(roots.nodes[is_left])
            self.share += found.share
            roots = roots.take(np.flatnonzero(is_left))
            stakes = found.left.stakes[np.argsort(found.left.cases.nodes)]
            if batch.stakes.size and stakes.size:  # what was tightened seems to matter less
                stakes = np.fmax(stakes, batch.stakes[is_left])
            batch = self._batch(roots)._replace(stakes=stakes)
        if self._strategy.below.inherits:
            self._inherited = found.inheritance
        self._absorb(found)
        kept = [found]
        for effort in self._strategy.refining if self._inherited else ():
            yield from self._branch(until=partial(self._is_hard, self.tree.size))
            if not self._frontier.count:
                return
            kept.append(self._start_again(kept, effort))
            yield kept[-1].leads
        yield from self._branch()

    def _is_hard(self, size_at_first: int) -> bool:
        return (
            self.tree.size > size_at_first + _FEW_CASES
            and not self.stuck
            and engine_if_due(self._goal.program, self._budget, 0) is not None
        )

    def _start_again(self, kept: list[Expansion], effort: Effort) -> Expansion:
        """From the one case that these left, each after the other."""
        self.tree, self.share = Tree(1), 0.0
        self._frontier.clear()
        for found in kept:
            left = self._grafted(found).left
            left = left.at(self.tree.go_on(left.cases.nodes))
        found = expand(self._goal, self._budget, effort, self._inherited, left)
        self._note(found)
        self._absorb(found)
        return found

    def _branch(self, until: Callable[[], bool] = lambda: False) -> Iterator[Leads]:
        def take() -> Batch | None:
            wanted = self._budget.pool.portion(self._frontier.count, self._batch_size)
            return None if until() else self._frontier.pop(wanted)

        work = partial(expand, self._goal, self._budget, self._strategy.below, self._inherited)
        for count, found in enumerate(self._budget.pool.drain(take, work), 1):
            self._note(found)
            self._absorb(found)
            is_doubled = count >= _FIRST_POINT_TEST and count.bit_count() == 1
            is_due = (is_doubled or count % _POINT_TEST_PERIOD == 0) and not self._goal.entry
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
        return Batch.fresh(self._goal, cases)

    def _grafted(self, found: Expansion) -> Expansion:
        nodes = self.tree.graft(found.tree, found.nodes)[found.left.cases.nodes]
        return found._replace(left=found.left.at(nodes))

    def _absorb(self, found: Expansion) -> None:
        found = self._grafted(found)
        self.share += found.share
        self.stuck |= not found.splits.possible.all()
        splitting = np.flatnonzero(found.splits.possible)
        # Two pieces make a batch, so that the frontier can mix the worst of several rounds.
        piece = max(1, self._budget.pool.portion(2 * len(splitting), self._batch_size) // 4)
        # The worst goes last, which puts it on top when the frontier is a stack.
        for first in reversed(range(0, len(splitting), piece)):
            part = splitting[first : first + piece]
            self._frontier.push(self._halves(found, part), float(found.bound[part[0]]))

    def _halves(self, found: Expansion, index: Array) -> Batch:
        position, point, _ = found.splits.take(index)
        parents = found.left.take(index)
        first = self.tree.split(parents.cases.nodes, position, point)
        return parents.halved(self._goal, first, position, point)

    def _provable_at(self, points: Array, regions: Array) -> bool:
        """If a single point cannot be shown safe, no amount of splitting will help."""
        goal = self._goal
        if not any(effort.backward for effort in self._strategy.root):
            return True  # even at a point, tightening all is too much
        is_open = np.zeros((len(points), len(goal.owner)), bool)
        is_open[:, self.open_clauses] = goal.owner[self.open_clauses] == regions[:, None]
        boxes = Boxes(len(points), {0: Interval(points, points)})
        cases = Cases(np.zeros(len(points), int), boxes, is_open).take(
            np.flatnonzero(is_open.any(1))
        )
        return (
            not len(cases.nodes)
            or not expand(goal, self._budget, _AT_A_POINT, None, self._batch(cases)).left
        )
