"""Ops that round to whole numbers, compute on them or index by them.

An integer is held as the real number that it is. See docs/guarantees.md, "Steps".
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean.floats._rounding import BINARY32, BINARY64
from torchlean.ir._interval import Interval
from torchlean.ops._kind import Kind
from torchlean.ops._op import Op
from torchlean.ops._recipes import ranks
from torchlean.ops._value import concatenate
from torchlean.relaxation._choices import choice, maximum
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._functions import to_the
from torchlean.relaxation._roundoff import TINY, u, unless_overflow
from torchlean.relaxation._stairs import (
    Stairs,
    floor_rule,
    nearest_rule,
    truncation_rule,
    whole_rule,
)
from torchlean.storage._scalars import BOOL, FLOAT32, INT64

_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**BINARY32.precision, 2**BINARY64.precision
_RESOLVED_QUOTIENT = 2.0**20  # up to here, a few roundings cannot move it by a half


def on_integers(op: Op, *operands: Flow, **attributes: Any) -> Flow:
    """Any op that reads computed integers, or makes some."""
    dtype = np.dtype(op.dtype([operand.dtype for operand in operands], attributes))
    if op.bounded_as in _OWN_STEPS:
        return _OWN_STEPS[op.bounded_as](*operands, **attributes)
    if op.bounded_as is Kind.SUMMATION and operands[1:]:
        return _scattered(operands[0], operands[1], **attributes)
    if op.bounded_as not in _AS_ON_REALS:
        raise InputError(f"bounds through {op.name} of integers are not supported")
    first, *rest = (item if item.dtype == BOOL else _number(item) for item in operands)
    result = first._op(op.name, *rest, **attributes)
    is_chosen = op.moves_only or op.bounded_as in _CHOICES
    return result.typed(dtype) if is_chosen else _whole(result, dtype)


def _number(x: Flow) -> Flow:
    is_integer = x.constant is not None and x.constant.dtype.kind in "iu"
    if is_integer and (np.abs(np.asarray(x.constant, float)) >= _EXACT_IN_FLOAT64).any():
        raise InputError("bounds through integers from 2^53 up are not supported")
    return x.typed(FLOAT32)


def _whole(x: Flow, dtype: np.dtype) -> Flow:
    """An integer that leaves its type wraps around, or is undefined."""
    if dtype == FLOAT32:
        return x.through(whole_rule())
    if dtype.kind not in "iu":
        raise InputError(f"bounds through arithmetic on {dtype} are not supported")
    limits, most = np.iinfo(dtype), _EXACT_IN_FLOAT64 - 1
    return x.through(whole_rule(max(limits.min, -most), min(limits.max, most))).typed(dtype)


def _stepped(x: Flow, rule: Stairs, dtype: np.dtype = FLOAT32) -> Flow:
    return _whole(x.through(rule), dtype)


def floor(x: Flow) -> Flow:
    return _stepped(x, floor_rule())


def nearest(x: Flow) -> Flow:
    return _stepped(x, nearest_rule())


def _converted(x: Flow, to: str) -> Flow:
    dtype, number = np.dtype(to), _number(x)
    if dtype == BOOL:
        return abs(number) > 0.5
    if dtype == FLOAT32:
        return number.settled(_conversion_error, number)
    return _stepped(x, truncation_rule(), dtype) if x.dtype == FLOAT32 else _whole(number, dtype)


def _conversion_error(x: Interval) -> Facts:
    rounds = x.magnitude() > _EXACT_IN_FLOAT32
    return Facts(error=rounds * u * x.magnitude() if rounds.any() else None)


# With a half between them, no comparison of integers is a tie.
def _less(a: Flow, b: Flow) -> Flow:
    return _number(a) + 0.5 < _number(b)


def _at_most(a: Flow, b: Flow) -> Flow:
    return _number(a) - 0.5 < _number(b)


def _equal(a: Flow, b: Flow) -> Flow:
    return abs(_number(a) - _number(b)) < 0.5


def _ratio(a: Flow, b: Flow) -> Flow:
    """In real numbers: dividing by a computed tensor would bring an envelope."""
    return a / b if b.constant is not None else a * to_the(b, -1)


def floor_quotient(a: Flow, b: Flow) -> Flow:
    if a.dtype == FLOAT32:
        quotient = floor(_ratio(a, b))
        return quotient.settled(_floor_quotient_error, quotient, a, b)
    if b.constant is None:
        raise InputError("bounds through a computed integer divisor are not supported")
    # A half more keeps the quotient off the whole numbers, and does not move its floor.
    quotient = (_number(a) + np.sign(b.constant) / 2) / _number(b)
    return _stepped(quotient, floor_rule(), np.dtype(a.dtype))


def _floor_quotient_error(quotient: Interval, a: Interval, b: Interval) -> Facts:
    """A runtime takes the exact remainder off, divides, and moves to the nearest whole number."""
    size = quotient.magnitude()
    E = np.where(size < _RESOLVED_QUOTIENT, 0, 4 * u * size + 1)
    return Facts(error=unless_overflow(E, 2 * size, 2 * a.magnitude() + 2 * b.magnitude()))


def remainder(a: Flow, b: Flow) -> Flow:
    if a.dtype != FLOAT32:
        divisor = _number(b)
        rest = _number(a) - _number(floor_quotient(a, b)) * divisor
        return _whole(rest.settled(_whole_remainder_facts, divisor), np.dtype(a.dtype))
    return (a - floor(_ratio(a, b)) * b).settled(_remainder_facts, b)


def _whole_remainder_facts(b: Interval) -> Facts:
    return Facts(Interval(np.minimum(b.lower + 1, 0), np.maximum(b.upper - 1, 0)))


def _remainder_facts(b: Interval) -> Facts:
    """It is exact, until the divisor is added to give it the right sign."""
    image = Interval(np.minimum(b.lower, 0), np.maximum(b.upper, 0))
    return Facts(image, u * b.magnitude() + TINY)


def position_of_largest(x: Flow, axes: tuple[int]) -> Flow:
    """A tournament among neighbours, in which the later one must be larger to win."""
    (axis,) = axes
    values = _number(x).transpose(axis, 0)
    places = values._like(np.indices(values.shape)[0])
    margin = 0 if x.dtype == FLOAT32 else 0.5
    while (count := places.shape[0]) > 1:
        earlier, later = slice(0, count - 1, 2), slice(1, count, 2)
        rival = values[earlier] + margin if margin else values[earlier]
        winners = choice(rival < values[later], places[later], places[earlier])
        places = concatenate([winners, places[-1:]]) if count % 2 else winners
        if count > 2:
            larger = maximum(values[earlier], values[later])
            values = concatenate([larger, values[-1:]]) if count % 2 else larger
    return _whole(places.transpose(axis, 0), INT64)


def top_k(x: Flow, k: int) -> Flow:
    return ranks(x, largest_first=True) < k


def _one_hot(indices: Flow, rows: int) -> Flow:
    """With one more axis. An index out of range is an error when the model runs."""
    checked = _number(indices).through(whole_rule(0, rows - 1))
    return (abs(checked.unsqueeze(-1) - np.arange(float(rows))) < 0.5).typed(FLOAT32)


def _looked_up(values: Flow, indices: Flow) -> Flow:
    table, dtype = _number(values), np.dtype(values.dtype)
    if indices.constant is not None:
        return table._op("gather", indices).typed(dtype)
    found = (_one_hot(indices, values.shape[1]) @ table).settled(_among_rows, table)
    return found.typed(dtype) if dtype.kind in "fb" else _whole(found, dtype)


def _among_rows(table: Interval) -> Facts:
    return Facts(Interval(table.lower.min(-2, keepdims=True), table.upper.max(-2, keepdims=True)))


def _scattered(values: Flow, indices: Flow, rows: int) -> Flow:
    terms, dtype = _number(values), np.dtype(values.dtype)
    if indices.constant is not None:
        return _whole(terms._op("scatter_add", indices, rows=rows), dtype)
    total = _one_hot(indices, rows).mT @ terms
    if dtype != FLOAT32:
        return _whole(total, dtype)
    return total.settled(partial(_scatter_error, values.shape[1]), terms)


def _scatter_error(count: int, terms: Interval) -> Facts:
    """All the terms may meet in one sum, in any order."""
    mass = terms.magnitude().sum(-2, keepdims=True)
    E = np.expm1(count * u) * mass + TINY
    return Facts(error=unless_overflow(E, mass + E))


_OWN_STEPS: dict[Kind | None, Callable[..., Flow]] = {
    Kind.CAST: _converted,
    Kind.LESS: _less,
    Kind.AT_MOST: _at_most,
    Kind.EQUAL: _equal,
    Kind.FLOOR_QUOTIENT: floor_quotient,
    Kind.REMAINDER: remainder,
    Kind.POSITION_OF_LARGEST: position_of_largest,
    Kind.TOP_K: top_k,
    Kind.GATHER: _looked_up,
}
_CHOICES = (Kind.RELU, Kind.LARGER, Kind.SMALLER, Kind.LARGEST, Kind.CHOICE)
_AS_ON_REALS = (
    *(Kind.LAYOUT, Kind.SIGNED_SUM, Kind.SUMMATION, Kind.PRODUCT, Kind.MATRIX_PRODUCT),
    *(Kind.MAGNITUDE, *_CHOICES),
)
