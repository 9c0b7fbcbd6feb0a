"""Elementwise primitives that have no curve, beyond the four of arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Elementwise, Use, common_type, continuous_type
from torchlean.ops._signature import FLOATS, NUMBERS, ORDERED, REALS, TYPES, among
from torchlean.ops._value import V
from torchlean.storage._scalars import BOOL, COMPLEX64, DType, convert, kind, type_name


class Pointwise(Elementwise):
    """Unless it has a `vjp` of its own, it is constant wherever it is continuous."""

    function: ClassVar[Any]

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        try:
            return np.asarray(type(self).function(*operands))
        except TypeError:
            scalar = type(operands[0].flat[0]).__name__
            raise InputError(f"{self.name} is not defined for {scalar}") from None

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        return None


class Where(Elementwise):
    name = "where"
    onnx = "Where"
    arity, takes = (3,), "b"
    bounded_as, directions = Kind.CHOICE, (0, 1, 1)
    rational = smooth = True  # it jumps only if its condition does, which is another node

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
    attributes = {"to": among(*TYPES)}
    bounded_as: Kind | None = Kind.CAST
    directions = (1,)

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
    takes = REALS
    bounded_as, directions = None, (0,)

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].view(np.dtype(attributes["to"]))

    def require_type(self, dtype: np.dtype, attributes: Attributes) -> None:
        super().require_type(dtype, attributes)
        target = np.dtype(attributes["to"])
        if target.itemsize != dtype.itemsize or target.kind not in self.takes:
            raise InputError(f"the bits of {dtype} cannot be read as {target}")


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


def _complex(real: Array, imaginary: Array) -> Array:
    shape = np.broadcast_shapes(real.shape, imaginary.shape)
    joined = np.empty(shape, np.promote_types(real.dtype, COMPLEX64))
    joined.real, joined.imag = real, imaginary
    return joined


class Comparison(Pointwise):
    arity, rational = (2,), True

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        common_type(dtypes)
        return BOOL


class Less(Comparison):
    name, onnx = "less", "Less"
    function, takes, bounded_as = np.less, ORDERED, Kind.LESS


class LessEqual(Comparison):
    name, onnx = "less_equal", "LessOrEqual"
    function, takes, bounded_as = np.less_equal, ORDERED, Kind.AT_MOST


class Equal(Comparison):
    name, onnx = "equal", "Equal"
    function, bounded_as = np.equal, Kind.EQUAL


class ShiftLeft(Pointwise):
    name = "shift_left"
    function, arity, takes = np.left_shift, (2,), "ui"


class ShiftRight(Pointwise):
    name = "shift_right"
    function, arity, takes = np.right_shift, (2,), "ui"


class Floor(Pointwise):
    name, onnx, aten = "floor", "Floor", "floor"
    function, takes = np.floor, FLOATS
    bounded_as = Kind.FLOOR


class FloorDivide(Pointwise):
    name = "floor_divide"
    function, arity, takes = np.floor_divide, (2,), REALS
    bounded_as = Kind.FLOOR_QUOTIENT


class Remainder(Pointwise):
    name = "remainder"
    function, arity, takes = np.remainder, (2,), REALS
    bounded_as = Kind.REMAINDER

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        dividend, divisor = use.operands
        return -cotangent * (dividend // divisor) if position else cotangent


class Pow(Pointwise):
    name, onnx, aten = "pow", "Pow", "pow"
    function, arity, takes = widely(_power), (2,), NUMBERS
    bounded_as, smooth = Kind.POWER, True

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        x, exponent = use.operands
        if position:
            return cotangent * use.result * x.masked_fill(x == 0, 1).log()
        return cotangent * exponent * x ** (exponent - 1).masked_fill(exponent == 0, 0)


class _RealValued(Pointwise):
    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        (dtype,) = dtypes
        return np.finfo(dtype).dtype if isinstance(dtype, np.dtype) and dtype.kind == "c" else dtype


class Abs(_RealValued):
    name, onnx, aten = "abs", "Abs", "abs"
    function, takes = np.abs, NUMBERS
    bounded_as, rational = Kind.MAGNITUDE, True

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x,) = use.operands
        if kind(x.dtype) != "c":
            return cotangent * x.sign()
        return cotangent * x.conj() / use.result.masked_fill(use.result == 0, 1)


class Real(_RealValued):
    name = aten = "real"
    function, takes = np.real, "c"

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.to(use.operands[0].dtype)


class Imag(_RealValued):
    name = aten = "imag"
    function, takes = np.imag, "c"

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._like(0)._op("complex", -cotangent)


class Conj(Pointwise):
    name = aten = "conj"
    function, takes = np.conj, "c"

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.conj()


class Complex(Pointwise):
    name = aten = "complex"
    function, arity, takes = _complex, (2,), FLOATS

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return np.promote_types(continuous_type(dtypes), COMPLEX64)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return -cotangent.imag if position else cotangent.real
