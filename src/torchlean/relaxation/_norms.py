"""Normalisation, by fixed statistics or by those of the input.

Each envelope is derived in docs/guarantees.md, "Ops of several steps".
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._flow import Facts, Flow, between
from torchlean.relaxation._functions import to_the
from torchlean.relaxation._maps import LinearMap, broadcast_map
from torchlean.relaxation._roundoff import ETA, SAFE_MAGNITUDE, TINY, gamma, u, unless_overflow
from torchlean.relaxation._rule import Rule


def fixed_norm(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    given = [operand.constant for operand in operands[1:] if operand.constant is not None]
    weight, bias, mean, variance = (
        np.broadcast_to(item.reshape(-1, *[1] * (len(shape) - 2)), shape).ravel() for item in given
    )
    spread = variance + attributes["eps"]
    if not _is_moderate(Interval(variance, variance), attributes["eps"]).all():
        raise InputError("a variance is negative, zero or enormous")
    inverse = spread**-0.5
    scaling = broadcast_map((len(weight),), (len(weight),), weight * inverse, 2)
    reach = (1 + np.abs(weight)) * (1 + inverse)
    return Normalized(scaling, -mean * scaling.weights, bias, reach, mean)


class Normalized(Affine):
    """(x − μ)·k + b, with k made from a weight and a deviation, in any arrangement."""

    def __init__(
        self, scaling: LinearMap, shift: Array, bias: Array, reach: Array, mean: Array
    ) -> None:
        """`reach` is the most by which any part of k can stretch a number, and at least 1."""
        super().__init__([scaling], [Bias(shift), Bias(bias)], len(shift), shift.dtype)
        self._reach, self._mean = reach, np.abs(mean)

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        peak = (1 + inputs[0].magnitude() + self._mean) * self._reach
        return _fixed_norm_error(masses[0], self._bias_mass, peak)


def _fixed_norm_error(scaled: Array, shifts: Array, peak: Array) -> Array:
    """Given |xk|, |μk| + |b|, and the largest that any partial product can be."""
    E = gamma(10) * (scaled + shifts) + 32 * ETA * peak
    return unless_overflow(E, peak + shifts, limit=SAFE_MAGNITUDE / 2)


def by_computed_statistics(x: Flow, *given: Flow, eps: float) -> Flow:
    weight, bias, mean, variance = (item.reshape(-1, *[1] * (x.ndim - 2)) for item in given)
    real = (x - mean) * (weight * to_the(variance + eps, -0.5)) + bias
    return real.settled(partial(_statistics_error, eps), x, weight, bias, mean, variance)


def _statistics_error(eps: float, *context: Interval) -> Facts:
    x, w, b, mu = (item.magnitude() for item in context[:4])
    variance = context[4]
    inverse = (variance.lower + eps) ** -0.5
    peak = (1 + x + mu) * (1 + w) * (1 + inverse)
    E = _fixed_norm_error(x * w * inverse, mu * w * inverse + b, peak)
    return Facts(error=np.where(_is_moderate(variance, eps), E, np.inf))


def _is_moderate(variance: Interval, eps: float) -> Array:
    least, most = variance.lower + eps, variance.upper + eps
    return np.asarray((variance.lower >= 0) & (least > 2.0**-100) & (most < 2.0**100))


def log_sum_exp(x: Flow, axes: tuple[int, ...]) -> Flow:
    """It rounds as log-softmax does, with an addition in the place of the last subtraction."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.permute(*axes, *others).reshape(math.prod(x.shape[axis] for axis in axes), -1)
    real = rows[0] - rows.log_softmax(0)[0]
    return real.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])


def norm(x: Flow, weight: Flow, bias: Flow, axes: tuple[int, ...], eps: float) -> Flow:
    count, mean = math.prod(x.shape[axis] for axis in axes), x.mean(axes, True)
    # A step of its own, so that its bounds are tightened before it is squared.
    centred = x - mean
    spread = (centred.square().mean(axes, True) + eps).settled(partial(between, eps, math.inf))
    limit = math.nextafter(math.sqrt(count), math.inf)
    standard = (centred * to_the(spread, -0.5)).settled(partial(between, -limit, limit))
    context = mean, spread, standard, weight, bias
    return (standard * weight + bias).settled(partial(norm_error, count), *context)


def norm_error(n: int, *context: Interval) -> Facts:
    mean, v, standard, weight, bias = context
    mu, w, b = mean.magnitude(), weight.magnitude(), bias.magnitude()
    rho = 16 * (n + 8) * u * (1 + mu * mu / v.lower) + TINY / v.lower
    E = w * (standard.magnitude() + 1) * rho + 4 * u * b
    largest_input = np.sqrt(n * v.upper) + mu
    largest_product = (1 + w) * (1 + largest_input) * (1 + v.lower**-0.5) + b
    E = E + TINY * largest_product
    E = np.where((v.lower > 0) & (rho < 0.5), E, np.inf)  # else the variance may come out negative
    sum_of_squares = 4 * n * largest_input * largest_input
    return Facts(error=unless_overflow(E, sum_of_squares, 4 * largest_product))
