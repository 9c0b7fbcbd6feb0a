"""The arithmetic of `_basic` without a branch, in integers of one fixed width.

It is run on stand-ins that write code: vectors for the CPU, and long words for CUDA. An inexact
significand keeps its lost bits as one set bit at the bottom.
"""

from typing import Any, NamedTuple, Protocol, TypeAlias

from torchlean.floats._rounding import Flags, Format, Rounding, rounds_away

Word: TypeAlias = Any
"""A signed integer, or a truth value, with Python's operators. A right shift brings in zeros."""


class Machine(Protocol):
    width: int

    def choose(self, condition: Word, chosen: Word, otherwise: Word) -> Word: ...

    def bit_length(self, word: Word) -> Word: ...


def least_width(form: Format) -> int:
    """Of words that can hold a product with its guard bits, and an exponent that overflowed."""
    return max(2 * form.precision + 8, form.width + form.precision.bit_length() + 4)


class _Number(NamedTuple):
    negative: Word
    significand: Word
    exponent: Word
    infinite: Word
    nan: Word
    signalling: Word

    @property
    def zero(self) -> Word:
        return self.significand == 0


class Circuit:
    """Each operation takes bit patterns, and gives a pattern and its flags."""

    def __init__(self, machine: Machine, form: Format, rounding: Rounding) -> None:
        self._choose, self._bit_length = machine.choose, machine.bit_length
        self._form, self._rounding = form, rounding
        self._top = machine.width - 3

    def add(self, a: Word, b: Word) -> tuple[Word, Word]:
        return self._sum(self._unpacked(a), self._unpacked(b))

    def subtract(self, a: Word, b: Word) -> tuple[Word, Word]:
        return self.add(a, b ^ self._form.sign)

    def multiply(self, a: Word, b: Word) -> tuple[Word, Word]:
        return self._packed(self._product(self._unpacked(a), self._unpacked(b)))

    def fma(self, a: Word, b: Word, c: Word) -> tuple[Word, Word]:
        return self._sum(self._product(self._unpacked(a), self._unpacked(b)), self._unpacked(c))

    def divide(self, a: Word, b: Word) -> tuple[Word, Word]:
        precision = self._form.precision
        x, y = (self._widened(self._unpacked(bits), precision) for bits in (a, b))
        top, bottom = x.significand << (precision + 3), self._choose(y.zero, 1, y.significand)
        whole = top // bottom
        whole = self._choose(y.infinite, 0, self._sticky(whole, whole * bottom != top))
        invalid = (x.zero & y.zero) | (x.infinite & y.infinite)
        quotient = _Number(
            x.negative != y.negative,
            whole,
            x.exponent - y.exponent - (precision + 3),
            x.infinite | y.zero,
            x.nan | y.nan | invalid,
            x.signalling | y.signalling | invalid,
        )
        bits, flags = self._packed(quotient)
        pole = y.zero & ~x.infinite & ~quotient.nan
        return bits, self._choose(pole, Flags.DIVIDE_BY_ZERO, flags)

    def sqrt(self, a: Word) -> tuple[Word, Word]:
        digits = self._form.precision + 2
        x = self._widened(self._unpacked(a), 2 * digits - 1)
        odd = x.exponent & 1
        rest, root = x.significand << odd, odd & 0
        for place in reversed(range(digits)):
            trial = (root << (place + 1)) + (1 << 2 * place)
            fits = rest >= trial
            rest = self._choose(fits, rest - trial, rest)
            root = self._choose(fits, root + (1 << place), root)
        offset = 4 * (self._form.max_exponent + digits)  # so that the shift sees no sign
        invalid = x.negative & ~x.zero & ~x.nan
        return self._packed(
            x._replace(
                significand=self._sticky(root, rest != 0),
                exponent=((x.exponent + offset) >> 1) - offset // 2,
                nan=x.nan | invalid,
                signalling=x.signalling | invalid,
            )
        )

    def convert(self, a: Word, source: Format) -> tuple[Word, Word]:
        return self._packed(self._unpacked(a, source))

    def less(self, a: Word, b: Word) -> Word:
        return self._ordered(a, b) & (self._rank(a) < self._rank(b))

    def equal(self, a: Word, b: Word) -> Word:
        return self._ordered(a, b) & (self._rank(a) == self._rank(b))

    def _rank(self, bits: Word) -> Word:
        return self._choose(bits >= self._form.sign, self._form.sign - bits, bits)

    def _ordered(self, a: Word, b: Word) -> Word:
        return ~(self._unpacked(a).nan | self._unpacked(b).nan)

    def _unpacked(self, bits: Word, form: Format | None = None) -> _Number:
        form = form or self._form
        magnitude = bits & (form.sign - 1)
        field = magnitude >> form.fraction_bits
        steps = self._choose(field == 0, 0, field - 1)
        nan = magnitude > form.infinity
        return _Number(
            bits != magnitude,
            magnitude - (steps << form.fraction_bits),
            steps + form.min_exponent,
            magnitude == form.infinity,
            nan,
            nan & (magnitude < form.nan),
        )

    def _widened(self, x: _Number, length: int) -> _Number:
        places = length - self._bit_length(x.significand)
        return x._replace(significand=x.significand << places, exponent=x.exponent - places)

    def _sticky(self, significand: Word, inexact: Word) -> Word:
        return significand | self._choose(inexact, 1, 0)

    def _at_most(self, word: Word, limit: int) -> Word:
        return self._choose(word > limit, limit, word)

    def _product(self, x: _Number, y: _Number) -> _Number:
        invalid = (x.zero & y.infinite) | (x.infinite & y.zero)
        return _Number(
            x.negative != y.negative,
            x.significand * y.significand,
            x.exponent + y.exponent,
            x.infinite | y.infinite,
            x.nan | y.nan | invalid,
            x.signalling | y.signalling | invalid,
        )

    def _sum(self, x: _Number, y: _Number) -> tuple[Word, Word]:
        choose = self._choose
        x, y = (self._widened(term, self._top - 1) for term in (x, y))
        level = (x.exponent == y.exponent) & (x.significand >= y.significand)
        first = y.zero | (~x.zero & ((x.exponent > y.exponent) | level))
        large = choose(first, x.significand, y.significand)
        small = choose(first, y.significand, x.significand)
        gap = x.exponent - y.exponent
        gap = self._at_most(choose(gap < 0, 0 - gap, gap), self._top)
        aligned = self._sticky(small >> gap, (small >> gap) << gap != small)
        opposed = x.negative != y.negative
        total = choose(opposed, large - aligned, large + aligned)

        nan, infinite = x.nan | y.nan, x.infinite | y.infinite
        first = x.infinite | (first & ~y.infinite)
        negative = (first & x.negative) | (~first & y.negative)
        cancels = opposed & (total == 0) & ~infinite
        invalid = x.infinite & y.infinite & opposed & ~nan
        return self._packed(
            _Number(
                negative | cancels if self._rounding == "down" else negative & ~cancels,
                total,
                choose(first, x.exponent, y.exponent),
                infinite,
                nan | invalid,
                x.signalling | y.signalling | invalid,
            )
        )

    def _cut(self, x: _Number, places: Word) -> tuple[Word, Word]:
        whole = x.significand >> places
        rest = x.significand - (whole << places)
        away = rounds_away(self._rounding, x.negative, (whole & 1) == 1, rest, 1 << (places - 1))
        return self._choose(away, whole + 1, whole), rest != 0

    def _packed(self, x: _Number) -> tuple[Word, Word]:
        form, choose, top = self._form, self._choose, self._top
        x = self._widened(x, top)
        spare = top - form.precision
        steps = x.exponent + (spare - form.min_exponent)
        subnormal = steps < 0
        whole, inexact = self._cut(
            x, self._at_most(choose(subnormal, spare - steps, spare), top + 1)
        )
        steps_up = self._at_most(choose(subnormal | x.zero, 0, steps), 2 * form.max_exponent)
        bits = (steps_up << form.fraction_bits) + whole
        tiny = steps + (self._cut(x, spare)[0] >> form.precision) < 0
        flags = choose(inexact, choose(tiny, Flags.INEXACT | Flags.UNDERFLOW, Flags.INEXACT), 0)

        overflows = bits >= form.infinity
        outward = rounds_away(self._rounding, x.negative, overflows, bits, 0)
        bits = choose(overflows, choose(outward, form.infinity, form.infinity - 1), bits)
        flags = choose(overflows, Flags.OVERFLOW | Flags.INEXACT, flags)

        bits = choose(x.infinite, form.infinity, bits) | choose(x.negative, form.sign, 0)
        flags = choose(x.infinite | x.nan, choose(x.signalling, Flags.INVALID, 0), flags)
        return choose(x.nan, form.nan, bits), flags
