"""exp, log, tanh and erf in float32.

Each is a formula in correctly rounded operations, so its bits are the same on every
processor. The polynomials are minimax fits, with coefficients in ascending order.
"""

import math
from collections.abc import Sequence

import numpy as np

from torchlean.ops._value import V
from torchlean.storage._scalars import FLOAT32

# eʳ = 1 + r + r²·p(r) for |r| ≤ ln 2 / 2
_EXP = (0.5, 0.16666667, 0.041666463, 0.00833331, 0.0013933765, 0.00019891864)
# log m = 2s + s³·p(s²) for s = (m − 1) / (m + 1) and √½ ≤ m ≤ √2
_LOG = (0.6666667, 0.40000123, 0.28550807, 0.23330833)
# tanh x = x + x³·p(x²) for |x| < 0.625
_TANH = (-0.33333328, 0.1333277, -0.053850908, 0.02099718, -0.006096714)
# erf x = x + x·p(x²) for |x| < 1
_ERF = (0.12837917, -0.37612626, 0.11283594, -0.026854211, 5.1890872e-3, -8.0168643e-4, 7.875875e-5)
# erf x = 1 − exp p(x − 1) for 1 ≤ x ≤ 4
_ERF_TAIL = (
    *(-1.8496056, -2.6389678, -0.8431047, -0.04157574, 0.010077808),
    *(-2.0543009e-3, 3.2023957e-4, -3.296083e-5, 1.6371514e-6),
)

_LN2_HIGH = 0.693359375  # short, so that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def _polynomial(coefficients: Sequence[float], x: V) -> V:
    total = x._like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _bits(x: V) -> V:
    return x._op("reinterpret", to="int32")


def _bits_of(number: float) -> int:
    return int(np.float32(number).view(np.int32))


def _shifted(integers: V, places: int) -> V:
    return integers._op("shift_left" if places > 0 else "shift_right", integers._like(abs(places)))


def _power_of_two(exponent: V) -> V:
    return _shifted(exponent + 127, 23)._op("reinterpret", to="float32")


def exp_formula(x: V) -> V:
    # Kept out of the arithmetic, since processors are slow at underflow.
    vanishes = x < -104
    x = x.masked_fill(vanishes, 0).clamp(max=89)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    whole = rounded - _ROUNDER
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    near_one = rest * rest * _polynomial(_EXP, rest) + rest + 1
    # In two halves, because 2^exponent itself may not be a normal number.
    exponent = _bits(rounded) - _bits_of(_ROUNDER)
    half = _shifted(exponent, -1)
    scaled = near_one * _power_of_two(half) * _power_of_two(exponent - half)
    return scaled.masked_fill(vanishes, 0)


def log_formula(x: V) -> V:
    subnormal = x < 2.0**-126
    bits = _bits((x * 2.0**23).where(subnormal, x))
    exponent = _shifted(bits - _bits_of(math.sqrt(0.5)), -23)
    near_one = (bits - _shifted(exponent, 23))._op("reinterpret", to="float32")
    whole = exponent.to(FLOAT32) - x._like(23).where(subnormal, 0)
    s = (near_one - 1) / (near_one + 1)
    square = s * s
    small = s * square * _polynomial(_LOG, square) + whole * _LN2_LOW
    ordinary = whole * _LN2_HIGH + (2 * s + small)
    special = x._like(-math.inf).where(x == 0, math.nan)
    return ordinary.where(x < math.inf, x).where(x > 0, special)


def _odd(x: V, near_zero: V, tail: V, switch: float) -> V:
    return near_zero.where(x.abs() < switch, (-tail).where(x < 0, tail))


def tanh_formula(x: V) -> V:
    square = x * x
    near_zero = x * (1 + square * _polynomial(_TANH, square))
    return _odd(x, near_zero, 1 - 2 / ((2 * x.abs()).exp() + 1), 0.625)


def erf_formula(x: V) -> V:
    near_zero = x + x * _polynomial(_ERF, x * x)
    return _odd(x, near_zero, 1 - _polynomial(_ERF_TAIL, x.abs().clamp(max=4) - 1).exp(), 1)
