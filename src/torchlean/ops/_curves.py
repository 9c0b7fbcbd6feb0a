"""Smooth functions of one variable: their shape, and how far a float32 version may be from them.

Numerical certificates and verdicts assume these budgets, and `torchlean contract` measures them.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._rule import Interval

GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_SLOPE

BUDGETED_MAGNITUDE = 2.0**126
"""A budget says nothing where the argument or the value reaches this."""
LIBM_ERROR = 2.0**-44
"""Assumed of a curve's float64 value and slope, relative to the largest of |f|, |f'·x| and |f'|."""

_U = BINARY32.roundoff
_FLUSHED = 2.0**-125  # some versions return zero for what is nearly subnormal
_RESOLVED = 2.0**20  # beyond this, float64 cannot place the peaks of a wave well enough


class ErrorBudget(NamedTuple):
    """|computed − f(x)| ≤ relative·|f(x)| + absolute + per_input·|x|."""

    relative: float
    absolute: float = _FLUSHED
    per_input: float = 0.0

    def at(self, argument: Any, value: Any) -> Any:
        """Given the magnitudes of x and of f(x)."""
        error = self.relative * value + self.absolute + self.per_input * argument
        return np.where(np.maximum(argument, value) < BUDGETED_MAGNITUDE, error, np.inf)


@dataclass(frozen=True)
class Curve:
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
    """Or "positive", "not negative" or "not zero"."""
    key: str | float = ""
    """Its name or its exponent, by which it crosses to a worker."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _named if isinstance(self.key, str) else power, (self.key,)

    def covers(self, bounds: Interval) -> Array:
        lower, upper = bounds
        inside = {"positive": lower > 0, "not negative": lower >= 0, "all": lower == lower}
        return np.asarray(inside.get(self.domain, (lower > 0) | (upper < 0)))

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


def _special(name: str) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        from scipy import special  # slow to import

        return np.asarray(getattr(special, name)(x))

    return function


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, small, 1) / (1 + small))


def _sigmoid_slope(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.asarray(small / (1 + small) ** 2)


def _gate(x: Array) -> Array:
    return np.asarray(x * (GELU_SLOPE + GELU_CUBIC * x * x))


def _tanh_gelu_slope(x: Array) -> Array:
    inner = GELU_SLOPE + 3 * GELU_CUBIC * x * x
    return np.asarray(_sigmoid(_gate(x)) + x * inner * _sigmoid_slope(_gate(x)))


_normal = _special("ndtr")
_WAVE = ErrorBudget(8 * _U, 2 * _U)
_GELU = ErrorBudget(0, per_input=16 * _U)
_QUARTERS = (math.pi / 2, 3 * math.pi / 2)

_UNNAMED = {
    "exp": Curve(np.exp, np.exp, ErrorBudget(8 * _U)),
    "log": Curve(np.log, np.reciprocal, ErrorBudget(8 * _U), convex=False, domain="positive"),
    "sqrt": Curve(
        np.sqrt,
        lambda x: 0.5 / np.sqrt(x),
        ErrorBudget(2 * _U, 0),
        convex=False,
        domain="not negative",
    ),
    "tanh": Curve(np.tanh, lambda x: 4 * _sigmoid_slope(2 * x), _WAVE, bends=(0,)),
    "sigmoid": Curve(_sigmoid, _sigmoid_slope, ErrorBudget(4 * _U, 8 * _U), bends=(0,)),
    "erf": Curve(
        _special("erf"),
        lambda x: np.exp(-x * x) * (2 / math.sqrt(math.pi)),
        ErrorBudget(4 * _U, 8 * _U),
        bends=(0,),
    ),
    "softplus": Curve(lambda x: np.logaddexp(0, x), _sigmoid, ErrorBudget(16 * _U, 2 * _U)),
    "elu": Curve(
        lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
        lambda x: np.exp(np.minimum(x, 0)),
        ErrorBudget(0, 10 * _U),
    ),
    "sin": Curve(np.sin, np.cos, _WAVE, _QUARTERS, (0, math.pi), math.tau),
    "cos": Curve(
        np.cos, lambda x: -np.sin(x), _WAVE, (0, math.pi), _QUARTERS, math.tau, convex=False
    ),
    "gelu": Curve(
        lambda x: x * _normal(x),
        lambda x: _normal(x) + x * np.exp(-x * x / 2) / math.sqrt(math.tau),
        _GELU,
        turns=(-0.7517915246935645,),
        bends=(-math.sqrt(2), math.sqrt(2)),
        convex=False,
    ),
    "gelu_tanh": Curve(
        lambda x: x * _sigmoid(_gate(x)),
        _tanh_gelu_slope,
        _GELU,
        turns=(-0.7524614220710163,),
        bends=(-1.4185040087908283, 1.4185040087908283),
        convex=False,
    ),
}
CURVES = {name: replace(curve, key=name) for name, curve in _UNNAMED.items()}


def _named(name: str) -> Curve:
    return CURVES[name]


@cache
def power(exponent: float) -> Curve:
    """x to a constant power."""
    whole, odd = exponent % 1 == 0, exponent % 2 == 1
    domains = ("not zero", "positive") if exponent < 0 else ("all", "not negative")
    return Curve(
        lambda x: x**exponent,
        lambda x: exponent * x ** (exponent - 1),
        ErrorBudget((16 + 2 * abs(exponent)) * _U),
        turns=(0,) * (whole and not odd and exponent > 0),
        bends=(0,) * odd,
        convex=not odd and not 0 < exponent < 1,
        domain=domains[not whole],
        key=exponent,
    )


def curve_of(op: str, attributes: Mapping[str, Any]) -> Curve | None:
    if attributes.get("alpha", 1) != 1:
        return None
    return CURVES.get("gelu_tanh" if attributes.get("approximate") == "tanh" else op)


def op_of(curve: str) -> tuple[str, Mapping[str, Any]]:
    """The op and the attributes that compute an entry of CURVES."""
    op, _, form = curve.partition("_")
    attributes: dict[str, Any] = {"gelu": {"approximate": form or "none"}, "elu": {"alpha": 1.0}}
    return op, attributes.get(op, {})
