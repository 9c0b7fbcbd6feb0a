"""Softmax and the normalisations. Each stays one node, so a provider can run it whole."""

from collections.abc import Sequence

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Use
from torchlean.ops._shapes import broadcast
from torchlean.ops._signature import FLOATS, are_naturals, has_axes, is_amount, is_natural
from torchlean.ops._value import V


class ShapePreserving(Composite):
    """The other operands broadcast to the first."""

    takes, smooth = FLOATS, True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        for other in shapes[1:]:
            if broadcast(shapes[0], other) != shapes[0]:
                raise InputError(f"shape {list(other)} does not fit shape {list(shapes[0])}")
        return shapes[0]


class _AlongAnAxis(ShapePreserving):
    attributes = {"axis": is_natural}

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_axes(shapes[0], [attributes["axis"]]) and len(set(shapes)) == 1


class Softmax(_AlongAnAxis):
    name = "softmax"
    bounded_as = Kind.SOFTMAX

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axis = operands, attributes["axis"]
        weights = (x - x.max(axis, True)).exp()
        return weights / weights.sum(axis, True)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op(f"{self.name}_backward", use.result, **use.attributes)


class SoftmaxBackward(_AlongAnAxis):
    name = "softmax_backward"
    arity = (2,)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, result = operands
        return result * (cotangent - (cotangent * result).sum(attributes["axis"], True))


class LogSoftmax(Softmax):
    name = "log_softmax"
    bounded_as = Kind.LOG_SOFTMAX

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), axis = operands, attributes["axis"]
        shifted = x - x.max(axis, True)
        return shifted - shifted.exp().sum(axis, True).log()


class LogSoftmaxBackward(_AlongAnAxis):
    name = "log_softmax_backward"
    arity = (2,)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, result = operands
        return cotangent - result.exp() * cotangent.sum(attributes["axis"], True)


class Normalize(ShapePreserving):
    """x, brought to mean 0 and variance 1 over `axes`, times a weight, plus a bias.

    Layer, group, instance and training-time batch normalisation differ only in the axes.
    """

    name = "normalize"
    arity, attributes = (3,), {"axes": are_naturals, "eps": is_amount}
    bounded_as = Kind.NORM

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, weight, bias = operands
        return _standardized(x, attributes)[0] * weight + bias

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        if position == 2:
            return cotangent
        op = "normalize_weight_backward" if position else "normalize_backward"
        return cotangent._op(op, *use.operands[:2], **use.attributes)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_axes(shapes[0], attributes["axes"])


class NormalizeBackward(ShapePreserving):
    name = "normalize_backward"
    arity, attributes = (3,), Normalize.attributes

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (cotangent, x, weight), axes = operands, attributes["axes"]
        standard, scale = _standardized(x, attributes)
        weighted = cotangent * weight
        along = (weighted * standard).mean(axes, True)
        return (weighted - weighted.mean(axes, True) - standard * along) * scale

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        agree = shapes[0] == shapes[1] == Normalize().shape(shapes, attributes)
        return agree and has_axes(shapes[0], attributes["axes"])


class NormalizeWeightBackward(NormalizeBackward):
    name = "normalize_weight_backward"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return shapes[2]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        cotangent, x, weight = operands
        return (cotangent * _standardized(x, attributes)[0])._summed_to(weight.shape)


class BatchNorm(Composite):
    """With given statistics. Operands: x, then weight, bias, mean and variance for its axis 1."""

    name = "batch_norm"
    may_sum = False
    arity, takes, attributes = (5,), FLOATS, {"eps": is_amount}
    bounded_as, smooth = Kind.FIXED_NORM, True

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


def _standardized(x: V, attributes: Attributes) -> tuple[V, V]:
    centred = x - x.mean(attributes["axes"], True)
    scale = (centred.square().mean(attributes["axes"], True) + attributes["eps"]).rsqrt()
    return centred * scale, scale
