"""A batch of boxes: what is known of the input and of each nonlinearity's argument."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32, BINARY64
from torchlean.ir._interval import Interval
from torchlean.ir._property import Region
from torchlean.relaxation._program import Program


class Sides(NamedTuple):
    """A list of lower or upper bounds of one step's elements, each in one box."""

    box: Array
    element: Array
    is_upper: Array

    def take(self, index: Array | slice) -> "Sides":
        return Sides(self.box[index], self.element[index], self.is_upper[index])


def rows(table: Array, index: Array | int) -> Array:
    """Rows of a table, which stays as it is if all rows share one."""
    taken: Array = table if len(table) == 1 else table.take(index, axis=0)
    return taken


def pick(table: Array, box: Array, element: Array) -> Array:
    """Single entries of such a table."""
    picked: Array = table[box if len(table) > 1 else 0, element]
    return picked


def each_rounded(rounding: Callable[[Fraction], float], ends: Sequence[Fraction]) -> list[float]:
    """Exact rounding is slow, and the boxes around images repeat a few values."""
    distinct = ticking(dict(zip(map(id, ends), ends, strict=True)).items())
    found = {key: _rounded(rounding, *end.as_integer_ratio()) for key, end in distinct}
    return list(map(found.__getitem__, map(id, ends)))


@lru_cache(4096)
def _rounded(rounding: Callable[[Fraction], float], top: int, bottom: int) -> float:
    return rounding(Fraction(top, bottom))


def narrowed(bounds: Interval, count: int, sides: Sides, ends: Array) -> Interval:
    """A copy for `count` boxes, with each side moved in to its end if that is tighter."""
    lower, upper = (np.array(np.broadcast_to(b, (count, b.shape[1])), order="C") for b in bounds)
    above, below = sides.is_upper, ~sides.is_upper
    np.minimum.at(upper, (sides.box[above], sides.element[above]), ends[above])
    np.maximum.at(lower, (sides.box[below], sides.element[below]), ends[below])
    return Interval(lower, upper)


@dataclass(frozen=True)
class Boxes:
    count: int
    bounds: dict[int, Interval]
    """By step. Only the input, step 0, must be present."""

    @staticmethod
    def around(region: Region, program: Program) -> "Boxes":
        """The region's box, rounded outward."""
        exact = not program.rounding and program.dtype == np.float64
        grid = BINARY64 if exact else BINARY32
        lower = np.array([each_rounded(grid.down, region.lower)], program.dtype)
        upper = np.array([each_rounded(grid.up, region.upper)], program.dtype)
        for index, is_upper, end in region.reach if program.rounding else ():
            if is_upper:
                upper[0, index] = max(upper[0, index], grid.up(end))
            else:
                lower[0, index] = min(lower[0, index], grid.down(end))
        return Boxes(1, {0: Interval(lower, upper)})

    @staticmethod
    def joined(batches: Sequence["Boxes"]) -> "Boxes":
        def join(tables: list[Array]) -> Array:
            first = tables[0]
            if all(len(table) == 1 and np.array_equal(table, first) for table in tables):
                return first
            pairs = zip(tables, batches, strict=True)
            return np.concatenate([np.broadcast_to(t, (b.count, t.shape[1])) for t, b in pairs])

        steps = [step for step in batches[0].bounds if all(step in b.bounds for b in batches)]
        bounds = {
            step: Interval(*(join([b.bounds[step][side] for b in batches]) for side in (0, 1)))
            for step in steps
        }
        return Boxes(sum(batch.count for batch in batches), bounds)

    def take(self, index: Array) -> "Boxes":
        bounds = {
            step: Interval(rows(lower, index), rows(upper, index))
            for step, (lower, upper) in self.bounds.items()
        }
        return Boxes(len(index), bounds)

    def halved(self, step: Array, element: Array, point: Array) -> "Boxes":
        """Box i becomes boxes 2i, at or below its point, and 2i + 1, at or above it.

        With the step −1, both are the whole box.
        """
        parent = np.arange(self.count).repeat(2)
        halves = Sides(np.arange(len(parent)), element[parent], np.arange(len(parent)) % 2 == 0)
        bounds = self.take(parent).bounds
        for index in np.unique(step[step >= 0]).tolist():
            here = step[parent] == index
            bounds[index] = narrowed(
                bounds[index], len(parent), halves.take(here), point[parent][here]
            )
        return Boxes(len(parent), bounds)
