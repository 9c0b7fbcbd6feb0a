"""Elementwise primitives beyond the four of arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ops._op import (
    Attributes,
    Elementwise,
    OnACurve,
    Use,
    V,
    common_type,
    continuous_type,
)
from torchlean.storage._scalars import BOOL, COMPLEX64, DType, convert, kind, type_name

Derivative: TypeAlias = Callable[..., Any]
"""From the result's cotangent, the operands and the result, to one operand's cotangent."""


class Pointwise(Elementwise, OnACurve):
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        *derivatives: Derivative,
        dtype: Callable[[Sequence[DType]], DType] = common_type,
    ) -> None:
        """Without `derivatives`, it is constant wherever it is continuous."""
        self.name, self._function = name, function
        self._derivatives, self._dtype = derivatives, dtype

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return self._dtype(dtypes)

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        try:
            return np.asarray(self._function(*operands))
        except TypeError:
            scalar = type(operands[0].flat[0]).__name__
            raise InputError(f"{self.name} is not defined for {scalar}") from None

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        if not self._derivatives:
            return None
        found: V = self._derivatives[position](cotangent, *use.operands, use.result)
        return found


class Where(Elementwise):
    name = "where"

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if kind(dtypes[0]) != "b":
            raise InputError(f"the condition must be Boolean, not {type_name(dtypes[0])}")
        return common_type(dtypes[1:])

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.where(operands[0], operands[1], operands[2])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        condition = use.operands[0]
        return (
            cotangent.where(condition, 0) if position == 1 else cotangent.masked_fill(condition, 0)
        )


class Cast(Elementwise):
    name = "cast"

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        target: str | type = attributes["to"]
        return np.dtype(target) if isinstance(target, str) else target

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        target = self.dtype([], attributes)
        narrowed = operands[0].dtype.kind == "c" and kind(target) != "c"
        return convert(operands[0].real if narrowed else operands[0], target)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.to(use.operands[0].dtype)


class Reinterpret(Cast):
    """The same bits as another type of the same width."""

    name = "reinterpret"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].view(np.dtype(attributes["to"]))


def widely(function: Callable[..., Any]) -> Callable[..., Any]:
    """Computed in float64 and rounded once, which hides how processors differ in float32."""

    def rounded(*operands: Array) -> Any:
        dtype = operands[0].dtype
        if dtype.kind != "f":
            return function(*operands)
        return np.asarray(function(*(item.astype(np.float64) for item in operands))).astype(dtype)

    return rounded


def _power(base: Array, exponent: Array) -> Any:
    if exponent.dtype.kind == "i" and (exponent < 0).any():
        raise InputError("an integer has no negative power; convert it to a float first")
    return np.power(base, exponent)


def _comparison(dtypes: Sequence[DType]) -> DType:
    common_type(dtypes)
    return BOOL


def _real_type(dtypes: Sequence[DType]) -> DType:
    (dtype,) = dtypes
    return np.finfo(dtype).dtype if isinstance(dtype, np.dtype) and dtype.kind == "c" else dtype


def _abs_cotangent(cotangent: V, x: V, result: V) -> V:
    if kind(x.dtype) != "c":
        return cotangent * x.sign()
    return cotangent * x.conj() / result.masked_fill(result == 0, 1)


def _complex(real: Array, imaginary: Array) -> Array:
    shape = np.broadcast_shapes(real.shape, imaginary.shape)
    joined = np.empty(shape, np.promote_types(real.dtype, COMPLEX64))
    joined.real, joined.imag = real, imaginary
    return joined


POINTWISE = (
    Where(),
    Cast(),
    Reinterpret(),
    Pointwise("less", np.less, dtype=_comparison),
    Pointwise("less_equal", np.less_equal, dtype=_comparison),
    Pointwise("equal", np.equal, dtype=_comparison),
    Pointwise("shift_left", np.left_shift),
    Pointwise("shift_right", np.right_shift),
    Pointwise("floor", np.floor),
    Pointwise("floor_divide", np.floor_divide),
    Pointwise("remainder", np.remainder, lambda g, *_: g, lambda g, a, b, _: -g * (a // b)),
    Pointwise("abs", np.abs, _abs_cotangent, dtype=_real_type),
    Pointwise("sqrt", np.sqrt, lambda g, _, y: g / (2 * y), dtype=continuous_type),
    Pointwise("sin", widely(np.sin), lambda g, x, _: g * x.cos(), dtype=continuous_type),
    Pointwise("cos", widely(np.cos), lambda g, x, _: -g * x.sin(), dtype=continuous_type),
    Pointwise(
        "pow",
        widely(_power),
        lambda g, x, n, _: g * n * x ** (n - 1).masked_fill(n == 0, 0),
        lambda g, x, _, y: g * y * x.masked_fill(x == 0, 1).log(),
    ),
    Pointwise("conj", np.conj, lambda g, *_: g.conj()),
    Pointwise("real", np.real, lambda g, z, _: g.to(z.dtype), dtype=_real_type),
    Pointwise("imag", np.imag, lambda g, *_: g._like(0)._op("complex", -g), dtype=_real_type),
    Pointwise(
        "complex",
        _complex,
        lambda g, *_: g.real,
        lambda g, *_: -g.imag,
        dtype=lambda dtypes: np.promote_types(continuous_type(dtypes), COMPLEX64),
    ),
)
