"""The operations with a chosen rounding, and their flags. Nothing is kept between calls."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from torchlean._errors import InputError
from torchlean.floats import _basic, _elementary
from torchlean.floats._float import Float, is_format, outcome_of
from torchlean.floats._rounding import Flags, Outcome, Rounding

_NEAREST: Rounding = "nearest-even"
_MODES = get_args(Rounding)


def add(a: Any, b: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """a + b, and the `Flags` raised.

    The operands are numbers of one format. Here and in `subtract`, `multiply`, `divide`, `fma` and
    `sqrt` they may be float32 arrays instead, and the flags are then a uint8 array.
    """
    return _either(_basic.add, rounding, a, b)


def subtract(a: Any, b: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """a − b, and its flags."""
    return _either(_basic.subtract, rounding, a, b)


def multiply(a: Any, b: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """a·b, and its flags."""
    return _either(_basic.multiply, rounding, a, b)


def divide(a: Any, b: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """a / b, and its flags."""
    return _either(_basic.divide, rounding, a, b)


def fma(a: Any, b: Any, c: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """a·b + c, rounded once, and its flags."""
    return _either(_basic.fma, rounding, a, b, c)


def sqrt(a: Any, *, rounding: Rounding = _NEAREST) -> tuple[Any, Any]:
    """√a, and its flags."""
    return _either(_basic.sqrt, rounding, a)


def exp(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """eᵃ, correctly rounded, and its flags."""
    return on_numbers(_elementary.exp, rounding, a)


def log(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """The natural logarithm, correctly rounded, and its flags."""
    return on_numbers(_elementary.log, rounding, a)


def tanh(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """tanh a, correctly rounded, and its flags."""
    return on_numbers(_elementary.tanh, rounding, a)


def sin(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """sin a, correctly rounded, and its flags."""
    return on_numbers(_elementary.sin, rounding, a)


def cos(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """cos a, correctly rounded, and its flags."""
    return on_numbers(_elementary.cos, rounding, a)


def round_to_integral(a: Float, *, rounding: Rounding = _NEAREST) -> tuple[Float, Flags]:
    """A whole number of the same format, and its flags. `int` of it is exact."""
    return on_numbers(_basic.round_to_integral, rounding, a)


def convert(
    value: Any, dtype: type[Float], *, rounding: Rounding = _NEAREST
) -> tuple[Float, Flags]:
    """Any real number, or its decimal spelling, rounded once to a format; and its flags."""
    if not is_format(dtype):
        raise InputError(f"dtype must be a format such as floats.binary32, not {dtype!r}")
    bits, flags = outcome_of(value, dtype._format, _checked(rounding))
    return dtype._around(bits), flags


def compare(a: Any, b: Any, *, signalling: bool = False) -> tuple[str, Flags]:
    """One of "less", "equal", "greater" and "unordered", and the flags.

    A signalling NaN is invalid. With `signalling`, which is how `<` counts, any NaN is.
    """
    dtype, (left, right) = _in_one_format(a, b)
    if nan := _basic.nan_from(dtype._format, left, right):
        return "unordered", Flags.INVALID if signalling else nan[1]
    gap = _basic.rank(dtype._format, left) - _basic.rank(dtype._format, right)
    return "less" if gap < 0 else "greater" if gap else "equal", Flags.NONE


def on_numbers(
    definition: Callable[..., Outcome], rounding: Rounding, *operands: Any
) -> tuple[Float, Flags]:
    dtype, patterns = _in_one_format(*operands)
    bits, flags = definition(dtype._format, *patterns, _checked(rounding))
    return dtype._around(bits), Flags(flags)


def _either(
    definition: Callable[..., Outcome], rounding: Rounding, *operands: Any
) -> tuple[Any, Any]:
    if any(isinstance(item, Float) for item in operands):
        return on_numbers(definition, rounding, *operands)
    from torchlean.floats._arrays import apply  # loads the compiler

    arrays = [np.asarray(item) for item in operands]
    for array in arrays:
        if array.dtype != np.float32:
            raise InputError(f"expected numbers of a format or float32 arrays, not {array.dtype}")
    try:
        np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError as error:
        raise InputError(str(error)) from None
    return apply(definition.__name__, _checked(rounding), *arrays)


def _in_one_format(*operands: Any) -> tuple[type[Float], list[int]]:
    first = next((item for item in operands if isinstance(item, Float)), None)
    patterns = [] if first is None else [first._bits_beside(item) for item in operands]
    if first is None or None in patterns:
        found = ", ".join(type(item).__name__ for item in operands)
        raise InputError(f"expected numbers of one format, such as floats.binary32; not {found}")
    return type(first), [bits for bits in patterns if bits is not None]


def _checked(rounding: Rounding) -> Rounding:
    if rounding not in _MODES:
        raise InputError(f"rounding must be one of {', '.join(_MODES)}; not {rounding!r}")
    return rounding
