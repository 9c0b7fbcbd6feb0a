"""Numbers of any binary format, as Python objects. Each format is a class."""

import copyreg
import math
import operator
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import cache
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

from torchlean._display import Displayed
from torchlean._errors import InputError
from torchlean.floats import _basic, _division, _elementary
from torchlean.floats._decimal import decimal_outcome, shortest
from torchlean.floats._rounding import (
    BINARY32,
    BINARY64,
    Flags,
    Format,
    Outcome,
    Rounding,
    as_bits,
    as_fraction,
)

_NAMES = {
    Format(5, 10): "binary16",
    Format(8, 7): "bfloat16",
    BINARY32: "binary32",
    BINARY64: "binary64",
    Format(15, 112): "binary128",
}
_PLAIN = (int, float, np.integer, np.floating)


def _arithmetic(definition: Callable[..., Outcome], swap: bool = False) -> Callable[..., Any]:
    def method(self: "Float", other: Any) -> Any:
        bits = self._bits_beside(other)
        if bits is None:
            return NotImplemented
        operands = (bits, self._bits) if swap else (self._bits, bits)
        return self._around(definition(self._format, *operands, "nearest-even")[0])

    return method


def _floored(recipe: Callable[..., Any]) -> Callable[..., Outcome]:
    def definition(form: Format, a: int, b: int, rounding: Rounding) -> Outcome:
        number = class_of(form)._around
        kit = SimpleNamespace(
            fmod=_arithmetic(_basic.fmod),
            floor=math.floor,
            copysign=lambda x, sign: number(x.bits % form.sign | sign.bits & form.sign),
        )
        return recipe(kit, number(a), number(b)).bits, Flags.NONE

    return definition


remainder, floor_divide = _floored(_division.remainder), _floored(_division.floor_divide)


def _function(definition: Callable[..., Outcome]) -> Callable[..., Any]:
    return lambda self: self._around(definition(self._format, self._bits, "nearest-even")[0])


def _comparison(relation: Callable[[int, int], bool]) -> Callable[..., Any]:
    def method(self: "Float", other: Any) -> Any:
        form, bits = self._format, self._bits_beside(other)
        if bits is None:
            return NotImplemented
        ordered = _basic.nan_from(form, self._bits, bits) is None
        return ordered and relation(_basic.rank(form, self._bits), _basic.rank(form, bits))

    return method


class _Binary(type):
    """Lets pickle name a format that was made while the program ran."""


