"""Reductions over `axes`, which stay in the result with size 1."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._affine import Affine
from torchlean.ops._composite import Composite
from torchlean.ops._maps import Collect, numbered
from torchlean.ops._op import Attributes, Op, Operand, Use, V
from torchlean.ops._rule import Rule
from torchlean.storage._scalars import INT64, DType


class Reduction(Op):
    needs_elements = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), axes = shapes, attributes["axes"]
        if self.needs_elements and not all(shape[axis] for axis in axes):
            raise InputError(f"shape {list(shape)} has no elements along axes {list(axes)}")
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


class Sum(Reduction):
    """The terms are added one by one, in row-major order."""

    name = "sum"
    needs_elements = False

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (x,), axes = operands, attributes["axes"]
        shape = self.shape([x.shape], attributes)
        if not x.size:
            return np.zeros(shape, x.dtype)
        terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, math.prod(shape))
        total: Array = np.add.accumulate(terms, 0, x.dtype)[-1]
        return total.reshape(shape).copy()

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.expand(use.operands[0].shape)

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        return _summation(operands[0], shape, dtype, 1)


class Mean(Reduction, Composite):
    name = "mean"
    needs_elements = False

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axes = operands, attributes["axes"]
        return x.sum(axes, True) / math.prod(x.shape[axis] for axis in axes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        shape = use.operands[0].shape
        return (cotangent / math.prod(shape[axis] for axis in use.attributes["axes"])).expand(shape)

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        count = math.prod(operands[0].shape[axis] for axis in attributes["axes"])
        return _summation(operands[0], shape, dtype, count)


class Max(Reduction):
    """A NaN wins, and a zero is +0, so the order of the comparisons cannot matter."""

    name = "max"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        largest: Array = operands[0].max(attributes["axes"], keepdims=True)
        return largest + 0 if largest.dtype.kind == "f" else largest

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        winners = (use.operands[0] == use.result).to(cotangent.dtype)
        return cotangent / winners.sum(use.attributes["axes"], True) * winners


class ArgMax(Reduction):
    """Along one axis; the first of equals."""

    name = "argmax"

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return INT64

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (axis,) = attributes["axes"]
        return np.asarray(operands[0].argmax(axis, keepdims=True), INT64)


def _summation(terms: Operand, shape: Shape, dtype: np.dtype, divisor: int) -> Rule:
    if 0 in terms.shape:
        raise InputError("it has no terms")
    index, size = np.broadcast_to(numbered(shape), terms.shape), math.prod(shape)
    return Affine([Collect.summing(index, size, dtype, divisor)], [], size, dtype)


REDUCTIONS = (Sum(), Mean(), Max(), ArgMax())
