"""Softmax and the normalisations. Each stays one node, so a provider can run it whole."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ops._affine import Normalized
from torchlean.ops._composite import Composite
from torchlean.ops._maps import broadcast_map
from torchlean.ops._op import Attributes, Operand, Use, V, broadcast
from torchlean.ops._rule import Rule


class ShapePreserving(Composite):
    """The other operands broadcast to the first."""

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        for other in shapes[1:]:
            if broadcast(shapes[0], other) != shapes[0]:
                raise InputError(f"shape {list(other)} does not fit shape {list(shapes[0])}")
        return shapes[0]


class Softmax(ShapePreserving):
    name = "softmax"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axis = operands, attributes["axis"]
        weights = (x - x.max(axis, True)).exp()
        return weights / weights.sum(axis, True)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op(f"{self.name}_backward", use.result, **use.attributes)


class SoftmaxBackward(ShapePreserving):
    name = "softmax_backward"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, result = operands
        return result * (cotangent - (cotangent * result).sum(attributes["axis"], True))


class LogSoftmax(Softmax):
    name = "log_softmax"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axis = operands, attributes["axis"]
        shifted = x - x.max(axis, True)
        return shifted - shifted.exp().sum(axis, True).log()


class LogSoftmaxBackward(ShapePreserving):
    name = "log_softmax_backward"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, result = operands
        return cotangent - result.exp() * cotangent.sum(attributes["axis"], True)


class Normalize(ShapePreserving):
    """x, brought to mean 0 and variance 1 over `axes`, times a weight, plus a bias.

    Layer, group, instance and training-time batch normalisation differ only in the axes.
    """

    name = "normalize"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, weight, bias = operands
        return _standardized(x, attributes)[0] * weight + bias

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        if position == 2:
            return cotangent
        op = "normalize_weight_backward" if position else "normalize_backward"
        return cotangent._op(op, *use.operands[:2], **use.attributes)


class NormalizeBackward(ShapePreserving):
    name = "normalize_backward"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (cotangent, x, weight), axes = operands, attributes["axes"]
        standard, scale = _standardized(x, attributes)
        weighted = cotangent * weight
        along = (weighted * standard).mean(axes, True)
        return (weighted - weighted.mean(axes, True) - standard * along) * scale


class NormalizeWeightBackward(Composite):
    name = "normalize_weight_backward"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return shapes[2]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, x, weight = operands
        return (cotangent * _standardized(x, attributes)[0])._summed_to(weight.shape)


class BatchNorm(Composite):
    """With given statistics. Operands: x, then weight, bias, mean and variance for its axis 1."""

    name = "batch_norm"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        for other in shapes[1:]:
            if len(shapes[0]) < 2 or other != shapes[0][1:2]:
                raise InputError(f"shape {list(other)} does not fit axis 1 of {list(shapes[0])}")
        return shapes[0]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x = operands[0]
        weight, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in operands[1:])
        eps: float = attributes["eps"]
        return (x - mean) * (weight / (variance + eps).sqrt()) + bias

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        given = [operand.constant for operand in operands[1:] if operand.constant is not None]
        if len(given) < 4:
            raise InputError("computed statistics and weights are not supported")
        weight, bias, mean, variance = (
            np.broadcast_to(item.reshape(-1, *[1] * (len(shape) - 2)), shape).ravel()
            for item in given
        )
        spread = variance + attributes["eps"]
        if not ((variance >= 0) & (spread > 2.0**-100) & (spread < 2.0**100)).all():
            raise InputError("a variance is negative, zero or enormous")
        inverse = spread**-0.5
        scaling = broadcast_map((len(weight),), (len(weight),), weight * inverse, 2)
        reach = (1 + np.abs(weight)) * (1 + inverse)
        return Normalized(scaling, -mean * scaling.weights, bias, reach, mean)


def _standardized(x: V, attributes: Attributes) -> tuple[V, V]:
    centred = x - x.mean(attributes["axes"], True)
    scale = (centred.square().mean(attributes["axes"], True) + attributes["eps"]).rsqrt()
    return centred * scale, scale


NORMALIZATION = (
    Softmax(),
    SoftmaxBackward(),
    LogSoftmax(),
    LogSoftmaxBackward(),
    Normalize(),
    NormalizeBackward(),
    NormalizeWeightBackward(),
    BatchNorm(),
)
