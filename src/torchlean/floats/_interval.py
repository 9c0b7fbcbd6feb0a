"""Intervals rounded outward. An end moves only if it was inexact."""

import itertools
from collections.abc import Callable
from typing import Any, Self

from torchlean._errors import InputError
from torchlean.floats import _basic, _elementary
from torchlean.floats._float import Float, binary32
from torchlean.floats._operations import convert, on_numbers
from torchlean.floats._rounding import Outcome

Definition = Callable[..., Outcome]


class Interval:
    """The reals from `lower` to `upper`, which are rounded outward to `dtype`.

    With one argument it is the least interval around that number. `dtype` is by default that of
    the ends, or else binary32. A result holds every real result of members of the operands.
    """

    __slots__ = ("_lower", "_upper")

    def __init__(self, lower: Any, upper: Any = None, *, dtype: type[Float] | None = None) -> None:
        upper = lower if upper is None else upper
        dtype = dtype or next((type(e) for e in (lower, upper) if isinstance(e, Float)), binary32)
        self._lower = convert(lower, dtype, rounding="down")[0]
        self._upper = convert(upper, dtype, rounding="up")[0]
        at_infinity = self._lower == dtype("inf") or self._upper == dtype("-inf")
        if at_infinity or not self._lower <= self._upper:
            raise InputError(f"no real number lies from {lower} to {upper}")

    @property
    def lower(self) -> Float:
        return self._lower

    @property
    def upper(self) -> Float:
        return self._upper

    def __contains__(self, value: Any) -> bool:
        around = self._beside(value)
        return bool(self._lower <= around._lower and around._upper <= self._upper)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interval) and self._ends == other._ends

    def __hash__(self) -> int:
        return hash(self._ends)

    def __repr__(self) -> str:
        return f"Interval({self._lower!r}, {self._upper!r})"

    def __neg__(self) -> Self:
        return type(self)(-self._upper, -self._lower)

    def __add__(self, other: Any) -> Self:
        return self._hull(_basic.add, *zip(self._ends, self._beside(other)._ends, strict=True))

    def __sub__(self, other: Any) -> Self:
        return self + -self._beside(other)

    def __mul__(self, other: Any) -> Self:
        corners = itertools.product(self._ends, self._beside(other)._ends)
        # An infinite end is no member, so its product with zero is zero.
        zero = type(self._lower)(0)
        return self._hull(_basic.multiply, *(c if all(c) else (zero, zero) for c in corners))

    def __truediv__(self, other: Any) -> Self:
        """The whole line, if the divisor may be zero."""
        divisor = self._beside(other)
        if 0 in divisor:
            return self._beside("-inf", "inf")
        corners = itertools.product(self._ends, divisor._ends)
        return self._hull(_basic.divide, *(c for c in corners if any(map(Float.is_finite, c))))

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> Self:
        return self._beside(other) - self

    def __rtruediv__(self, other: Any) -> Self:
        return self._beside(other) / self

    def square(self) -> Self:
        """Tighter than `x * x`, which does not know that its factors are equal."""
        ends = [*self._ends, *[type(self._lower)(0)] * (0 in self)]
        return self._hull(_basic.multiply, *((end, end) for end in ends))

    def sqrt(self) -> Self:
        if self._lower < 0:
            raise InputError(f"{self} holds numbers that have no square root")
        return self._at_ends(_basic.sqrt)

    def log(self) -> Self:
        if self._lower < 0 or self._upper == 0:
            raise InputError(f"{self} holds numbers that have no logarithm")
        return self._at_ends(_elementary.log)

    def exp(self) -> Self:
        return self._at_ends(_elementary.exp)

    def tanh(self) -> Self:
        return self._at_ends(_elementary.tanh)

    def sin(self) -> Self:
        return self._periodic(_elementary.sin, peak=1)

    def cos(self) -> Self:
        return self._periodic(_elementary.cos, peak=0)

    @property
    def _ends(self) -> tuple[Float, Float]:
        return self._lower, self._upper

    def _beside(self, other: Any, upper: Any = None) -> Self:
        ends = other._ends if isinstance(other, Interval) else (other, upper)
        return type(self)(*ends, dtype=type(self._lower))

    def _hull(self, definition: Definition, *operands: tuple[Float, ...]) -> Self:
        lower = min(on_numbers(definition, "down", *each)[0] for each in operands)
        return type(self)(lower, max(on_numbers(definition, "up", *each)[0] for each in operands))

    def _at_ends(self, definition: Definition) -> Self:
        return self._hull(definition, (self._lower,), (self._upper,))

    def _periodic(self, definition: Definition, peak: int) -> Self:
        """It is 1 at `peak`·π/2."""
        if not all(map(Float.is_finite, self._ends)):
            return self._beside(-1, 1)
        first, last = (_elementary.quadrant(end._format.decode(end.bits)) for end in self._ends)
        passed = {(turn - peak) % 4 for turn in range(first + 1, min(last, first + 4) + 1)}
        lower, upper = self._at_ends(definition)._ends
        return self._beside(-1 if 2 in passed else lower, 1 if 0 in passed else upper)
