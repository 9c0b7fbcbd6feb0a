"""The ieee provider: each op's definition, with every float operation done in integers."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.floats import _basic, _elementary
from torchlean.floats._float import class_of, floor_divide, format_of, remainder
from torchlean.floats._rounding import Outcome, as_bits
from torchlean.ops._composite import Concrete
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._unrolled import unrolled
from torchlean.storage._scalars import FLOAT32

_Kernel = Callable[[Sequence[Array], Attributes], Array]

_ON_ARRAYS: dict[str, Callable[..., Outcome]] = {
    "add": _basic.add,
    "sub": _basic.subtract,
    "mul": _basic.multiply,
    "div": _basic.divide,
    "sqrt": _basic.sqrt,
}
_ONE_BY_ONE: dict[str, Callable[..., Outcome]] = {
    **_ON_ARRAYS,
    **{name: getattr(_elementary, name) for name in ("exp", "log", "tanh", "erf", "sin", "cos")},
    "remainder": remainder,
    "floor_divide": floor_divide,
    "pow": _elementary.power,
    "floor": lambda form, bits, _: _basic.round_to_integral(form, bits, "down"),
}
_EXACT = ("where", "reinterpret", "neg", "abs", "uniform", "custom")
"""They round nothing, or are the user's own code."""


class _Soft(Concrete):
    __slots__ = ()

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Self:
        return type(self)(np.asarray(run_ieee(op, [item.array for item in operands], attributes)))


def run_ieee(name: str, operands: Sequence[Array], attributes: Attributes) -> Array:
    op = OPS[name]
    dtype = np.dtype(op.dtype([item.dtype for item in operands], attributes))
    kinds = {dtype.kind, *(item.dtype.kind for item in operands)}
    if op.moves_only or (name in _EXACT and "c" not in kinds) or kinds.isdisjoint("fc"):
        return op.evaluate(operands, attributes)
    if "c" in kinds or any(item.dtype.itemsize > 8 for item in operands):
        raise InputError(f"ieee.{name} takes float16, float32 and float64 only")
    if name in _KERNELS:
        return _KERNELS[name](operands, attributes)
    values = [_Soft(item) for item in operands]
    if name == "floor_divide" and dtype == np.float16:  # NumPy takes its steps in float32
        return (values[0].to(FLOAT32) // values[1].to(FLOAT32)).to(dtype).array
    result = op.expand(values, attributes)
    if result is None:
        result = unrolled(name, values, attributes, lambda indices: indices.array)
    if result is not None:
        return result.array
    return _arithmetic(name, operands)


def _arithmetic(name: str, operands: Sequence[Array]) -> Array:
    dtype = operands[0].dtype
    if dtype == FLOAT32 and name in _ON_ARRAYS:
        from torchlean.floats._arrays import apply  # loads the compiler

        return apply(_ON_ARRAYS[name].__name__, "nearest-even", *operands)[0]
    definition = partial(_ONE_BY_ONE[name], format_of(dtype))
    each = np.frompyfunc(lambda *bits: definition(*bits, "nearest-even")[0], len(operands), 1)
    return np.array(each(*map(as_bits, operands)), f"u{dtype.itemsize}").view(dtype)


def _ranks(values: Array) -> tuple[Array, Array]:
    """Integers in the order of the numbers, with NaN on top; and where the NaNs are."""
    form, bits = format_of(values.dtype), as_bits(values)
    magnitude = (bits & (form.sign - 1)).astype(np.int64)
    nan = magnitude > form.infinity
    return np.where(nan, form.nan, np.where(bits < form.sign, magnitude, -magnitude)), nan


def _comparison(name: str, operands: Sequence[Array], attributes: Attributes) -> Array:
    (left, left_nan), (right, right_nan) = map(_ranks, operands)
    return np.asarray(OPS[name].evaluate([left, right], attributes) & ~left_nan & ~right_nan)


def _by_order(name: str, operands: Sequence[Array], attributes: Attributes) -> Array:
    return OPS[name].evaluate([_ranks(operands[0])[0]], attributes)


def _max(operands: Sequence[Array], attributes: Attributes) -> Array:
    dtype, rank = operands[0].dtype, _by_order("max", operands, attributes)
    sign = (rank < 0).astype(np.uint64) * format_of(dtype).sign
    return np.asarray(np.abs(rank).astype(np.uint64) | sign, f"u{dtype.itemsize}").view(dtype)


def _relu(operands: Sequence[Array], attributes: Attributes) -> Array:
    return np.where(_ranks(operands[0])[0] < 0, operands[0].dtype.type(0), operands[0])


def _sum(operands: Sequence[Array], attributes: Attributes) -> Array:
    (x,), axes = operands, attributes["axes"]
    shape = OPS["sum"].shape([x.shape], attributes)
    if not x.size:
        return np.zeros(shape, x.dtype)
    terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, math.prod(shape))
    if x.dtype == FLOAT32:
        from torchlean.floats._arrays import total

        return total(terms).reshape(shape)
    running: Array = terms[0]
    for term in terms[1:]:
        running = _arithmetic("add", [running, term])
    return running.reshape(shape)


def _cast(operands: Sequence[Array], attributes: Attributes) -> Array:
    (x,), dtype = operands, np.dtype(attributes["to"])
    if dtype.kind == "b":
        return np.asarray(_ranks(x)[0] != 0)
    distinct, places = np.unique(as_bits(x), return_inverse=True)
    numbers = distinct.view(x.dtype)
    if dtype.kind == "f":
        target = class_of(format_of(dtype))
        converted = np.array([target(item).bits for item in numbers], f"u{dtype.itemsize}")
    else:
        wholes = [int(class_of(format_of(x.dtype))(item)) for item in numbers]
        converted = np.array(
            [whole % 256**dtype.itemsize for whole in wholes], f"u{dtype.itemsize}"
        )
    return np.asarray(converted.view(dtype)[places])


_KERNELS: dict[str, _Kernel] = {
    **{name: partial(_comparison, name) for name in ("less", "less_equal", "equal")},
    **{name: partial(_by_order, name) for name in ("argmax", "top_k_mask")},
    **{"max": _max, "relu": _relu, "sum": _sum, "cast": _cast},
}
