"""The cases that are still open, with what they remember of their parents' optimisation."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._replay import Cases

LOWER, UPPER = 1, 2


class Memory(NamedTuple):
    """Where each open clause's optimisation left off: one row for each (case, open clause).

    Columns are the elements of the nonlinear steps, and of the splittable ones, in order.
    """

    slopes: Array
    """NaN where there is nothing to remember."""
    multipliers: Array
    weights: Array

    def take(self, index: Array | slice) -> "Memory":
        """A slice gives views."""
        return Memory(*(table[index] for table in self))


class Batch(NamedTuple):
    cases: Cases
    depth: Array
    cuts: Array
    """(cases, splittable elements): the ends that splits moved, as a sum of LOWER and UPPER."""
    memory: Memory

    def __bool__(self) -> bool:
        return len(self.depth) > 0

    @property
    def nbytes(self) -> int:
        tables = [side for bounds in self.cases.boxes.bounds.values() for side in bounds]
        return sum(table.nbytes for table in (*tables, self.cases.open, self.cuts, *self.memory))

    def take(self, index: Array) -> "Batch":
        is_open = self.cases.open
        row = (np.cumsum(is_open).reshape(is_open.shape) - 1)[index][is_open[index]]
        memory = self.memory.take(row)
        return Batch(self.cases.take(index), self.depth[index], self.cuts[index], memory)

    @staticmethod
    def joined(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        cases, depth, cuts, memories = zip(*batches, strict=True)
        memory = Memory(*map(np.concatenate, zip(*memories, strict=True)))
        return Batch(Cases.joined(cases), np.concatenate(depth), np.concatenate(cuts), memory)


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
