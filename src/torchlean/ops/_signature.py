"""The words in which an op says what it may be given."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torchlean._errors import InputError
from torchlean._limits import MAX_RANK, MAX_SIZE
from torchlean._types import Shape

Test: TypeAlias = Callable[[Any], bool]

TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)
ANY_TYPE, NUMBERS, ORDERED, REALS, FLOATS, CONTINUOUS = "buifc", "uifc", "buif", "uif", "f", "fc"
"""NumPy's letters for kinds of type."""


def _integer(least: int) -> Test:
    return lambda value: type(value) is int and least <= value <= MAX_SIZE


def each(test: Test, most: float = MAX_RANK) -> Test:
    return lambda value: type(value) is tuple and len(value) <= most and all(map(test, value))


def record(*tests: Test) -> Test:
    return lambda value: (
        type(value) is tuple
        and len(value) == len(tests)
        and all(test(item) for test, item in zip(tests, value, strict=True))
    )


def among(*choices: str) -> Test:
    return lambda value: value in choices


def is_flag(value: Any) -> bool:
    return type(value) is bool


def is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**1023


def is_amount(value: Any) -> bool:
    return is_finite(value) and value >= 0


is_natural, is_positive, is_signed = _integer(0), _integer(1), _integer(-MAX_SIZE)
are_naturals, are_positives = each(is_natural), each(is_positive)


def require_shape(shape: Any) -> None:
    # Zeros are left out of the product, since NumPy refuses huge axes even then.
    if not are_naturals(shape) or math.prod(filter(None, shape)) > MAX_SIZE:
        raise InputError(
            f"shape {brief(shape)} is not one of at most {MAX_RANK} axes and {MAX_SIZE} elements"
        )


def has_axes(shape: Shape, axes: Sequence[int]) -> bool:
    return bool(axes) and list(axes) == sorted(set(axes)) and axes[-1] < len(shape)


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
