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
from torchlean.search._objectives import Cuts, Memory

_NOWHERE = -3  # a position that narrows nothing


class Batch(NamedTuple):
    cases: Cases
    depth: Array
    cuts: Cuts
    memory: Memory
    """One row for each (case, open clause)."""
    stakes: Array
    """The scores of each case's parent, or no columns."""

    @staticmethod
    def fresh(goal: Goal, cases: Cases) -> "Batch":
        count, dtype = len(cases.nodes), goal.program.dtype
        real = goal.members[np.nonzero(cases.open)[1]] >= 0
        shape = len(real), slope_columns(goal.program).count
        reserve(math.prod(shape))
        weights = (real / real.sum(1, keepdims=True)).astype(dtype)
        memory = Memory(np.zeros(shape, np.uint8), np.zeros((len(real), 0), dtype), weights)
        return Batch(
            cases, np.zeros(count, int), Cuts.none(count), memory, np.zeros((count, 0), dtype)
        )

    def __bool__(self) -> bool:
        return len(self.depth) > 0

    @property
    def nbytes(self) -> int:
        tables = [side for bounds in self.cases.boxes.bounds.values() for side in bounds]
        return sum(
            t.nbytes for t in (*tables, self.cases.open, *self.cuts, *self.memory, self.stakes)
        )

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
        )

    def halved(self, goal: Goal, first_half: Array, position: Array, point: Array) -> "Batch":
        each, step = np.arange(2 * len(position)), goal.program.locate(position)[0]
        is_held = np.isin(step, [-1, *self.cases.boxes.bounds])
        cases = self.cases.halved(goal, first_half, np.where(is_held, position, _NOWHERE), point)
        halves = self._as_parents_of(cases, each // 2)
        halves = halves.cut(goal, each, position.repeat(2), 2 * (each % 2) - 1, point.repeat(2))
        return halves._replace(depth=halves.depth + 1)

    def boxes_within(self, program: Program, root: Inheritance) -> Boxes:
        """Where only splits narrow the root's intervals, the cuts are a far smaller record."""
        count, bounds = len(self.depth), {0: self.cases.boxes.bounds[0]}
        case, cut = np.nonzero(self.cuts.sign)
        position, sign, point = (table[case, cut] for table in self.cuts)
        steps, elements = program.locate(position)
        for step in np.unique(steps).tolist():
            here = steps == step
            sides = Sides(case[here], elements[here], sign[here] < 0)
            bounds[step] = narrowed(root.bounds[step], count, sides, point[here])
        return Boxes(count, bounds)

    def cut(self, goal: Goal, case: Array, position: Array, sign: Array, point: Array) -> "Batch":
        """With one more split in each of these cases. One on an input needs no multiplier."""
        inner = goal.program.locate(position)[0] > 0
        if not inner.any():
            return self
        case, position, sign, point = (column[inner] for column in (case, position, sign, point))
        used = np.count_nonzero(self.cuts.sign, axis=1)
        batch = self._with_depth(used.max() + 1)
        # One that moves the same end again takes the place, and the multiplier, of the first.
        known = batch.cuts.take(case)
        is_same = (known.position == position[:, None]) & (known.sign == sign[:, None])
        place = (is_same | (known.sign == 0)).argmax(1)
        earlier = np.where(is_same.any(1), known.point[np.arange(len(case)), place], point)
        point = sign * np.maximum(sign * point, sign * earlier)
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
        cases, depth, cuts, memories, stakes = zip(
            *(b._with_depth(most) for b in batches), strict=True
        )
        columns = min(table.shape[1] for table in stakes)
        return Batch(
            Cases.joined(cases),
            np.concatenate(depth),
            Cuts(*map(np.concatenate, zip(*cuts, strict=True))),
            Memory(*map(np.concatenate, zip(*memories, strict=True))),
            np.concatenate([table[:, :columns] for table in stakes]),
        )


def _with_columns(table: Array, count: int) -> Array:
    """A copy that is cut short, or padded with zeros."""
    resized = np.zeros((len(table), count), table.dtype)
    resized[:, : table.shape[1]] = table[:, :count]
    return resized


class Frontier:
    """Worst bound first, which finds counterexamples; deepest first once that takes much room."""

    def __init__(self, room: float) -> None:
        self.nbytes = 0
        self.count = 0
        self._room = room
        self._deepest_first = False
        self._heap: list[tuple[float, int, Batch, float]] = []
        self._serial = itertools.count()

    def push(self, batch: Batch, bound: float) -> None:
        self.nbytes += batch.nbytes
        self.count += len(batch.depth)
        if self.nbytes > self._room and not self._deepest_first:
            self._deepest_first = True
            self._heap = sorted((0.0, *entry[1:]) for entry in self._heap)
        key = 0.0 if self._deepest_first else bound
        heapq.heappush(self._heap, (key, -next(self._serial), batch, bound))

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
