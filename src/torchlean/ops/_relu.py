"""ReLU, and its derivative."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._gate import gate_rule
from torchlean.ops._op import Attributes, Elementwise, Operand, Use, V
from torchlean.ops._rule import (
    NEGLIGIBLE,
    ElementwiseRule,
    Enclosure,
    Entries,
    Interval,
    Rule,
    Tables,
)

# The default slope is CROWN's 0 or 1, joined by a steep ramp instead of a jump, so that two
# programs that round differently still arrive at nearly the same bound.
_RAMP = 128


class Relu(Elementwise):
    name = "relu"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        (value,) = operands
        return np.where(value < 0, type(value.flat[0])(0), value) if value.size else value

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("relu_backward", use.result)

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        return ReluRule()


class ReluBackward(PointwiseComposite):
    """The first operand, but zero where the second is not positive."""

    name = "relu_backward"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return operands[0].masked_fill(operands[1] <= 0, 0)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        return None if position else cotangent._op(self.name, use.operands[1])

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        return gate_rule(operands[0], operands[1], shape, dtype)


class ReluRule(ElementwiseRule):
    """slope·x ≤ relu(x) for any slope in [0, 1], and relu(x) ≤ chord·x + intercept in bounds."""

    nonlinear = True
    keeps_positive = True

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        (bounds,) = inputs
        image = Interval(np.maximum(bounds.lower, 0), np.maximum(bounds.upper, 0))
        return Enclosure(image, bounds.magnitude(), None)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        chord, intercept = inputs[0].relu_chord()
        return np.clip(_RAMP * (chord - 0.5) + 0.5, 0, 1), chord, intercept

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        default, chord, intercept = tables
        negative = np.minimum(weight, 0)
        offset = np.vecdot(negative, intercept)
        coefficients = weight - negative
        coefficients *= default
        if slopes is not None:
            at = slopes.row, slopes.element
            coefficients[at] = np.maximum(weight[at], 0) * np.clip(slopes.value, 0, 1)
        negative *= chord
        coefficients += negative
        return [coefficients], offset

    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return np.maximum(inputs[0], 0)

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight * (inputs[0] > 0)]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        default, chord, intercept = tables
        point = np.broadcast_to(inputs[0], weight.shape)
        value, gradient = default * point, None
        if slopes is not None:
            at = slopes.row, slopes.element
            picked = point[at]
            value[at] = slopes.value * picked
            gradient = np.maximum(weight[at], 0) * picked
        above = chord * point
        above += intercept
        above -= value
        above *= weight < 0
        value += above
        return value, gradient

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        return (inputs[0].lower < -NEGLIGIBLE) & (inputs[0].upper > NEGLIGIBLE)

    def default_slopes(self, tables: Tables) -> Array:
        return tables[0]

    def adjustable(self, tables: Tables) -> Array:
        return tables[2] > NEGLIGIBLE

    def uses_slopes(self, weight: Array) -> Array:
        return weight > 0

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        return [np.maximum(-weight, 0) * tables[2]]

    def gains(self, inputs: Sequence[Array], weight: Array, tables: Tables) -> list[Array]:
        """The geometric mean of what the two halves can gain at most."""
        (x,), (_, chord, intercept) = inputs, tables
        above = chord * x + intercept
        mean = np.sqrt(np.maximum(above, 0) * np.maximum(above - x, 0))
        return [np.maximum(-weight, 0) * (mean * (intercept > 0) + intercept / 100)]

    def split_point(self, position: int, bounds: Interval) -> Array:
        return np.zeros_like(bounds.lower)
