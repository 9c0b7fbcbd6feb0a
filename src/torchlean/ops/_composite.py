"""Ops defined by simpler ops. The definition is run on arrays for their meaning."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ops._op import OPS, Attributes, Op, continuous_type
from torchlean.ops._shapes import broadcast
from torchlean.ops._value import V, Value
from torchlean.storage._scalars import DType, convert


class Concrete(Value):
    """An array, on which each op computes its plain meaning."""

    __slots__ = ("array", "dtype", "shape")

    def __init__(self, array: Array) -> None:
        self.array, self.shape = array, array.shape
        self.dtype = type(array.flat[0]) if array.dtype == object and array.size else array.dtype

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Self:
        return type(self)(np.asarray(OPS[op].evaluate([o.array for o in operands], attributes)))

    def _constant(self, values: Any, dtype: DType) -> Self:
        return type(self)(convert(values, dtype))


class Composite(Op):
    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return continuous_type(dtypes)

    @abstractmethod
    def expand(self, operands: Sequence[V], attributes: Attributes) -> V: ...

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return self.expand([Concrete(operand) for operand in operands], attributes).array


class PointwiseComposite(Composite):
    pointwise = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return broadcast(*shapes)
