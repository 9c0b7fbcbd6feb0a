"""Reductions over `axes`, which stay in the result with size 1."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Operand, Summing, Use
from torchlean.ops._shapes import numbered
from torchlean.ops._signature import FLOATS, ORDERED, are_naturals, has_axes
from torchlean.ops._value import V
from torchlean.storage._scalars import INT64, DType


class Reduction(Op):
    attributes = {"axes": are_naturals}
    needs_elements = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), axes = shapes, attributes["axes"]
        if self.needs_elements and not all(shape[axis] for axis in axes):
            raise InputError(f"shape {list(shape)} has no elements along axes {list(axes)}")
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_axes(shapes[0], attributes["axes"])


class _Total(Reduction, Summing):
    needs_elements = False

    def destinations(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape
    ) -> Array:
        return np.broadcast_to(numbered(shape), operands[0].shape)


class Sum(_Total):
    """The terms are added one by one, in row-major order."""

    name = "sum"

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


class Mean(_Total, Composite):
    name = "mean"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.sum(attributes["axes"], True) / self.divisor(x.shape, attributes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        shape = use.operands[0].shape
        return (cotangent / self.divisor(shape, use.attributes)).expand(shape)

    def divisor(self, terms: Shape, attributes: Attributes) -> int:
        return math.prod(terms[axis] for axis in attributes["axes"])


class Max(Reduction):
    """A NaN wins, and a zero is +0, so the order of the comparisons cannot matter."""

    name = "max"
    may_sum = False
    takes = ORDERED
    bounded_as, directions, rational = Kind.LARGEST, (1,), True

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        largest: Array = operands[0].max(attributes["axes"], keepdims=True)
        return largest + 0 if largest.dtype.kind == "f" else largest

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        winners = (use.operands[0] == use.result).to(cotangent.dtype)
        return cotangent / winners.sum(use.attributes["axes"], True) * winners


class LogSumExp(Reduction, Composite):
    name = "logsumexp"
    takes, bounded_as, directions, smooth = FLOATS, Kind.LOG_SUM_EXP, (1,), True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axes = operands, attributes["axes"]
        largest = x.max(axes, True)
        shift = largest.where(abs(largest) < math.inf, 0)
        return (x - shift).exp().sum(axes, True).log() + shift

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * (use.operands[0] - use.result).exp()


class ArgMax(Reduction):
    """Along one axis; the first of equals."""

    name = "argmax"
    may_sum = needs_vjp = False
    takes, bounded_as = ORDERED, Kind.POSITION_OF_LARGEST

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return INT64

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (axis,) = attributes["axes"]
        return np.asarray(operands[0].argmax(axis, keepdims=True), INT64)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return super().fits(shapes, attributes) and len(attributes["axes"]) == 1
