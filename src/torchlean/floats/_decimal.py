"""Between bit patterns and decimal text."""

import decimal
from decimal import Decimal

from torchlean.floats._basic import is_infinite, is_nan
from torchlean.floats._rounding import Dyadic, Flags, Format, Outcome, Rounding

_CHEAP_EXPONENT = 2**16  # beyond it, reading a candidate back takes too long


def decimal_outcome(value: Decimal, form: Format, rounding: Rounding) -> Outcome:
    if value.is_nan():
        return form.nan, Flags.NONE
    if value.is_infinite() or not value:
        return form.sign * value.is_signed() | form.infinity * bool(value), Flags.NONE
    # Far out of range, the power of ten need not be computed.
    if not form.min_exponent - 2 < 3 * value.adjusted() + 3 < form.max_exponent + 4:
        exponent = form.max_exponent if value.adjusted() >= 0 else form.min_exponent - 2
        return form.round(Dyadic(value.is_signed(), 1, exponent), rounding)
    return form.round_ratio(*value.as_integer_ratio(), rounding)


def shortest(form: Format, bits: int) -> str:
    """With the fewest digits, rounded to nearest, that read back as these bits."""
    if is_nan(form, bits):
        return "nan"
    if is_infinite(form, bits):
        return "-inf" if bits >= form.sign else "inf"
    negative, significand, exponent = form.decode(bits)
    wide = _context(form.precision + 20)
    magnitude = wide.multiply(significand, wide.power(2, exponent)) if significand else Decimal(0)
    always_enough = form.precision // 3 + 2
    for digits in range(1 if abs(exponent) < _CHEAP_EXPONENT else always_enough, always_enough + 1):
        near = _context(digits).normalize(magnitude)
        if digits == always_enough or _reads_as(near, form) == bits % form.sign:
            break
    text = f"{near:f}" if -5 < near.adjusted() < 16 else f"{near:e}"
    return "-" * negative + text + ".0" * text.isdigit()


def _reads_as(value: Decimal, form: Format) -> int:
    return decimal_outcome(value, form, "nearest-even")[0]


def _context(digits: int) -> decimal.Context:
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX)
