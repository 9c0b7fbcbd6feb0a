"""Between bit patterns and decimal text."""

import decimal
import itertools
from decimal import Decimal

from torchlean.floats._basic import is_infinite, is_nan
from torchlean.floats._rounding import Dyadic, Flags, Format, Outcome, Rounding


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
    for digits in itertools.count(1):
        near = _context(digits).normalize(magnitude)
        if decimal_outcome(near, form, "nearest-even")[0] == bits % form.sign:
            break
    text = f"{near:f}" if -5 < near.adjusted() < 16 else f"{near:e}"
    return "-" * negative + text + ".0" * text.isdigit()


def _context(digits: int) -> decimal.Context:
    return decimal.Context(digits, decimal.ROUND_HALF_EVEN, decimal.MIN_EMIN, decimal.MAX_EMAX)
