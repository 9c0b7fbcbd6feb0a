"""Exact rounding of rationals to binary32 and binary64."""

import math
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    precision: int
    min_exponent: int  # of the smallest subnormal
    max_exponent: int  # of the first power of two that overflows

    @property
    def roundoff(self) -> float:
        """The largest relative error of rounding to nearest in the normal range."""
        return math.ldexp(1, -self.precision)

    @property
    def largest(self) -> float:
        return math.ldexp(1 - self.roundoff, self.max_exponent)

    def down(self, value: Fraction) -> float:
        """The greatest number of the format, minus infinity included, that is at most `value`."""
        whole, _, _, exponent = self._divide(value)
        return min(self._compose(whole, exponent), self.largest)

    def up(self, value: Fraction) -> float:
        return 0.0 - self.down(-value)

    def nearest(self, value: Fraction) -> float:
        """Ties go to even, and overflow gives an infinity."""
        whole, rest, unit, exponent = self._divide(value)
        if 2 * rest > unit or (2 * rest == unit and whole % 2):
            whole += 1
        return self._compose(whole, exponent)

    def _divide(self, value: Fraction) -> tuple[int, int, int, int]:
        """Write `value` as (whole + rest/unit)·2^exponent, where 2^exponent is its ulp."""
        top, bottom = value.numerator, value.denominator
        log2 = top.bit_length() - bottom.bit_length()
        if abs(top) << max(-log2, 0) < bottom << max(log2, 0):
            log2 -= 1
        exponent = max(log2 + 1 - self.precision, self.min_exponent)
        unit = bottom << max(exponent, 0)
        whole, rest = divmod(top << max(-exponent, 0), unit)
        return whole, rest, unit, exponent

    def _compose(self, whole: int, exponent: int) -> float:
        if whole.bit_length() + exponent > self.max_exponent:
            return math.copysign(math.inf, whole)
        return math.ldexp(whole, exponent)


BINARY32 = Format(24, -149, 128)
BINARY64 = Format(53, -1074, 1024)
