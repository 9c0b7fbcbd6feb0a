"""ReLU, and its derivative."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Elementwise, Use
from torchlean.ops._signature import REALS
from torchlean.ops._value import V


class Relu(Elementwise):
    name = "relu"
    onnx, aten = "Relu", "relu"
    takes = REALS
    bounded_as, directions, rational = Kind.RELU, (1,), True

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (value,) = operands
        return np.where(value < 0, type(value.flat[0])(0), value) if value.size else value

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("relu_backward", use.result)


class ReluBackward(PointwiseComposite):
    """The first operand, but zero where the second is not positive."""

    name = "relu_backward"
    arity, takes = (2,), REALS
    bounded_as, rational = Kind.GATE, True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return operands[0].masked_fill(operands[1] <= 0, 0)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        return None if position else cotangent._op(self.name, use.operands[1])
