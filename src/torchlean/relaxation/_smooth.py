"""The rule of a curve: lines below and above it, with tangents where it is convex.

Everything is worked out for the line below. The line above f is minus the line below −f.
See docs/guarantees.md, "Curves".
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._curve import LIBM_ERROR, Curve
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._rule import ElementwiseRule, Enclosure, Entries, Rule, Tables

_HALVINGS = 12
_INSET = 2.0**-10  # of an interval's width: tangents keep off its ends, where √ has none


Pieces: TypeAlias = list[tuple[Array, Array, Array]]
"""The start and the stop of each, and where it is convex."""


class Tangents(NamedTuple):
    """The default line, and the points at which a hint may put a tangent instead."""

    slope: Array
    offset: Array
    first: Array
    default: Array
    last: Array


def on_a_curve(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    found = op.curve_for(attributes)
    assert found is not None
    return Smooth(found, attributes.get("never_negative", False))


class Smooth(ElementwiseRule):
    """A hint moves the point of tangency: 0 to its first place, ½ by default, and 1 to its last."""

    nonlinear = True

    def __init__(self, curve: Curve, never_negative: bool = False) -> None:
        self.curve = curve
        self._from_zero = never_negative and curve.domain == "not negative"

    def _argument(self, bounds: Interval) -> Interval:
        """Without what only an envelope put below 0."""
        return Interval(*(np.maximum(end, 0) for end in bounds)) if self._from_zero else bounds

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        bounds = self._argument(inputs[0])
        image, argument = self.curve.image(bounds), bounds.magnitude()
        size = image.magnitude() + self._steepest(bounds) * (argument + 1)
        E = 8 * LIBM_ERROR * size  # of our own float64 values and slopes
        if rounding:
            E = E + self.curve.budget.at(argument, image.magnitude())
        E = np.where(self.curve.covers(bounds), E, np.inf)
        return Enclosure(image, 2 * size, E)

    def _steepest(self, bounds: Interval) -> Array:
        """No line that is used is steeper."""
        steepest = self.curve.steepest(_inset(bounds))
        return np.where(bounds.lower < bounds.upper, steepest, 0)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        bounds = Interval(*np.broadcast_arrays(*self._argument(inputs[0])))
        ends = Interval(*map(self.curve.value, bounds))
        steepest = self._steepest(bounds)
        chord = np.nan_to_num((ends.upper - ends.lower) / (bounds.upper - bounds.lower))
        chord = np.clip(chord, -steepest, steepest)
        below, above = (self._side(sign, bounds, ends, sign * chord) for sign in (1, -1))
        return (*below, *above, *bounds, *ends)

    def _side(self, sign: int, bounds: Interval, ends: Interval, chord: Array) -> Tangents:
        """The lines below sign·f."""
        heights = Interval(sign * ends.lower, sign * ends.upper)
        pieces = [
            (start, stop, (convex == (sign > 0)) & (start < stop))
            for start, stop, convex in self.curve.pieces(bounds)
        ]
        # With one convex piece, the rest is concave: a tangent need only be held to the two ends.
        has_one = np.asarray(sum(convex.astype(np.int8) for _, _, convex in pieces) == 1)
        first, last = self._points_of_tangency(sign, pieces, has_one, bounds, heights)
        default = np.clip(bounds.lower / 2 + bounds.upper / 2, first, last)
        slope, offset = self._tangent(sign, default, bounds, heights)
        usable = has_one & (first < last)

        # Otherwise the line has the chord's slope, and passes below the ends and each convex piece.
        level = np.minimum(
            heights.lower - chord * bounds.lower, heights.upper - chord * bounds.upper
        )
        for start, stop, convex in pieces:
            if (here := convex & ~usable).any():
                least = self._least(sign, chord[here], start[here], stop[here])
                level[here] = np.minimum(level[here], least)

        # Over more than a period, a wave gets a constant.
        if (wide := self.curve.is_unresolved(bounds)).any():
            floor = np.minimum(*(sign * end for end in self.curve.image(bounds)))
            chord, level = np.where(wide, 0, chord), np.where(wide, floor, level)
            usable &= ~wide

        points = (np.where(usable, point, 0) for point in (first, default, last))
        return Tangents(np.where(usable, slope, chord), np.where(usable, offset, level), *points)

    def _points_of_tangency(
        self, sign: int, pieces: Pieces, has_one: Array, bounds: Interval, heights: Interval
    ) -> tuple[Array, Array]:
        """In the one convex piece, about the first and the last whose tangents clear the ends."""
        inner = _inset(bounds)
        start = np.clip(sum(start * convex for start, _, convex in pieces), *inner)
        stop = np.clip(sum(stop * convex for _, stop, convex in pieces), *inner)
        found = start.copy(), stop.copy()
        for side, edge in enumerate((start, stop)):
            concave_beyond = has_one & (edge != inner[side])
            given = start + stop - edge, edge, bounds[side], heights[side]
            found[side][concave_beyond] = self._last_below(
                sign, *(item[concave_beyond] for item in given)
            )
        return found

    def _last_below(self, sign: int, good: Array, bad: Array, end: Array, height: Array) -> Array:
        """From `good` towards `bad`, about the last point whose tangent passes below an end."""
        for _ in range(_HALVINGS * bool(good.size)):
            middle = good / 2 + bad / 2
            reached = sign * (self.curve.value(middle) + self.curve.slope(middle) * (end - middle))
            good, bad = np.where(reached <= height, [middle, bad], [good, middle])
        return good

    def _least(self, sign: int, slope: Array, start: Array, stop: Array) -> Array:
        """At most sign·f(x) − slope·x on a convex piece, since any tangent is below it there."""
        low, high = start, stop
        for _ in range(_HALVINGS):
            point = low / 2 + high / 2
            tangent = sign * self.curve.slope(point)
            low, high = np.where(tangent < slope, [point, high], [low, point])
        value = sign * self.curve.value(point)
        return np.asarray(
            np.minimum(*(value + tangent * (x - point) - slope * x for x in (start, stop)))
        )

    def _tangent(
        self, sign: Array | int, point: Array, bounds: Interval, heights: Interval
    ) -> tuple[Array, Array]:
        slope = sign * self.curve.slope(point)
        at_ends = np.minimum(
            *(height - slope * x for x, height in zip(bounds, heights, strict=True))
        )
        return slope, np.minimum(sign * self.curve.value(point) - slope * point, at_ends)

    def lines(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array, Array | None]:
        """The lines below sign(weight)·f, and each hint's point of tangency, or NaN."""
        below, above, negative = Tangents(*tables[:5]), Tangents(*tables[5:10]), weight < 0
        slope = np.where(negative, above.slope, below.slope)
        offset = np.where(negative, above.offset, below.offset)
        if slopes is None:
            return slope, offset, None
        at = slopes.row, slopes.element
        *points, lower, upper, left, right = (
            table[slopes.row if len(table) > 1 else 0, slopes.element]
            for table in (*below[2:], *above[2:], *tables[10:])
        )
        first, default, last = np.where(negative[at], points[3:], points[:3])
        shift = 2 * np.clip(slopes.value, 0, 1).astype(weight.dtype) - 1
        point = default + shift * np.where(shift < 0, default - first, last - default)
        point, sign = np.clip(point, first, last), np.where(negative[at], -1, 1).astype(np.int8)
        line = self._tangent(
            sign, point, Interval(lower, upper), Interval(sign * left, sign * right)
        )
        slope[at], offset[at] = np.where(first < last, line, [slope[at], offset[at]])
        return slope, offset, np.where(first < last, point, np.nan)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        slope, offset, _ = self.lines(weight, tables, slopes)
        size = np.abs(weight)
        return [size * slope], np.vecdot(size, offset)


def _inset(bounds: Interval) -> Interval:
    margin = _INSET * (bounds.upper - bounds.lower)
    return Interval(bounds.lower + margin, bounds.upper - margin)
