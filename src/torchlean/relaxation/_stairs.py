"""The rule of a function that takes only whole values. See docs/guarantees.md, "Steps"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._rule import ElementwiseRule, Enclosure, Entries, Tables


@dataclass(eq=False)
class Stairs(ElementwiseRule):
    """x − `below` ≤ y ≤ x + `above`, and y is constant between two jumps. It never rounds."""

    of_lower: np.ufunc
    """The least y, from the least x."""
    of_upper: np.ufunc
    below: float
    above: float
    least: float = -math.inf
    most: float = math.inf
    """Outside these, y does not fit its type, and nothing is concluded."""

    nonlinear = True

    @property
    def is_whole(self) -> bool:
        """Its argument is a whole number already."""
        return self.below == self.above == 0

    def _image(self, x: Interval) -> Interval:
        return Interval(self.of_lower(x.lower), self.of_upper(x.upper))

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        y = self._image(inputs[0])
        fits = (self.least <= y.lower) & (y.upper <= self.most)
        return Enclosure(y, np.where(fits, 2 * (y.magnitude() + 1), np.inf), None)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """The slope of both lines, 1 or 0; the offset of each; and the number of jumps."""
        y = self._image(inputs[0])
        jumps = y.lower < y.upper
        offsets = np.where(jumps, -self.below, y.lower), np.where(jumps, self.above, y.upper)
        return jumps.astype(y.lower.dtype), *offsets, y.upper - y.lower

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        slope, lower, upper, _ = tables
        offset = np.vecdot(np.maximum(weight, 0), lower) + np.vecdot(np.minimum(weight, 0), upper)
        return [weight * slope], offset

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        y = self._image(inputs[0])
        return y.lower < y.upper


def floor_rule() -> Stairs:
    return Stairs(np.floor, np.floor, below=1, above=0)


def nearest_rule() -> Stairs:
    return Stairs(np.rint, np.rint, below=0.5, above=0.5)


def truncation_rule() -> Stairs:
    return Stairs(np.trunc, np.trunc, below=1, above=1)


def whole_rule(least: float = -math.inf, most: float = math.inf) -> Stairs:
    """The identity on what is a whole number in every run.

    Both halves of a split hold its point, so no split of a step's argument parts two of its values.
    A split of this rule's argument between two whole numbers does.
    """
    return Stairs(np.ceil, np.floor, 0, 0, least, most)
