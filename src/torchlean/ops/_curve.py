"""Smooth functions of one variable: their shape, and how far a float32 version may be from them.

Numerical certificates and verdicts assume these budgets, and `torchlean contract` measures them.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ir._interval import Interval

BUDGETED_MAGNITUDE = 2.0**126
"""A budget says nothing where the argument or the value reaches this."""
LIBM_ERROR = 2.0**-44
"""Assumed of a curve's float64 value and slope, relative to the largest of |f|, |f'·x| and |f'|."""

_FLUSHED = 2.0**-125  # some versions return zero for what is nearly subnormal
_RESOLVED = 2.0**20  # beyond this, float64 cannot place the peaks of a wave well enough
_DOMAINS: dict[str, Callable[[Array, Array], Array]] = {
    "all": lambda lower, upper: lower == lower,
    "positive": lambda lower, upper: lower > 0,
    "not negative": lambda lower, upper: lower >= 0,
    "not zero": lambda lower, upper: (lower > 0) | (upper < 0),
    "above -1": lambda lower, upper: lower > -1,
    "from 1": lambda lower, upper: lower >= 1,
    "from -1 to 1": lambda lower, upper: (lower >= -1) & (upper <= 1),
    "between -1 and 1": lambda lower, upper: (lower > -1) & (upper < 1),
}


class ErrorBudget(NamedTuple):
    """|computed − f(x)| ≤ relative·|f(x)| + absolute + per_input·|x|."""

    relative: float
    absolute: float = _FLUSHED
    per_input: float = 0.0

    def at(self, argument: Any, value: Any) -> Any:
        """Given the magnitudes of x and of f(x)."""
        error = self.relative * value + self.absolute + self.per_input * argument
        return np.where(np.maximum(argument, value) < BUDGETED_MAGNITUDE, error, np.inf)


@dataclass
class Curve:
    """`value` and `slope` work in float64, to within LIBM_ERROR."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    budget: ErrorBudget
    turns: tuple[float, ...] = ()
    """Where its slope changes sign."""
    bends: tuple[float, ...] = ()
    """Where its curvature does."""
    period: float = math.inf
    convex: bool = True
    """Up to its first bend. It changes at each."""
    domain: str = "all"
    """A key of `_DOMAINS`."""

    _recipe: tuple[Any, ...] = ()
    """How a worker gets it, since lambdas cannot be pickled."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._recipe = getattr, (owner, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    def covers(self, bounds: Interval) -> Array:
        return np.asarray(_DOMAINS[self.domain](*bounds))

    def is_unresolved(self, bounds: Interval) -> Array:
        """Where a wave's `pieces` are not to be used."""
        wide = (bounds.upper - bounds.lower > self.period) | (bounds.magnitude() > _RESOLVED)
        return np.asarray(wide & (self.period < math.inf))

    def pieces(self, bounds: Interval) -> Iterator[tuple[Array, Array, Array]]:
        """The ends of parts that make up each interval, and whether it is convex on each."""
        lower, upper = bounds
        bends: list[Any] = list(self.bends)
        convex = np.full(lower.shape, self.convex)
        if self.period < math.inf:
            passed = np.floor((lower - bends[0]) / (self.period / 2))
            bends = [bends[0] + (passed + ahead) * (self.period / 2) for ahead in (1, 2)]
            convex ^= passed % 2 == 0
        cuts = [lower, *(np.clip(bend, lower, upper) for bend in bends), upper]
        for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
            yield start, stop, convex ^ bool(number % 2)

    def image(self, bounds: Interval) -> Interval:
        """To within LIBM_ERROR; NaN outside its domain."""
        values = [self.value(point) for point in self._candidates(self.turns, bounds)]
        return Interval(np.minimum.reduce(values), np.maximum.reduce(values))

    def steepest(self, bounds: Interval) -> Array:
        slopes = [np.abs(self.slope(point)) for point in self._candidates(self.bends, bounds)]
        return np.asarray(np.maximum.reduce(slopes))

    def _candidates(self, marks: tuple[float, ...], bounds: Interval) -> Iterator[Array]:
        lower, upper = bounds
        if self.period < math.inf:
            far = bounds.magnitude() > _RESOLVED
            lower, upper = np.where(far, 0, lower), np.where(far, self.period, upper)
        yield from (lower, upper)
        for mark in marks:
            ahead = (
                0
                if self.period == math.inf
                else np.ceil((lower - mark) / self.period) * self.period
            )
            yield np.clip(mark + ahead, lower, upper)


def power_budget(exponent: Any) -> ErrorBudget:
    return ErrorBudget((16 + 2 * abs(exponent)) * BINARY32.roundoff)


@cache
def power(exponent: float) -> Curve:
    """x to a constant power."""
    whole, odd = exponent % 1 == 0, exponent % 2 == 1
    domains = ("not zero", "positive") if exponent < 0 else ("all", "not negative")
    return Curve(
        lambda x: x**exponent,
        lambda x: exponent * x ** (exponent - 1),
        power_budget(exponent),
        turns=(0,) * (whole and not odd and exponent > 0),
        bends=(0,) * odd,
        convex=not odd and not 0 < exponent < 1,
        domain=domains[not whole],
        _recipe=(power, (exponent,)),
    )


def logistic(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def logistic_slope(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(small / (1 + small) ** 2)


def special(name: str, x: Array) -> Array:
    import scipy.special  # slow to import

    return np.asarray(getattr(scipy.special, name)(x))
