"""Elementwise functions made of simpler ones."""

import math
from collections.abc import Sequence

from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._curves import GELU_CUBIC, GELU_SLOPE
from torchlean.ops._op import Attributes, OnACurve, Use, V, common_type
from torchlean.storage._scalars import DType


class Clamp(PointwiseComposite):
    """One side of a clamp. At the limit itself the derivative goes to the first operand."""

    def __init__(self, name: str, from_below: bool) -> None:
        self.name, self._from_below = name, from_below

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return common_type(dtypes)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, limit = operands
        return limit.where(x < limit if self._from_below else x > limit, x)


class Extreme(Clamp):
    """The larger or the smaller of two. A NaN wins, and a tie shares the derivative."""

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        other = operands[1]
        return super().expand(operands, attributes).where(other == other, other)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        own, other = use.operands[position], use.operands[1 - position]
        share = (cotangent / 2).where(own == other, cotangent)
        return share.masked_fill(own < other if self._from_below else own > other, 0)


class LeakyRelu(PointwiseComposite):
    name = "leaky_relu"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.where(x > 0, x * attributes["alpha"])


class Elu(PointwiseComposite):
    name = "elu"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.where(x > 0, (x.clamp(max=0).exp() - 1) * attributes["alpha"])


class Sigmoid(PointwiseComposite, OnACurve):
    name = "sigmoid"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return 1 / (1 + (-operands[0]).exp())

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.result * (1 - use.result)


class Softplus(PointwiseComposite, OnACurve):
    name = "softplus"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        small = (-abs(x)).exp()
        # log(1 + small), corrected for what the sum rounded away.
        rounded = 1 + small
        return x.relu() + small.where(rounded == 1, rounded.log() * (small / (rounded - 1)))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0].sigmoid()


class Gelu(PointwiseComposite, OnACurve):
    """x·Φ(x). `approximate` is "none" or "tanh"."""

    name = "gelu"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return operands[0] * _gate(operands[0], attributes)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("gelu_backward", use.operands[0], **use.attributes)


class GeluBackward(PointwiseComposite):
    name = "gelu_backward"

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


ACTIVATIONS = (
    Clamp("clamp_min", from_below=True),
    Clamp("clamp_max", from_below=False),
    Extreme("maximum", from_below=True),
    Extreme("minimum", from_below=False),
    LeakyRelu(),
    Elu(),
    Sigmoid(),
    Softplus(),
    Gelu(),
    GeluBackward(),
)
