"""Correctly rounded elementary functions: Arb encloses the value until both ends round alike.

That ends only if the value is no dyadic number, so each function settles those cases first.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from torchlean.floats._basic import invalid, is_infinite, is_zero, nan_from
from torchlean.floats._rounding import Dyadic, Flags, Format, Outcome, Rounding

Answer = TypeVar("Answer")

_ONE = Dyadic(False, 1, 0)
_ARB_PRECISION = threading.Lock()  # it is process-wide


def exp(form: Format, a: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a):
        return nan
    x = form.decode(a)
    if is_infinite(form, a):
        return 0 if x.negative else a, Flags.NONE
    if _is_negligible(form, x):
        return _beside(form, _ONE, x.signed, rounding)
    out_of_range = (form.max_exponent + form.precision).bit_length()
    return _enclosed(form, rounding, lambda v: v.exp(), _capped(x, out_of_range))


def log(form: Format, a: int, rounding: Rounding) -> Outcome:
    if nan := nan_from(form, a):
        return nan
    if is_zero(form, a):
        return form.sign | form.infinity, Flags.DIVIDE_BY_ZERO
    if a >= form.sign:
        return invalid(form)
    if a in (form.infinity, _one(form)):
        return a if a == form.infinity else 0, Flags.NONE
    return _enclosed(form, rounding, lambda v: v.log(), form.decode(a))


def tanh(form: Format, a: int, rounding: Rounding) -> Outcome:
    return _saturating(form, a, rounding, lambda v: v.tanh(), unit_slope=True)


def erf(form: Format, a: int, rounding: Rounding) -> Outcome:
    return _saturating(form, a, rounding, lambda v: v.erf(), unit_slope=False)


def sin(form: Format, a: int, rounding: Rounding) -> Outcome:
    if a % form.sign >= form.infinity:
        return nan_from(form, a) or invalid(form)
    x = form.decode(a)
    if _is_negligible(form, x):
        return _beside(form, x, -x.significand, rounding)
    return _enclosed(form, rounding, lambda v: v.sin(), x)


def cos(form: Format, a: int, rounding: Rounding) -> Outcome:
    if a % form.sign >= form.infinity:
        return nan_from(form, a) or invalid(form)
    x = form.decode(a)
    if _is_negligible(form, x):
        return _beside(form, _ONE, -x.significand, rounding)
    return _enclosed(form, rounding, lambda v: v.cos(), x)


def power(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
    """a^b, with the special cases of the standard's `pow`."""
    one, x, y = _one(form), form.decode(a), form.decode(b)
    nan = nan_from(form, a, b)
    if (a == one or is_zero(form, b)) and not (nan and nan[1]):
        return one, Flags.NONE
    if nan:
        return nan
    if is_infinite(form, b):
        grows = (a % form.sign > one) != y.negative
        return one if a % form.sign == one else form.infinity * grows, Flags.NONE
    y = _reduced(y)
    negative = x.negative and y.exponent == 0
    if is_zero(form, a) or is_infinite(form, a):
        pole = is_zero(form, a) and y.negative
        infinite = is_zero(form, a) == y.negative
        return form.sign * negative | form.infinity * infinite, Flags(Flags.DIVIDE_BY_ZERO * pole)
    if x.negative and y.exponent < 0:
        return invalid(form)
    x = _reduced(x._replace(negative=False))
    while y.exponent < 0 and x.exponent % 2 == 0 and _is_square(x.significand):
        x = Dyadic(False, math.isqrt(x.significand), x.exponent // 2)
        y = y._replace(exponent=y.exponent + 1 if x != _ONE else 0)
    y = _capped(y, form.width + 2)
    if y.exponent >= 0:
        count = y.signed << y.exponent
        if x.significand == 1 or 0 < count <= form.precision + 1:
            odd = x.significand ** max(count, 0)
            return form.round(Dyadic(negative, odd, x.exponent * count), rounding)
    return _enclosed(form, rounding, lambda u, v: -(u**v) if negative else u**v, x, y)


def quadrant(x: Dyadic) -> int:
    """⌊x / (π/2)⌋."""

    def settle(value: Any) -> int | None:
        whole = (2 * value / value.pi()).floor().unique_fmpz()
        return None if whole is None else int(whole)

    return _refined(64 + x.significand.bit_length(), settle, x) if x.significand else 0


def _saturating(
    form: Format, a: int, rounding: Rounding, function: Callable[[Any], Any], unit_slope: bool
) -> Outcome:
    """An odd function that rises to 1 at least as fast as tanh."""
    if nan := nan_from(form, a):
        return nan
    x = form.decode(a)
    limit = _ONE._replace(negative=x.negative)
    if is_infinite(form, a) or x.top > (form.precision + 2).bit_length():
        return _beside(form, limit, 0 if is_infinite(form, a) else -1, rounding)
    if is_zero(form, a) or (unit_slope and _is_negligible(form, x)):
        return _beside(form, x, -x.significand, rounding)
    if not unit_slope:
        x = _capped(x, math.isqrt(form.precision + 2).bit_length())
    return _enclosed(form, rounding, function, x)


def _is_square(whole: int) -> bool:
    return math.isqrt(whole) ** 2 == whole


def _one(form: Format) -> int:
    return form.round(_ONE, "nearest-even")[0]


def _is_negligible(form: Format, x: Dyadic) -> bool:
    return not x.significand or x.top < -form.precision - 3


def _beside(form: Format, value: Dyadic, side: int, rounding: Rounding) -> Outcome:
    """A magnitude just above this one if `side` is positive, and just below if it is negative."""
    places = form.precision + 3
    nudged = (value.significand << places) + (side > 0) - (side < 0)
    return form.round(Dyadic(value.negative, nudged, value.exponent - places), rounding)


def _capped(x: Dyadic, exponent: int) -> Dyadic:
    return x if x.top <= exponent else Dyadic(x.negative, 1, exponent)


def _reduced(x: Dyadic) -> Dyadic:
    """With an odd significand."""
    zeros = (x.significand & -x.significand).bit_length() - 1
    return Dyadic(x.negative, x.significand >> zeros, x.exponent + zeros)


def _enclosed(
    form: Format, rounding: Rounding, function: Callable[..., Any], *operands: Dyadic
) -> Outcome:
    def settle(*balls: Any) -> Outcome | None:
        ball = function(*balls)
        if not ball.is_finite():
            return None
        ends = (_dyadic(*end.man_exp()) for end in (ball.lower(), ball.upper()))
        low, high = (form.round(end, rounding) for end in ends)
        return low if low == high and low[1] & Flags.INEXACT else None

    return _refined(form.precision + 32, settle, *operands)


def _dyadic(mantissa: Any, exponent: Any) -> Dyadic:
    return Dyadic(bool(mantissa < 0), abs(int(mantissa)), int(exponent))


def _refined(precision: int, settle: Callable[..., Answer | None], *operands: Dyadic) -> Answer:
    from flint import arb, ctx  # slow to import

    while True:
        with _ARB_PRECISION, ctx.workprec(precision):
            answer = settle(*(arb((x.signed, x.exponent)) for x in operands))
        if answer is not None:
            return answer
        precision *= 2
