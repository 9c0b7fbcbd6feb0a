"""Calling the function itself, element by element."""

from collections.abc import Callable, Iterable
from numbers import Number
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.runtime._recording import listening
from torchlean.runtime._scalar._numbers import result_type
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType, convert


def results_of(function: Callable[..., Any], columns: Iterable[Array]) -> list[Any]:
    with np.errstate(all="ignore"), listening((), None):
        return [_number(value) for value in map(function, *columns)]


def as_array(results: list[Any], dtype: DType) -> Array:
    if isinstance(dtype, np.dtype) and set(map(type, results)) <= {dtype.type}:
        return np.array(results, dtype)
    return convert(np.fromiter(results, object, len(results)), dtype)


def called(function: Callable[..., Any], columns: list[Array], given: DType) -> tuple[Array, DType]:
    results = results_of(function, columns)
    dtype = result_type(given, map(type, results))
    return as_array(results, dtype), dtype


def _number(value: Any) -> Any:
    if isinstance(value, Number):
        return value
    if isinstance(value, Tensor | np.ndarray) and not value.shape:
        return np.asarray(value)[()]
    if value is None or isinstance(value, Tensor | np.ndarray | tuple | list | dict | str):
        raise InputError(f"a scalar function must return a number, not a {type(value).__name__}")
    return value
