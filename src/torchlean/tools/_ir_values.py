"""The types and bit patterns of TorchLean's IR files."""

import math
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import floats
from torchlean._limits import MAX_RANK
from torchlean._types import Shape
from torchlean.floats._float import is_format
from torchlean.tools._documents import Fields

_BINARY = {
    "float16": floats.binary16,
    "bfloat16": floats.bfloat16,
    "float32": floats.binary32,
    "float64": floats.binary64,
    "float128": floats.binary128,
}
_OTHERS = ("bool", "rational", "real", "integer", "decimal", "posit", "complex", "named", "binary")
_MOST_ELEMENTS = 10**7


class Unsupported(tl.InputError):
    """The file may be right, but we cannot tell."""


def type_of(fields: Fields, key: str = "dtype") -> Any:
    """A float format, or else the file's own description, which can only be compared."""
    given = fields.get(key, str | dict)
    if isinstance(given, str) and given in _BINARY:
        return _BINARY[given]
    kind = given if isinstance(given, str) else Fields(given).get("kind", str)
    if kind not in _OTHERS:
        raise tl.InputError(f"there is no type {kind!r}")
    if kind == "binary":
        form = Fields(given, key)
        exponent, fraction = (
            form.integer("exponent_bits", 2, 20),
            form.integer("fraction_bits", 1, 1000),
        )
        usual = 2 ** (exponent - 1) - 1
        if form.get("bias", int, usual) == usual and form.get("encoding", str, "ieee") == "ieee":
            return floats.binary(exponent, fraction)
    return given


def shape_of(fields: Fields, key: str = "shape") -> Shape:
    shape = tuple(fields.integers(key))
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS or len(shape) > MAX_RANK:
        raise tl.InputError(
            f"'{key}' has over {_MOST_ELEMENTS:,} elements, or over {MAX_RANK} axes"
        )
    return shape


def bits_of(fields: Fields, key: str, dtype: Any, shape: Shape) -> list[int]:
    limit = 2 * dtype._format.sign if is_format(dtype) else 2**1024
    return fields.integers(key, limit, math.prod(shape))


def as_tensor(bits: list[int], dtype: Any, shape: Shape) -> tl.Tensor:
    """Under the profile `ieee_cpu`, both kinds are computed in integers."""
    if not is_format(dtype):
        raise Unsupported(f"numbers of the type {dtype} cannot be executed")
    if dtype is floats.binary32:
        return tl.tensor(np.array(bits, np.uint32).view(np.float32).reshape(shape))
    return tl.tensor(np.array(list(map(dtype.from_bits, bits)), object), dtype).reshape(shape)


def as_numbers(value: tl.Tensor) -> list[floats.Float]:
    flat = value.numpy().ravel()
    return (
        list(flat)
        if flat.dtype == object
        else list(map(floats.binary32.from_bits, flat.view(np.uint32).tolist()))
    )
