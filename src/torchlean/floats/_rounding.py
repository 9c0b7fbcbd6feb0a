"""Binary formats, and the one routine that rounds an exact number to one of them."""

import enum
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

Rounding: TypeAlias = Literal["nearest-even", "nearest-away", "toward-zero", "down", "up"]


class Flags(enum.IntFlag):
    """IEEE 754's exceptions. Underflow is a result that is inexact, and tiny after rounding."""

    NONE = 0
    INEXACT = 1
    UNDERFLOW = 2
    OVERFLOW = 4
    DIVIDE_BY_ZERO = 8
    INVALID = 16


Outcome: TypeAlias = tuple[int, Flags]
"""The bits of a result, and the exceptions on the way to it."""


class Dyadic(NamedTuple):
    """±significand·2^exponent."""

    negative: bool
    significand: int
    exponent: int

    @property
    def top(self) -> int:
        """Its magnitude is below 2^top, and at least half that unless it is zero."""
        return self.significand.bit_length() + self.exponent

    @property
    def signed(self) -> int:
        return -self.significand if self.negative else self.significand

    def fraction(self) -> Fraction:
        return self.signed * Fraction(2) ** self.exponent


def as_fraction(number: Any) -> Fraction:
    """Exactly, of a finite number of any type, or of a decimal string."""
    has_ratio = hasattr(number, "as_integer_ratio")
    return Fraction(*number.as_integer_ratio()) if has_ratio else Fraction(number)


def as_bits(values: Any) -> Any:
    """NumPy's floats as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def rounds_away(rounding: Rounding, negative: Any, odd: Any, rest: Any, half: Any) -> Any:
    """Whether a magnitude goes up, given the `rest` cut from it and half of its last unit."""
    if rounding == "nearest-even":
        return (rest > half) | ((rest == half) & odd)
    if rounding == "nearest-away":
        return rest >= half
    outward = False if rounding == "toward-zero" else negative == (rounding == "down")
    return (rest > 0) & outward


def cut(value: Dyadic, exponent: int, rounding: Rounding) -> tuple[int, bool]:
    """The magnitude as a whole number of units of 2^exponent, and whether that is inexact."""
    places = exponent - value.exponent
    if places <= 0:
        return value.significand << -places, False
    places = min(places, value.significand.bit_length() + 2)
    whole, rest = divmod(value.significand, 1 << places)
    away = rounds_away(rounding, value.negative, whole & 1, rest, 1 << (places - 1))
    return whole + away, rest > 0


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @cached_property
    def width(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def precision(self) -> int:
        return self.fraction_bits + 1

    @cached_property
    def max_exponent(self) -> int:
        """Of the first power of two that overflows."""
        return 1 << (self.exponent_bits - 1)

    @cached_property
    def min_exponent(self) -> int:
        """Of the smallest subnormal."""
        return 3 - self.max_exponent - self.precision

    @cached_property
    def sign(self) -> int:
        return 1 << (self.width - 1)

    @cached_property
    def infinity(self) -> int:
        return self.sign - (1 << self.fraction_bits)

    @cached_property
    def nan(self) -> int:
        """The quiet NaN that every operation gives."""
        return self.infinity | 1 << (self.fraction_bits - 1)

    def decode(self, bits: int) -> Dyadic:
        """The value of a finite number."""
        field, fraction = divmod(bits % self.sign, 1 << self.fraction_bits)
        significand = fraction | bool(field) << self.fraction_bits
        return Dyadic(bits >= self.sign, significand, self.min_exponent + max(field - 1, 0))

    def round(self, value: Dyadic, rounding: Rounding) -> Outcome:
        sign = self.sign * value.negative
        if not value.significand:
            return sign, Flags.NONE
        unbounded = value.top - self.precision
        exponent = max(unbounded, self.min_exponent)
        whole, inexact = cut(value, exponent, rounding)
        # The leading bit, and any carry out of the fraction, add to the exponent's field.
        bits = ((exponent - self.min_exponent) << self.fraction_bits) + whole
        if bits >= self.infinity:
            stays_finite = not rounds_away(rounding, value.negative, odd=True, rest=1, half=1)
            return sign | (self.infinity - stays_finite), Flags.OVERFLOW | Flags.INEXACT
        if not inexact:
            return sign | bits, Flags.NONE
        tiny = unbounded < self.min_exponent and (
            unbounded + (cut(value, unbounded, rounding)[0] >> self.precision) < self.min_exponent
        )
        return sign | bits, Flags.INEXACT | Flags.UNDERFLOW if tiny else Flags.INEXACT

    def quotient(self, top: Dyadic, bottom: Dyadic) -> Dyadic:
        """A number that rounds to this format as top / bottom does, in every mode."""
        places = self.precision + 2 + bottom.significand.bit_length()
        whole, rest = divmod(top.significand << places, bottom.significand)
        exponent = top.exponent - bottom.exponent - places
        return Dyadic(top.negative != bottom.negative, whole | bool(rest), exponent)

    def round_ratio(self, top: int, bottom: int, rounding: Rounding) -> Outcome:
        exact = self.quotient(Dyadic(top < 0, abs(top), 0), Dyadic(False, bottom, 0))
        return self.round(exact, rounding)

    # For formats whose numbers a Python float can hold.

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding to nearest in the normal range."""
        return math.ldexp(1, -self.precision)

    @property
    def largest(self) -> float:
        return self.as_float(self.infinity - 1)

    def as_float(self, bits: int) -> float:
        negative, significand, exponent = self.decode(bits)
        if bits % self.sign >= self.infinity:
            magnitude = math.inf if bits % self.sign == self.infinity else math.nan
        else:
            magnitude = math.ldexp(significand, exponent)
        return -magnitude if negative else magnitude

    def down(self, value: Fraction) -> float:
        """The greatest number of the format, minus infinity included, that is at most `value`."""
        return self._rounded(value, "down")

    def up(self, value: Fraction) -> float:
        return self._rounded(value, "up")

    def nearest(self, value: Fraction) -> float:
        return self._rounded(value, "nearest-even")

    def _rounded(self, value: Fraction, rounding: Rounding) -> float:
        """A zero is +0."""
        top, bottom = value.as_integer_ratio()
        # Properties hold thousands of numbers, so the normal range has a short cut.
        log2 = top.bit_length() - bottom.bit_length()
        if not top or not self.min_exponent + self.precision < log2 < self.max_exponent - 2:
            return self.as_float(self.round_ratio(top, bottom, rounding)[0]) + 0.0
        places = self.precision + 2 - log2
        whole, rest = divmod(abs(top) << max(places, 0), bottom << max(-places, 0))
        spare = whole.bit_length() - self.precision
        whole, cut_off = divmod(whole | bool(rest), 1 << spare)
        whole += rounds_away(rounding, top < 0, whole & 1, cut_off, 1 << (spare - 1))
        return math.ldexp(-whole if top < 0 else whole, spare - places)


BINARY32 = Format(8, 23)
BINARY64 = Format(11, 52)
