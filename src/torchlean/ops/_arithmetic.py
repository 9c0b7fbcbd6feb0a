"""Elementwise arithmetic, with NumPy's broadcasting."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Elementwise, Use, continuous_type
from torchlean.ops._signature import NUMBERS
from torchlean.ops._value import V
from torchlean.storage._scalars import DType, kind


class SignedSum(Elementwise):
    """The sum of its operands, each with its direction as its sign."""

    bounded_as = Kind.SIGNED_SUM
    rational = smooth = True

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        dtype = super().dtype(dtypes, attributes)
        if kind(dtype) == "b" and min(self.directions) < 0:
            raise InputError("it needs numbers, not bool; ~ negates a mask")
        return dtype

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent if self.directions[position] > 0 else -cotangent


class Add(SignedSum):
    name, onnx = "add", "Add"
    arity, directions = (2,), (1, 1)

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(np.add(*operands))


class Sub(SignedSum):
    name, onnx = "sub", "Sub"
    arity, takes, directions = (2,), NUMBERS, (1, -1)

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(np.subtract(*operands))


class Neg(SignedSum):
    name, onnx = "neg", "Neg"
    takes, directions = NUMBERS, (-1,)

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(np.negative(*operands))


class Mul(Elementwise):
    name = "mul"
    onnx = "Mul"
    arity = (2,)
    bounded_as, factors = Kind.PRODUCT, 2
    rational = smooth = True

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(operands[0] * operands[1])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[1 - position]


class Div(Elementwise):
    name = "div"
    onnx = "Div"
    arity, takes = (2,), NUMBERS
    bounded_as, factors = Kind.QUOTIENT, 1
    rational = smooth = True

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(operands[0] / operands[1])

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return continuous_type(dtypes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        share = cotangent / use.operands[1]
        return -share * use.result if position else share
