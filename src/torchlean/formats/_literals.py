"""A property's numbers, when each literal and each result of arithmetic is rounded or not."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from torchlean.floats._rounding import BINARY32
from torchlean.ir._property import Constant, Constraint, Variable

End: TypeAlias = Fraction | float
"""A float only if it is infinite."""

_BEYOND_FLOAT32 = Fraction(2**BINARY32.max_exponent)


@dataclass(frozen=True, slots=True)
class Rounded:
    """An exact value, and the range of all its evaluations. One that may be NaN has no ends."""

    value: Fraction
    lowest: End
    highest: End

    @classmethod
    def literal(cls, value: Fraction) -> "Rounded":
        if value.denominator == 1 and abs(value.numerator) <= 2**BINARY32.precision:
            return cls(value, value, value)
        # Most programs read a decimal as a float64 first, which can settle a tie the other way.
        detour = _in_float32(Fraction(float(value))) if abs(value) < _BEYOND_FLOAT32 else value
        readings = value, _in_float32(value), detour
        return cls(value, min(readings), max(readings))

    def __neg__(self) -> "Rounded":
        return Rounded(-self.value, -self.highest, -self.lowest)

    def __add__(self, other: "Rounded") -> "Rounded":
        return self._combined(operator.add, other)

    def __mul__(self, other: "Rounded") -> "Rounded":
        for unit, rest in ((self, other), (other, self)):
            if unit.lowest == unit.highest in (1, -1):
                return rest if unit.value > 0 else -rest
        return self._combined(operator.mul, other)

    def __truediv__(self, other: "Rounded") -> "Rounded":
        if other.lowest <= 0 <= other.highest:
            return Rounded(self.value / other.value, -math.inf, math.inf)
        return self._combined(operator.truediv, other)

    def _combined(self, operation: Callable[[Any, Any], Any], other: "Rounded") -> "Rounded":
        """The operation is extreme at the operands' ends, and rounding is monotone."""
        value = operation(self.value, other.value)
        pairs = itertools.product((self.lowest, self.highest), (other.lowest, other.highest))
        try:
            corners = [operation(*pair) for pair in pairs]
        except OverflowError:  # an infinity met a fraction beyond float64
            corners = [math.nan]
        if any(corner != corner for corner in corners):
            return Rounded(value, -math.inf, math.inf)
        lowest, highest = _exact(min(corners)), _exact(max(corners))
        return Rounded(value, min(lowest, _in_float32(lowest)), max(highest, _in_float32(highest)))

    @property
    def may_overflow(self) -> bool:
        return isinstance(self.lowest, float) or isinstance(self.highest, float)


def _exact(number: End) -> End:
    return number if abs(number) == math.inf else Fraction(number)


def _in_float32(number: End) -> End:
    return number if isinstance(number, float) else _exact(BINARY32.nearest(number))


class Number(NamedTuple):
    """A number in a formula."""

    nominal: Constant
    """With the drift that digests state, in which no rounding builds on another."""
    rounded: Rounded

    @classmethod
    def literal(cls, value: Fraction) -> "Number":
        return cls(Constant.of(value), Rounded.literal(value))

    def negated(self) -> "Number":
        return Number(self.nominal.negated(), -self.rounded)

    def plus(self, other: "Number") -> "Number":
        return Number(self.nominal.plus(other.nominal), self.rounded + other.rounded)

    def times(self, other: "Number") -> "Number":
        return Number(self.nominal.times(other.nominal), self.rounded * other.rounded)

    def over(self, other: "Number") -> "Number":
        return Number(self.nominal.over(other.nominal), self.rounded / other.rounded)

    def reaching(self, ends: Iterable[End]) -> Constant:
        value, drift = self.nominal
        distances = (abs(end - value) for end in ends if isinstance(end, Fraction))
        return Constant(value, max(drift, max(distances, default=drift)))


def nominal_constraint(terms: Mapping[Variable, Number], bound: Number, strict: bool) -> Constraint:
    return _constraint({v: number.nominal for v, number in terms.items()}, bound.nominal, strict)


def covering_constraint(
    terms: Mapping[Variable, Number], bound: Number, strict: bool
) -> Constraint:
    """Σ terms ≤ bound, with drifts that reach every evaluation of its numbers."""
    coefficients = {
        variable: number.reaching([number.rounded.lowest, number.rounded.highest])
        for variable, number in terms.items()
    }
    ends = [bound.rounded.lowest, bound.rounded.highest]
    if ends[1] == math.inf or any(number.rounded.may_overflow for number in terms.values()):
        # Any float32 values may then meet it.
        weight = sum(abs(value) + drift for value, drift in coefficients.values())
        ends.append(max(max(weight, 1) * _BEYOND_FLOAT32, bound.nominal.value))
    return _constraint(coefficients, bound.reaching(ends), strict)


def _constraint(terms: Mapping[Variable, Constant], bound: Constant, strict: bool) -> Constraint:
    return Constraint(tuple(sorted(item for item in terms.items() if any(item[1]))), bound, strict)
