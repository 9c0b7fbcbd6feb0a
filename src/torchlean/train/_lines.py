"""Lines below and above a function of one variable, over an interval."""

import math
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from torchlean.ops._kind import Kind
from torchlean.runtime._derivatives import vjp
from torchlean.runtime._functions import ones
from torchlean.runtime._tensor import Tensor
from torchlean.train._operation import Ends, Operation

_NARROW = 1e-3
"""Below this width, rounding would decide the slope of a chord."""


class Line(NamedTuple):
    """It is `gap` above the function at the point that the model ran at."""

    slope: Tensor
    gap: Tensor


def lines_around(operation: Operation, ends: Ends) -> tuple[Line, Line] | None:
    """Lower and upper, if the op's facts give any. One operand varies, within `ends`."""
    op, use, (position,) = operation
    point = use.operands[position]
    if op.bounded_as is Kind.RELU:
        return _around_relu(point, ends)
    if op.bounded_as is Kind.MAGNITUDE:
        return _bent(_around_relu(point, ends), -1, 1)
    if op.bounded_as is Kind.LEAKY_RELU:
        return _bent(_around_relu(point, ends), use.attributes["alpha"], 1)
    if op.bounded_as is Kind.PARAMETRIC_RELU and position == 0:
        return _bent(_around_relu(point, ends), use.operands[1], 1)
    if op.bounded_as is Kind.ELU:
        return _around_curve(operation, ends, (0,))
    if op.bounded_as in (Kind.LARGER, Kind.SMALLER):
        limit = use.operands[1 - position]
        lines = _around_relu(point - limit, Ends(ends.lower - limit, ends.upper - limit))
        return lines if op.bounded_as is Kind.LARGER else _bent(lines, 1, 0)
    curve = operation.curve()
    if curve is not None and (curve.domain, curve.period) == ("all", math.inf):
        return _around_curve(operation, ends, curve.bends)
    return None


def _around_relu(point: Tensor, ends: Ends) -> tuple[Line, Line]:
    """The chord, and whichever side of the kink leaves less area."""
    lower, upper = ends
    crossing = (lower < 0) & (upper > 0)
    side = (upper > -lower).to(point.dtype)
    chord = (upper / (upper - lower).where(crossing, 1)).where(crossing, side)
    value = point.relu()
    above = Line(chord, chord * (point - lower.where(crossing, 0)) - value)
    return Line(side, side * point - value), above


def _bent(relu: tuple[Line, Line], left: Tensor | float, right: float) -> tuple[Line, Line]:
    """For left·x + (right − left)·relu(x)."""
    change = right - left
    one, other = (Line(line.slope * change + left, line.gap * change) for line in relu)
    if not isinstance(change, Tensor):
        return (one, other) if change >= 0 else (other, one)
    masks = [change >= 0] * 2
    return Line(*map(Tensor.where, one, masks, other)), Line(*map(Tensor.where, other, masks, one))


def _around_curve(operation: Operation, ends: Ends, bends: tuple[float, ...]) -> tuple[Line, Line]:
    """Parallel to the chord. Between two bends, the curve lies between its chord and a tangent."""

    def tangent(at: Tensor) -> tuple[Tensor, Tensor]:
        value, pull_back = vjp(operation.at, at)
        return value, pull_back(ones(value.shape, dtype=value.dtype))[0]

    cuts = [ends.lower, *map(ends.nearest, bends), ends.upper]
    heights = [(cut, operation.at(cut)) for cut in cuts]
    width = ends.upper - ends.lower
    chord = (heights[-1][1] - heights[0][1]) / width.clamp(min=_NARROW)
    slope = chord.where(width > _NARROW, tangent(ends.centre())[1])
    for piece in map(Ends._make, pairwise(cuts)):
        value, steepness = tangent(piece.centre())
        rise = steepness * piece.radius()
        heights += [(piece.lower, value - rise), (piece.upper, value + rise)]
    point, value = operation.use.operands[0], operation.use.result
    gaps = [height + slope * (point - at) - value for at, height in heights]
    return Line(slope, reduce(Tensor.minimum, gaps)), Line(slope, reduce(Tensor.maximum, gaps))
