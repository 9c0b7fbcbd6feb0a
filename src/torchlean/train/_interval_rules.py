"""Interval arithmetic in tensor ops, so that it has a derivative.

A rule follows from an op's facts. It ignores rounding: it is a training signal, and proves nothing.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from torchlean.ir._interval import Interval
from torchlean.ops._kind import Kind
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import is_discrete, kind
from torchlean.train._operation import Ends, Operation

Known: TypeAlias = dict[int, Ends]
"""By a tensor's identity."""
_Varying: TypeAlias = dict[int, Ends]
"""By an operand's position."""
_Rule: TypeAlias = Callable[[Operation, _Varying], Ends]

_TINY = 2.0**-60
"""Stands in for zero as a divisor, and under a root or a logarithm. Its square is a float32."""
_LANDMARKS = np.array([-math.inf, -1, 2.0**-24 - 1, _TINY, 1 - 2.0**-24, 1, math.inf])
"""Where a curve's domain may begin or end."""


def enclose(operations: Sequence[Operation], source: Tensor, box: Ends) -> Known:
    # As a product, a square may seem negative. That matters only to a root or a quotient.
    signs_matter = any(map(_has_gaps, operations))
    known = {id(source): box}
    for operation in operations:
        rule = _turning_at_zero if signs_matter and operation.is_square() else rule_for(operation)
        assert rule is not None
        varying = {at: known[id(operation.use.operands[at])] for at in operation.varying}
        known[id(operation.use.result)] = rule(operation, varying)
    return known


def rule_for(operation: Operation) -> _Rule | None:
    op, use, varying = operation
    if op.bounded_as in (Kind.LESS, Kind.AT_MOST, Kind.EQUAL):
        return _comparison
    if op.bounded_as is Kind.CHOICE and 0 in varying:
        return _choice
    if op.bounded_as is Kind.CAST and kind(use.result.dtype) == "b":
        return None
    if any(is_discrete(use.operands[at].dtype) for at in varying if at and not op.pointwise):
        return None  # an index
    if all(op.direction(at, use.attributes) for at in varying):
        return _monotone
    if operation.curve() is not None:
        return _on_a_curve
    if max(varying) < op.factors:
        return _product
    if op.bounded_as in _MONOTONE_ON_EACH_SIDE and varying == (0,):
        return _turning_at_zero
    return _OF_KIND.get(op.bounded_as)


def _has_gaps(operation: Operation) -> bool:
    """Whether some real operands have no result."""
    curve = operation.curve()
    divides = operation.op.bounded_as is Kind.QUOTIENT and 1 in operation.varying
    return divides or (curve is not None and curve.domain != "all")


def _hull(values: Iterable[Tensor]) -> Ends:
    listed = list(values)
    return Ends(reduce(Tensor.minimum, listed), reduce(Tensor.maximum, listed))


def _both(operation: Operation, varying: _Varying, at: int) -> Ends:
    fixed = operation.use.operands[at]
    return varying.get(at, Ends(fixed, fixed))


def _monotone(operation: Operation, varying: _Varying) -> Ends:
    op, use, _ = operation
    ordered = {at: ends[:: op.direction(at, use.attributes)] for at, ends in varying.items()}
    return Ends(*(operation.applied({at: e[side] for at, e in ordered.items()}) for side in (0, 1)))


def _on_a_curve(operation: Operation, varying: _Varying) -> Ends:
    curve, ends = operation.curve(), varying[0]
    assert curve is not None
    defined = _LANDMARKS[curve.covers(Interval(_LANDMARKS, _LANDMARKS))]
    # The model is taken to be defined on the box, so what lies outside is slack.
    limits = [None if math.isinf(limit) else limit for limit in defined[[0, -1]].tolist()]
    ends = Ends(*(end.clamp(*limits) for end in ends))
    turns: Iterable[Tensor | float] = curve.turns
    if curve.period < math.inf:
        laps = ((turn - ends.lower.detach()) / curve.period for turn in curve.turns)
        turns = (t - lap.floor() * curve.period for t, lap in zip(curve.turns, laps, strict=True))
    found = _hull(map(operation.at, (*ends, *map(ends.nearest, turns))))
    return _unbounded_at_zero(found, ends) if curve.domain == "not zero" else found


def _turning_at_zero(operation: Operation, varying: _Varying) -> Ends:
    return _hull(map(operation.at, (*varying[0], varying[0].nearest(0))))


def _product(operation: Operation, varying: _Varying) -> Ends:
    op, use, _ = operation

    def apply(operands: Sequence[Tensor]) -> Tensor:
        return operands[0]._emit(op.name, operands, use.attributes)

    centres = operation.operands({at: ends.centre() for at, ends in varying.items()})
    radii = {at: ends.radius() for at, ends in varying.items()}
    if len(radii) == 2:
        pairs = [[radii[0], centres[1].abs() + radii[1]], [centres[0].abs(), radii[1]]]
    else:
        pairs = [[radii[at] if at in radii else centres[at].abs() for at in (0, 1)]]
    first, *rest = (apply(pair).abs() for pair in pairs)
    centre, radius = apply(centres), sum(rest, first)
    return Ends(centre - radius, centre + radius)


def _quotient(operation: Operation, varying: _Varying) -> Ends:
    tops, bottoms = _both(operation, varying, 0), varying[1]
    return _unbounded_at_zero(_hull(top / bottom for top in tops for bottom in bottoms), bottoms)


def _unbounded_at_zero(found: Ends, divisor: Ends) -> Ends:
    reached = (divisor.lower <= 0) & (divisor.upper >= 0)
    return Ends(*map(Tensor.masked_fill, found, (reached, reached), (-math.inf, math.inf)))


def _softmax(operation: Operation, varying: _Varying) -> Ends:
    """A share is least when its own score is, and all the others are largest."""
    axis = operation.use.attributes["axis"]
    shift = varying[0].upper.detach().max(axis, True)
    least, most = ((end - shift).exp() for end in varying[0])
    fewest, all_others = ((own.sum(axis, True) - own).relu() for own in (least, most))
    return Ends(least / (least + all_others + _TINY), 1 - fewest / (most + fewest + _TINY))


def _comparison(operation: Operation, varying: _Varying) -> Ends:
    """Where it must hold, and where it may."""
    left, right = (_both(operation, varying, at) for at in (0, 1))
    must = operation.applied({0: left.upper, 1: right.lower})
    may = operation.applied({0: left.lower, 1: right.upper})
    if operation.op.bounded_as is Kind.EQUAL:
        return Ends(must & may, (left.lower <= right.upper) & (right.lower <= left.upper))
    return Ends(must, may)


def _choice(operation: Operation, varying: _Varying) -> Ends:
    chosen, other = (_both(operation, varying, at) for at in (1, 2))
    lowers, uppers = (
        [one.where(mask, two) for mask in varying[0]]
        for one, two in zip(chosen, other, strict=True)
    )
    return Ends(_hull(lowers).lower, _hull(uppers).upper)


_MONOTONE_ON_EACH_SIDE = (
    *(Kind.MAGNITUDE, Kind.LEAKY_RELU, Kind.PARAMETRIC_RELU, Kind.ELU),
    *(Kind.FLOOR, Kind.NEAREST, Kind.QUANTIZE, Kind.DEQUANTIZE),
)
_OF_KIND: dict[Kind | None, _Rule] = {
    Kind.QUOTIENT: _quotient,
    Kind.SOFTMAX: _softmax,
}
