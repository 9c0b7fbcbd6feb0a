"""The cases that are still open, with what they remember of their parents' optimisation."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.relaxation._boxes import Boxes, Sides, narrowed
from torchlean.relaxation._pass import Inheritance
from torchlean.relaxation._program import Program
from torchlean.search._columns import slope_columns
from torchlean.search._objectives import Cuts, Memory, Narrowings
from torchlean.search._shaving import untried

_FULL = 3  # times the room for going worst first
_NOWHERE = -3  # a position that narrows nothing


class Batch(NamedTuple):
    cases: Cases
    depth: Array
    cuts: Cuts
    memory: Memory
    """One row for each (case, open clause)."""
    stakes: Array
    """The scores of each case's parent, or no columns."""
    levels: Array
    """For `shave`, or no columns."""

    @staticmethod
    def fresh(goal: Goal, cases: Cases) -> "Batch":
        count, dtype = len(cases.nodes), goal.program.dtype
        real = goal.members[np.nonzero(cases.open)[1]] >= 0
        shape = len(real), slope_columns(goal.program).count
        reserve(math.prod(shape))
        weights = (real / real.sum(1, keepdims=True)).astype(dtype)
        memory = Memory(np.zeros(shape, np.uint8), np.zeros((len(real), 0), dtype), weights)
        return Batch(
            cases,
            np.zeros(count, int),
            Cuts.none(count),
            memory,
            np.zeros((count, 0), dtype),
            untried(count, 0),
        )

    def __bool__(self) -> bool:
        return len(self.depth) > 0

    @property
    def nbytes(self) -> int:
        tables = [side for bounds in self.cases.boxes.bounds.values() for side in bounds]
        return sum(
            t.nbytes
            for t in (*tables, self.cases.open, *self.cuts, *self.memory, self.stakes, self.levels)
        )

    def at(self, nodes: Array) -> "Batch":
        return self._replace(cases=self.cases._replace(nodes=nodes))

    def take(self, index: Array) -> "Batch":
        return self._as_parents_of(self.cases.take(index), index)

    def _as_parents_of(self, cases: Cases, parent: Array) -> "Batch":
        """Cases that start from what their parents left. They open no clause anew."""
        is_open = self.cases.open
        row = (np.cumsum(is_open).reshape(is_open.shape) - 1)[parent][cases.open]
        return Batch(
            cases,
            self.depth[parent],
            self.cuts.take(parent),
            self.memory.take(row),
            self.stakes[parent],
            self.levels[parent],
        )

    def halved(self, goal: Goal, first_half: Array, position: Array, point: Array) -> "Batch":
        each, step = np.arange(2 * len(position)), goal.program.locate(position)[0]
        is_held = np.isin(step, [-1, *self.cases.boxes.bounds])
        cases = self.cases.halved(goal, first_half, np.where(is_held, position, _NOWHERE), point)
        halves = self._as_parents_of(cases, each // 2)
        halves = halves.cut(goal, each, position.repeat(2), 2 * (each % 2) - 1, point.repeat(2))
        return halves._replace(depth=halves.depth + 1)

    def boxes_within(self, program: Program, root: Inheritance) -> Boxes:
        """Where only cuts narrow the root's intervals, they are a far smaller record."""
        case, cut = np.nonzero(self.cuts.sign)
        cuts = Narrowings(case, *(table[case, cut] for table in self.cuts))
        known = {
            step: root.bounds[step] for step in np.unique(program.locate(cuts.position)[0]).tolist()
        }
        return narrowed_boxes(
            program, Boxes(len(self.depth), known | {0: self.cases.boxes.bounds[0]}), cuts
        )

    def narrowed(self, goal: Goal, cuts: Narrowings) -> "Batch":
        """As `cut`, in the boxes too."""
        boxes = narrowed_boxes(goal.program, self.cases.boxes, cuts)
        return self._replace(cases=self.cases._replace(boxes=boxes)).cut(goal, *cuts)

    def cut(self, goal: Goal, case: Array, position: Array, sign: Array, point: Array) -> "Batch":
        """With these further cuts, by case. One on an input needs no multiplier."""
        inner = goal.program.locate(position)[0] > 0
        if not inner.any():
            return self
        case, position, sign, point = (column[inner] for column in (case, position, sign, point))
        # One that moves the same end again takes the place, and the multiplier, of the first.
        known = self.cuts.take(case)
        again, same = np.nonzero(
            (known.position == position[:, None]) & (known.sign == sign[:, None])
        )
        point[again] = sign[again] * np.maximum(
            *(sign[again] * [point[again], known.point[again, same]])
        )
        is_new = np.ones(len(case), bool)
        is_new[again] = False
        before = np.cumsum(is_new) - is_new
        used = np.count_nonzero(self.cuts.sign, axis=1)
        place = used[case] + before - before[np.searchsorted(case, case)]
        place[again] = same
        batch = self._with_depth(max(used.max(), place.max() + 1))
        for table, values in zip(batch.cuts, (position, sign, point), strict=True):
            table[case, place] = values
        return batch

    def _with_depth(self, depth: int) -> "Batch":
        multipliers = _with_columns(self.memory.multipliers, depth)
        return self._replace(
            cuts=Cuts(*(_with_columns(table, depth) for table in self.cuts)),
            memory=self.memory._replace(multipliers=multipliers),
        )

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        most = max(batch.cuts.sign.shape[1] for batch in batches)
        cases, depth, cuts, memories, stakes, levels = zip(
            *(b._with_depth(most) for b in batches), strict=True
        )
        columns = min(table.shape[1] for table in stakes)
        return Batch(
            Cases.joined(cases),
            np.concatenate(depth),
            Cuts(*map(np.concatenate, zip(*cuts, strict=True))),
            Memory(*map(np.concatenate, zip(*memories, strict=True))),
            np.concatenate([table[:, :columns] for table in stakes]),
            _joined_levels(levels),
        )


def narrowed_boxes(program: Program, boxes: Boxes, cuts: Narrowings) -> Boxes:
    """In the steps that they hold."""
    bounds, (steps, elements) = dict(boxes.bounds), program.locate(cuts.position)
    for step in bounds.keys() & np.unique(steps).tolist():
        here = steps == step
        sides = Sides(cuts.case[here], elements[here], cuts.sign[here] < 0)
        bounds[step] = narrowed(bounds[step], boxes.count, sides, cuts.point[here])
    return Boxes(boxes.count, bounds)


def _joined_levels(tables: Sequence[Array]) -> Array:
    columns = max(table.shape[1] for table in tables)
    return np.concatenate([t if t.shape[1] else untried(len(t), columns) for t in tables])


def _with_columns(table: Array, count: int) -> Array:
    """A copy that is cut short, or padded with zeros."""
    resized = np.zeros((len(table), count), table.dtype)
    resized[:, : table.shape[1]] = table[:, :count]
    return resized


class Frontier:
    """Worst bound first, which finds counterexamples; deepest first once that takes much room."""

    def __init__(self, room: float) -> None:
        self._room = room
        self._serial = itertools.count()
        self.clear()

    def clear(self) -> None:
        self.nbytes = 0
        self.count = 0
        self._deepest_first = False
        self._heap: list[tuple[float, int, Batch, float]] = []

    def push(self, batch: Batch, bound: float) -> None:
        self.nbytes += batch.nbytes
        self.count += len(batch.depth)
        if self.nbytes > self._room and not self._deepest_first:
            self._deepest_first = True
            self._heap = sorted((0.0, *entry[1:]) for entry in self._heap)
        key = 0.0 if self._deepest_first else bound
        heapq.heappush(self._heap, (key, -next(self._serial), batch, bound))

    def easing(self, batch: int) -> int:
        """Deepest first, it holds a batch for each level. So batches shrink as it fills."""
        return max(1, int(batch / max(1, self.nbytes / (_FULL * self._room)) ** 3))

    def lowest(self) -> float:
        return min((entry[3] for entry in self._heap), default=math.inf)

    def pop(self, wanted: int) -> Batch | None:
        """Whole batches, one at least, while they hold no more than `wanted` cases."""
        batches: list[Batch] = []
        count = 0
        while self._heap and (not batches or count + len(self._heap[0][2].depth) <= wanted):
            batches.append(heapq.heappop(self._heap)[2])
            count += len(batches[-1].depth)
            self.nbytes -= batches[-1].nbytes
        self.count -= count
        return Batch.joined(batches) if batches else None
