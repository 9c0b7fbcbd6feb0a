"""Scalar types: a NumPy dtype for the machine's own, and the Python class for any other."""

from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array

DType: TypeAlias = np.dtype[Any] | type

BOOL = np.dtype(bool)
INT64 = np.dtype(np.int64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)

_OF_PYTHON: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT32, complex: COMPLEX64}
_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3, "O": 4}


def scalar_type(name: Any) -> DType:
    """What a user's `dtype=` means."""
    try:
        dtype: np.dtype[Any] = np.dtype(name)
    except TypeError:
        raise InputError(f"{name!r} is not a scalar type") from None
    if dtype.kind in "buifc":
        return dtype.newbyteorder("=")
    if dtype.kind == "O" and isinstance(name, type):
        return name
    raise InputError(f"{name!r} is not a scalar type")


def kind(dtype: DType) -> str:
    """NumPy's letter for it; "O" for a Python class."""
    return dtype.kind if isinstance(dtype, np.dtype) else "O"


def is_discrete(dtype: DType) -> bool:
    return kind(dtype) in "bui"


def type_name(dtype: DType) -> str:
    return dtype.name if isinstance(dtype, np.dtype) else dtype.__name__


def same_type(one: DType, other: DType) -> bool:
    # NumPy would call a dtype equal to any class that converts to it.
    return one is other or (kind(one) == kind(other) != "O" and one == other)


def type_of(values: Array) -> DType:
    if values.dtype != object:
        return scalar_type(values.dtype)
    classes = {type(value) for value in values.flat}
    special = classes - _OF_PYTHON.keys()
    if len(special) != 1 or special & {list, tuple, str, dict, type(None)}:
        listed = ", ".join(sorted(item.__name__ for item in classes)) or "nothing"
        raise InputError(f"cannot tell the scalar type of {listed}; give dtype=")
    return scalar_type(special.pop())


def default_type(values: Any) -> DType:
    """An array keeps its type. Python floats make float32, as in PyTorch."""
    if type(values) in _OF_PYTHON:
        return _OF_PYTHON[type(values)]
    dtype = type_of(as_array(values))
    first = values
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if hasattr(first, "dtype") or isinstance(first, memoryview):
        return dtype
    return {"f": FLOAT32, "c": COMPLEX64}.get(kind(dtype), dtype)


def promote(one: DType, other: DType, *, weak: bool = False) -> DType:
    """The type in which the two meet. A `weak` other counts only if it is of a wider kind."""
    if same_type(one, other):
        return one
    if isinstance(one, np.dtype) and isinstance(other, np.dtype):
        low, high = sorted((one, other), key=lambda dtype: _RANKS[dtype.kind])
        if _RANKS[low.kind] == _RANKS[high.kind]:
            return one if weak else np.promote_types(one, other)
        if low.kind == "f":
            return np.promote_types(low, COMPLEX64 if weak and low is one else high)
        return FLOAT32 if weak and high is other and high.kind == "f" else high
    if isinstance(one, type) and isinstance(other, type):
        raise InputError(f"{type_name(one)} and {type_name(other)} cannot be mixed; use .to()")
    return one if isinstance(one, type) else other


def as_array(values: Any) -> Array:
    try:
        return np.asarray(values)
    except InputError:
        raise
    except ValueError:
        raise InputError("the rows have different lengths") from None


def convert(values: Any, dtype: DType) -> Array:
    """A new row-major array; of objects, if `dtype` is a Python class."""
    source = as_array(values)
    try:
        if isinstance(dtype, np.dtype):
            if source.dtype == object and dtype.kind == "f" and dtype.itemsize < 8:
                source = _rounded_once(source, dtype)
            with np.errstate(all="ignore"):
                return source.astype(dtype, order="C")
        items = source.ravel().tolist()
        made = (item if isinstance(item, dtype) else dtype(item) for item in items)
        return np.fromiter(made, object, len(items)).reshape(source.shape)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise InputError(f"cannot convert to {type_name(dtype)}: {error}") from None


def _rounded_once(numbers: Array, dtype: np.dtype[Any]) -> Array:
    """NumPy would round them to float64 first."""
    from torchlean.floats._float import Float, class_of, format_of

    target = class_of(format_of(dtype))
    made = (target(item) if isinstance(item, Float | Fraction) else item for item in numbers.flat)
    return np.fromiter(made, object, numbers.size).reshape(numbers.shape)
