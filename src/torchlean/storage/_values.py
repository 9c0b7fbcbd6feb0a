"""What a storage accepts as an index and as an element, and when two elements are the same."""

from numbers import Number
from typing import Any

import numpy as np

from torchlean._allowed import COUNT
from torchlean._errors import InputError
from torchlean.floats._float import Float
from torchlean.storage._scalars import DType, convert, type_name


def natural(number: Any, what: str) -> int:
    COUNT.require(what, number)
    return int(number)


def position(index: Any, size: int) -> int:
    at = natural(index, "an index")
    if at >= size:
        raise InputError(f"index {at} is out of range for a storage of size {size}")
    return at


def scalar(value: Any, dtype: DType) -> Any:
    """Floats are rounded to `dtype`. An integer type takes only what it can hold."""
    if isinstance(value, dtype if isinstance(dtype, type) else dtype.type):
        return value
    refusal = f"{value!r} is not a value of {type_name(dtype)}"
    if isinstance(dtype, type):
        try:
            return dtype(value.item() if isinstance(value, np.generic) else value)
        except (TypeError, ValueError, ArithmeticError):
            raise InputError(refusal) from None
    narrowed = dtype.kind != "c" and isinstance(value, complex | np.complexfloating)
    if narrowed or not isinstance(value, Number | np.bool_):
        raise InputError(refusal)
    made = convert(value, dtype)[()]
    if dtype.kind in "bui" and made.item() != value:
        raise InputError(refusal)
    return made


def identical(one: Any, other: Any) -> bool:
    """Equality by bits for objects: a NaN is itself, and −0 is not +0."""
    if one is other:
        return True
    if isinstance(one, Float):
        return type(one) is type(other) and one.bits == other.bits
    printable = type(one).__repr__ is not object.__repr__
    if type(one) is not type(other) or (printable and repr(one) != repr(other)):
        return False
    try:
        return bool(one == other or (one != one and other != other))
    except ArithmeticError:  # signalling NaNs
        return True
