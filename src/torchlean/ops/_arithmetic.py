"""Elementwise arithmetic, with NumPy's broadcasting."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._bilinear import products
from torchlean.ops._maps import broadcast_map, numbered
from torchlean.ops._op import Attributes, Elementwise, Operand, Use, V, continuous_type
from torchlean.ops._rule import Rule
from torchlean.storage._scalars import DType, kind


class SignedSum(Elementwise):
    def __init__(self, name: str, function: np.ufunc, signs: tuple[int, ...]) -> None:
        self.name, self._function, self._signs = name, function, signs

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        dtype = super().dtype(dtypes, attributes)
        if kind(dtype) == "b" and min(self._signs) < 0:
            raise InputError("it needs numbers, not bool; ~ negates a mask")
        return dtype

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(self._function(*operands))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent if self._signs[position] > 0 else -cotangent

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        parts, biases = [], []
        for sign, operand in zip(self._signs, operands, strict=True):
            if operand.constant is None:
                parts.append(broadcast_map(operand.shape, shape, np.array(sign, dtype), 0))
            else:
                biases.append(Bias(np.broadcast_to(sign * operand.constant, shape).ravel()))
        return Affine(parts, biases, math.prod(shape), dtype)


class Mul(Elementwise):
    name = "mul"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(operands[0] * operands[1])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[1 - position]

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        scaled, factor = operands if operands[1].constant is not None else reversed(operands)
        if factor.constant is None:
            return products(operands, [numbered(operand.shape) for operand in operands], dtype)
        return _scaling(scaled, factor.constant, 1, shape)


class Div(Elementwise):
    name = "div"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.asarray(operands[0] / operands[1])

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return continuous_type(dtypes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        share = cotangent / use.operands[1]
        return -share * use.result if position else share

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        scaled, divisor = operands
        if divisor.constant is None:
            raise InputError("division by a computed tensor is not supported")
        if not divisor.constant.all():
            raise InputError("it divides by zero")
        # Two roundings, since a runtime may multiply by a rounded reciprocal.
        return _scaling(scaled, 1 / divisor.constant, 2, shape)


def _scaling(operand: Operand, weights: Array, roundings: int, shape: Shape) -> Rule:
    part = broadcast_map(operand.shape, shape, weights, roundings)
    return Affine([part], [], math.prod(shape), weights.dtype)
