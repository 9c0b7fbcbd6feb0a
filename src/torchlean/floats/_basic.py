"""The definition of IEEE 754 arithmetic, on bit patterns.

Each operation settles NaNs and infinities, computes in integers, and rounds once.
"""

import math

from torchlean.floats._rounding import Dyadic, Flags, Format, Outcome, Rounding, cut


def is_nan(form: Format, a: int) -> bool:
    return a % form.sign > form.infinity


def is_signalling(form: Format, a: int) -> bool:
    return form.infinity < a % form.sign < form.nan


def is_infinite(form: Format, a: int) -> bool:
    return a % form.sign == form.infinity


def is_zero(form: Format, a: int) -> bool:
    return a % form.sign == 0


def nan_from(form: Format, *operands: int) -> Outcome | None:
    """The outcome, if an operand is a NaN."""
    for operand in operands:
        if is_nan(form, operand):
            signals = any(is_signalling(form, a) for a in operands)
            return invalid(form) if signals else _exact(form.nan)
    return None


def invalid(form: Format) -> Outcome:
    return form.nan, Flags.INVALID


def _exact(bits: int) -> Outcome:
    return bits, Flags.NONE


def add(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a, b):
        return nan
    if is_infinite(form, a):
        return invalid(form) if a ^ b == form.sign else _exact(a)
    if is_infinite(form, b):
        return _exact(b)
    return form.round(_sum(form, form.decode(a), form.decode(b), rounding), rounding)


def subtract(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    return add(form, a, b ^ form.sign, rounding)


def multiply(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a, b):
        return nan
    if _is_zero_times_infinity(form, a, b):
        return invalid(form)
    if is_infinite(form, a) or is_infinite(form, b):
        return _exact((a ^ b) & form.sign | form.infinity)
    return form.round(_product(form.decode(a), form.decode(b)), rounding)


def fma(form: Format, a: int, b: int, c: int, rounding: Rounding) -> Outcome:
    if _is_zero_times_infinity(form, a, b):
        return invalid(form)  # even if c is a quiet NaN, where the standard leaves the choice
    if nan := nan_from(form, a, b, c):
        return nan
    if is_infinite(form, a) or is_infinite(form, b):
        return add(form, multiply(form, a, b, rounding)[0], c, rounding)
    if is_infinite(form, c):
        return _exact(c)
    product = _product(form.decode(a), form.decode(b))
    return form.round(_sum(form, product, form.decode(c), rounding), rounding)


def divide(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a, b):
        return nan
    sign = (a ^ b) & form.sign
    if is_infinite(form, a):
        return invalid(form) if is_infinite(form, b) else _exact(sign | form.infinity)
    if is_infinite(form, b):
        return _exact(sign)
    if is_zero(form, b):
        return invalid(form) if is_zero(form, a) else (sign | form.infinity, Flags.DIVIDE_BY_ZERO)
    return form.round(form.quotient(form.decode(a), form.decode(b)), rounding)


def sqrt(form: Format, a: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a):
        return nan
    if is_zero(form, a) or a == form.infinity:
        return _exact(a)
    negative, significand, exponent = form.decode(a)
    if negative:
        return invalid(form)
    places = 2 * (form.precision + 2) + exponent % 2
    root = math.isqrt(significand << places)
    sticky = root * root != significand << places
    return form.round(Dyadic(False, root | sticky, (exponent - places) // 2), rounding)


def round_to_integral(form: Format, a: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a):
        return nan
    value = form.decode(a)
    if is_infinite(form, a) or value.exponent >= 0:
        return _exact(a)
    whole, inexact = cut(value, 0, rounding)
    bits, flags = form.round(Dyadic(value.negative, whole, 0), rounding)
    return bits, flags | Flags.INEXACT * inexact


def fmod(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    """C's remainder, which has the sign of a and is always exact."""
    if nan := nan_from(form, a, b):
        return nan
    if is_infinite(form, a) or is_zero(form, b):
        return invalid(form)
    if a % form.sign < b % form.sign:
        return _exact(a)
    x, y = form.decode(a), form.decode(b)
    rest = x.significand * pow(2, x.exponent - y.exponent, y.significand) % y.significand
    return form.round(Dyadic(x.negative, rest, y.exponent), rounding)


def convert(source: Format, a: int, form: Format, rounding: Rounding) -> Outcome:
    if nan := nan_from(source, a):
        return form.nan, nan[1]
    if is_infinite(source, a):
        return _exact(form.sign * (a >= source.sign) | form.infinity)
    return form.round(source.decode(a), rounding)


def rank(form: Format, a: int) -> int:
    """Integers in the order of the numbers, with one for both zeros. Not for a NaN."""
    return form.sign - a if a >= form.sign else a


def _is_zero_times_infinity(form: Format, a: int, b: int) -> bool:
    return {a % form.sign, b % form.sign} == {0, form.infinity}


def _product(a: Dyadic, b: Dyadic) -> Dyadic:
    return Dyadic(a.negative != b.negative, a.significand * b.significand, a.exponent + b.exponent)


def _sum(form: Format, a: Dyadic, b: Dyadic, rounding: Rounding) -> Dyadic:
    """A number that rounds as a + b does."""
    if bool(a.significand) != bool(b.significand):
        return a if a.significand else b
    large, small = (a, b) if a.top >= b.top else (b, a)
    # So far below, only its sign matters, and exponents may be too far apart to shift by.
    floor = large.exponent - form.precision - 3
    if small.top < floor:
        small = Dyadic(small.negative, min(small.significand, 1), floor)
    exponent = min(large.exponent, small.exponent)
    total = large.signed << (large.exponent - exponent)
    total += small.signed << (small.exponent - exponent)
    if total == 0:
        return Dyadic(a.negative if a.negative == b.negative else rounding == "down", 0, 0)
    return Dyadic(total < 0, abs(total), exponent)