class Float(Displayed, metaclass=_Binary):
    """A number of a binary format, such as `binary32("0.1")`. `binary` makes the formats.

    Operators round to nearest, ties to even. A Python or NumPy operand is rounded to the format
    first, and two formats do not mix.
    """

    __slots__ = ("_bits",)
    __array_priority__ = 100  # so that a NumPy scalar on the left comes here

    exponent_bits: ClassVar[int]
    fraction_bits: ClassVar[int]
    _format: ClassVar[Format]
    _bits: int

    def __init__(self, value: Any = 0) -> None:
        if type(self) is Float:
            raise InputError("Float has no format; use one such as binary32, or binary(8, 23)")
        self._bits = outcome_of(value, self._format, "nearest-even")[0]

    @classmethod
    def from_bits(cls, bits: int) -> Self:
        if not isinstance(bits, int | np.integer) or not 0 <= bits < 2 * cls._format.sign:
            raise InputError(f"{bits!r} is not a pattern of {cls._format.width} bits")
        return cls._around(int(bits))

    @classmethod
    def _around(cls, bits: int) -> Self:
        made = object.__new__(cls)
        made._bits = bits
        return made

    @property
    def bits(self) -> int:
        """Sign, exponent and fraction, from the most significant bit down."""
        return self._bits

    def is_nan(self) -> bool:
        return _basic.is_nan(self._format, self._bits)

    def is_finite(self) -> bool:
        return self._bits % self._format.sign < self._format.infinity

    def as_integer_ratio(self) -> tuple[int, int]:
        if not self.is_finite():
            raise InputError(f"{self} is no ratio of integers")
        return self._format.decode(self._bits).fraction().as_integer_ratio()

    def _bits_beside(self, other: Any) -> int | None:
        if type(other) is type(self):
            return other._bits
        return type(self)(other)._bits if isinstance(other, _PLAIN) else None

    __add__, __radd__ = _arithmetic(_basic.add), _arithmetic(_basic.add, True)
    __sub__, __rsub__ = _arithmetic(_basic.subtract), _arithmetic(_basic.subtract, True)
    __mul__, __rmul__ = _arithmetic(_basic.multiply), _arithmetic(_basic.multiply, True)
    __truediv__, __rtruediv__ = _arithmetic(_basic.divide), _arithmetic(_basic.divide, True)
    __mod__, __rmod__ = _arithmetic(remainder), _arithmetic(remainder, True)
    __floordiv__, __rfloordiv__ = _arithmetic(floor_divide), _arithmetic(floor_divide, True)
    __pow__, __rpow__ = _arithmetic(_elementary.power), _arithmetic(_elementary.power, True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    _equals = _comparison(operator.eq)

    # NumPy looks for these names, so tensors of a format have these functions.
    sqrt, exp, log = _function(_basic.sqrt), _function(_elementary.exp), _function(_elementary.log)
    sin, cos = _function(_elementary.sin), _function(_elementary.cos)
    tanh, erf = _function(_elementary.tanh), _function(_elementary.erf)

    def __eq__(self, other: object) -> Any:
        return self._equals(other)

    def __hash__(self) -> int:
        return hash(float(self)) if not self.is_nan() else self._bits

    def __neg__(self) -> Self:
        return self._around(self._bits ^ self._format.sign)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._around(self._bits % self._format.sign)

    def __bool__(self) -> bool:
        return not _basic.is_zero(self._format, self._bits)

    def __float__(self) -> float:
        return BINARY64.as_float(outcome_of(self, BINARY64, "nearest-even")[0])

    def __int__(self) -> int:
        return math.trunc(as_fraction(self))

    def __floor__(self) -> Self:
        """In the same format, as IEEE 754 has it."""
        return self._around(_basic.round_to_integral(self._format, self._bits, "down")[0])

    def __str__(self) -> str:
        return shortest(self._format, self._bits)

    def __format__(self, spec: str) -> str:
        return format(Decimal(str(self)), spec) if spec else str(self)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"{name}.from_bits({self._bits:#x})" if self.is_nan() else f"{name}('{self}')"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bits, (self._bits,)


def binary(exponent_bits: int, fraction_bits: int) -> type[Float]:
    """The format with these widths: 8 and 23 is binary32. It is also a tensor's `dtype`."""
    for name, width, least in (("exponent", exponent_bits, 2), ("fraction", fraction_bits, 1)):
        if not isinstance(width, int | np.integer) or width < least:
            raise InputError(f"{name}_bits must be an integer from {least} up, not {width!r}")
    return class_of(Format(int(exponent_bits), int(fraction_bits)))


@cache
def class_of(form: Format) -> type[Float]:
    name = _NAMES.get(form, f"binary({form.exponent_bits}, {form.fraction_bits})")
    widths = {"exponent_bits": form.exponent_bits, "fraction_bits": form.fraction_bits}
    return _Binary(name, (Float,), {"__slots__": (), "_format": form, **widths})  # type: ignore[return-value]


def is_format(dtype: object) -> bool:
    return isinstance(dtype, _Binary) and dtype is not Float


def format_of(dtype: np.dtype[Any]) -> Format:
    """That of float16, float32 or float64."""
    facts = np.finfo(dtype)
    return Format(facts.nexp, facts.nmant)


def outcome_of(value: Any, form: Format, rounding: Rounding) -> Outcome:
    """Any real number, or its decimal spelling, rounded once. Its own format keeps its bits."""
    if isinstance(value, float):
        value = np.float64(value)
    if isinstance(value, np.float16 | np.float32 | np.float64):
        value = class_of(format_of(value.dtype))._around(int(as_bits(value)))
    if isinstance(value, Float):
        if value._format == form:
            return value._bits, Flags.NONE
        return _basic.convert(value._format, value._bits, form, rounding)
    try:
        if isinstance(value, str | Decimal):
            return decimal_outcome(Decimal(value), form, rounding)
        if isinstance(value, np.integer | np.bool_):
            value = int(value)
        top, bottom = value.as_integer_ratio()
        return form.round_ratio(top, bottom, rounding)
    except (AttributeError, InvalidOperation, ValueError, OverflowError):
        raise InputError(f"{value!r} is not a real number") from None


def _by_widths(form: Any) -> Any:
    return "Float" if form is Float else (binary, (form.exponent_bits, form.fraction_bits))


copyreg.pickle(_Binary, _by_widths)

binary16 = binary(5, 10)
bfloat16 = binary(8, 7)
binary32 = binary(8, 23)
binary64 = binary(11, 52)
binary128 = binary(15, 112)
