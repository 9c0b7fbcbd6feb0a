"""Elementwise functions made of simpler ones."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._curve import Curve, ErrorBudget, logistic, logistic_slope, special
from torchlean.ops._curved import Activation
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Use, common_type
from torchlean.ops._signature import CONTINUOUS, FLOATS, ORDERED, among, is_finite
from torchlean.ops._value import V
from torchlean.storage._scalars import DType

GELU_SLOPE = 2 * math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_SLOPE

_U = BINARY32.roundoff


class Clamp(PointwiseComposite):
    """One side of a clamp. At the limit itself the derivative goes to the first operand."""

    arity, takes = (2,), ORDERED
    directions, rational = (1,), True

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return common_type(dtypes)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, limit = operands
        return limit.where(x < limit if self.bounded_as is Kind.LARGER else x > limit, x)


class Extreme(Clamp):
    """The larger or the smaller of two. A NaN wins, and a tie shares the derivative."""

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        other = operands[1]
        return super().expand(operands, attributes).where(other == other, other)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        own, other = use.operands[position], use.operands[1 - position]
        share = (cotangent / 2).where(own == other, cotangent)
        return share.masked_fill(own < other if self.bounded_as is Kind.LARGER else own > other, 0)


class ClampMin(Clamp):
    name, bounded_as = "clamp_min", Kind.LARGER


class ClampMax(Clamp):
    name, bounded_as = "clamp_max", Kind.SMALLER


class Maximum(Extreme):
    name, onnx, aten = "maximum", "Max", "maximum"
    bounded_as = Kind.LARGER


class Minimum(Extreme):
    name, onnx, aten = "minimum", "Min", "minimum"
    bounded_as = Kind.SMALLER


class LeakyRelu(PointwiseComposite):
    name = "leaky_relu"
    takes, attributes = FLOATS, {"alpha": is_finite}
    bounded_as, rational = Kind.LEAKY_RELU, True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.where(x > 0, x * attributes["alpha"])


class PRelu(PointwiseComposite):
    """A leaky ReLU whose slopes are its second operand."""

    name, onnx = "prelu", "PRelu"
    arity, takes = (2,), FLOATS
    bounded_as, rational = Kind.PARAMETRIC_RELU, True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, slopes = operands
        return x.where(x > 0, x * slopes)


class Round(PointwiseComposite):
    """To the nearest whole number, and a half to the even one."""

    name, onnx = "round", "Round"
    takes, bounded_as = FLOATS, Kind.NEAREST

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        whole = x.abs().floor()
        part, is_odd = abs(x) - whole, (whole / 2).floor() * 2 < whole
        size = (whole + 1).where((part > 0.5) | ((part == 0.5) & is_odd), whole)
        return (-size).where(x < 0, size)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> None:
        return None


class Elu(Activation):
    name = "elu"
    attributes, forms = {"alpha": is_finite}, {"": {"alpha": 1.0}}
    bounded_as, smooth = Kind.ELU, False
    curve = Curve(
        lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
        lambda x: np.exp(np.minimum(x, 0)),
        ErrorBudget(0, 10 * _U),
    )

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.where(x > 0, (x.clamp(max=0).exp() - 1) * attributes["alpha"])

    def curve_for(self, attributes: Attributes) -> Curve | None:
        return self.curve if attributes["alpha"] == 1 else None


class Sigmoid(Activation):
    name = "sigmoid"
    onnx, aten = "Sigmoid", "sigmoid"
    takes = CONTINUOUS
    curve = Curve(logistic, logistic_slope, ErrorBudget(4 * _U, 8 * _U), bends=(0,))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return 1 / (1 + (-operands[0]).exp())

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.result * (1 - use.result)


class Softplus(Activation):
    name = "softplus"
    onnx = "Softplus"
    curve = Curve(lambda x: np.logaddexp(0, x), logistic, ErrorBudget(16 * _U, 2 * _U))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        small = (-abs(x)).exp()
        # log(1 + small), corrected for what the sum rounded away.
        rounded = 1 + small
        return x.relu() + small.where(rounded == 1, rounded.log() * (small / (rounded - 1)))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0].sigmoid()


def _inner(x: Array) -> Array:
    return np.asarray(x * (GELU_SLOPE + GELU_CUBIC * x * x))


def _tanh_gelu_slope(x: Array) -> Array:
    inner_slope = GELU_SLOPE + 3 * GELU_CUBIC * x * x
    return np.asarray(logistic(_inner(x)) + x * inner_slope * logistic_slope(_inner(x)))


class Gelu(Activation):
    """x·Φ(x). `approximate` is "none" or "tanh"."""

    name = "gelu"
    attributes = {"approximate": among("none", "tanh")}
    forms = {"": {"approximate": "none"}, "_tanh": {"approximate": "tanh"}}
    curve = Curve(
        lambda x: x * special("ndtr", x),
        lambda x: special("ndtr", x) + x * np.exp(-x * x / 2) / math.sqrt(math.tau),
        ErrorBudget(0, per_input=16 * _U),
        turns=(-0.7517915246935645,),
        bends=(-math.sqrt(2), math.sqrt(2)),
        convex=False,
    )
    tanh_curve = Curve(
        lambda x: x * logistic(_inner(x)),
        _tanh_gelu_slope,
        curve.budget,
        turns=(-0.7524614220710163,),
        bends=(-1.4185040087908283, 1.4185040087908283),
        convex=False,
    )

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return operands[0] * _gate(operands[0], attributes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("gelu_backward", use.operands[0], **use.attributes)

    def curve_for(self, attributes: Attributes) -> Curve | None:
        return self.tanh_curve if attributes["approximate"] == "tanh" else self.curve


class GeluBackward(PointwiseComposite):
    name = "gelu_backward"
    arity, takes, attributes = (2,), FLOATS, Gelu.attributes
    smooth = True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, x = operands
        gate = _gate(x, attributes)
        if attributes["approximate"] == "tanh":
            density = gate * (1 - gate) * (GELU_SLOPE + 3 * GELU_CUBIC * (x * x))
        else:
            density = (x * x * -0.5).exp() * (1 / math.sqrt(2 * math.pi))
        return cotangent * (gate + x * density)


def _gate(x: V, attributes: Attributes) -> V:
    if attributes["approximate"] == "tanh":
        # (1 + tanh u) / 2 is sigmoid 2u, which keeps its accuracy in the negative tail.
        return (x * (GELU_SLOPE + GELU_CUBIC * (x * x))).sigmoid()
    return 0.5 + 0.5 * (x * math.sqrt(0.5)).erf()
