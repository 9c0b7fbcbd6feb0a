"""Quotients, powers and leaky activations, in several steps.

Each envelope is derived in docs/guarantees.md, "Ops of several steps".
"""

from functools import partial
from typing import Any

import numpy as np

from torchlean.ir._interval import Interval
from torchlean.ops._activations import Elu
from torchlean.ops._curve import Curve, power, power_budget
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import ETA, TINY, u, unless_overflow
from torchlean.relaxation._smooth import Smooth


def to_the(x: Flow, exponent: float) -> Flow:
    return x.through(Smooth(power(exponent)))


def divided(top: Flow, bottom: Flow) -> Flow:
    inverse = to_the(bottom, -1)
    return (top * inverse).settled(_quotient_error, top, inverse)


def _quotient_error(top: Interval, inverse: Interval) -> Facts:
    size = top.magnitude() * inverse.magnitude()
    underflow = 4 * ETA * (1 + top.magnitude())
    E = 2.001 * u * size + underflow
    return Facts(error=unless_overflow(E, size, inverse.magnitude()))


def raised(base: Flow, exponents: Flow, never_negative: bool = False) -> Flow:
    distinct = [] if exponents.constant is None else np.unique(exponents.constant).tolist()
    if len(distinct) != 1:
        # The logarithm leaves no bound unless the base is positive.
        real = (exponents * base.log()).exp()
        return real.settled(_power_error, base, exponents, real)
    (exponent,) = distinct
    base = base.expand(np.broadcast_shapes(base.shape, exponents.shape))
    if exponent == 0:
        real = base * 0 + 1
    elif exponent == 1:
        real = base
    else:
        real = base.through(Smooth(power(exponent), never_negative))
    return real.settled(partial(_budgeted, power(exponent)), base, real)


def _power_error(x: Interval, exponent: Interval, y: Interval) -> Facts:
    return Facts(error=power_budget(exponent.magnitude()).at(x.magnitude(), y.magnitude()))


def _budgeted(curve: Curve, x: Interval, y: Interval) -> Facts:
    return Facts(error=curve.budget.at(x.magnitude(), y.magnitude()))


def leaky_relu(x: Flow, alpha: float) -> Flow:
    real = x.relu() * (1 - alpha) + x * alpha
    real = real.settled(partial(_leak_image, alpha), x)
    return real.settled(partial(_leak_error, alpha), x)


def parametric_relu(x: Flow, slopes: Flow) -> Flow:
    positive = x.relu()
    negative = (x - positive).settled(_negative_part, x)
    return (positive + negative * slopes).settled(_parametric_error, x, slopes)


def _negative_part(x: Interval) -> Facts:
    return Facts(Interval(np.minimum(x.lower, 0), np.minimum(x.upper, 0)))


def _parametric_error(x: Interval, slopes: Interval) -> Facts:
    return _leak_error(slopes.magnitude(), x)


def _leak_error(alpha: Any, x: Interval) -> Facts:
    """One product below 0, with a factor that may itself be rounded."""
    size = abs(alpha) * np.maximum(-x.lower, 0)
    E = np.where(x.lower <= 0, 2 * u * size + TINY, 0)
    return Facts(error=unless_overflow(E, size))


def _leak_image(alpha: float, x: Interval) -> Facts:
    """Rounded products of the ends, moved outward."""
    ends = [np.where(end < 0, alpha * end, end) for end in (*x, np.clip(0, *x))]
    lower, upper = np.minimum.reduce(ends), np.maximum.reduce(ends)
    return Facts(Interval(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf)))


def elu(x: Flow, alpha: float) -> Flow:
    unit = x.through(Smooth(Elu.curve))
    real = unit if alpha == 1 else unit * alpha + x.relu() * (1 - alpha)
    return real.settled(partial(_elu_error, alpha), x, real)


def _elu_error(alpha: float, x: Interval, y: Interval) -> Facts:
    of_the_unit = max(abs(alpha), 1) * Elu.curve.budget.at(x.magnitude(), 1)
    of_the_product = u * y.magnitude()
    return Facts(error=of_the_unit + of_the_product)
