"""Convolution and pooling of any rank, with PyTorch's layouts and the attributes of `_windows`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Use
from torchlean.ops._signature import CONTINUOUS, FLOATS, are_positives, is_positive
from torchlean.ops._value import V
from torchlean.ops._windows import GEOMETRY, fold, has_windows, positions, unfold

_GROUPED = {"groups": is_positive, **GEOMETRY}


class Windowed(Composite):
    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_windows(shapes[0], attributes)


class Conv(Windowed):
    """Operands: x (N, C, *size), weight (O, C / groups, *kernel) and perhaps a bias (O)."""

    name = "conv"
    arity, takes, attributes = (2, 3), CONTINUOUS, _GROUPED
    bounded_as, factors = Kind.CONVOLUTION, 2
    rational = smooth = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        x, weight = shapes[:2]
        groups = attributes["groups"]
        fits = len(x) == len(weight) == len(attributes["stride"]) + 2
        _require(fits and x[1] == weight[1] * groups and weight[0] % groups == 0, shapes)
        _require(all(bias == weight[:1] for bias in shapes[2:]), shapes)
        return (x[0], weight[0], *positions(x, weight[2:], attributes))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, weight = operands[:2]
        product = _filters(weight, attributes) @ _columns(x, weight.shape[2:], attributes)
        return _biased(product.reshape(self.shape([x.shape, weight.shape], attributes)), operands)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x, weight), geometry = use.operands[:2], _geometry(use.attributes)
        if position == 0:
            return cotangent._op("conv_transpose", weight, size=x.shape[2:], **geometry)
        if position == 1:
            return x._op("conv_weight_backward", cotangent, kernel=weight.shape[2:], **geometry)
        return cotangent.sum((0, *range(2, cotangent.ndim)))


class ConvTranspose(Windowed):
    """The transpose of `conv` in x, whose spatial shape was `size`. Perhaps with a bias."""

    name = "conv_transpose"
    arity, takes = (2, 3), CONTINUOUS
    attributes = {"size": are_positives, **_GROUPED}
    bounded_as, factors = Kind.TRANSPOSED_CONVOLUTION, 2
    rational = smooth = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        y, weight = shapes[:2]
        _require(len(y) == len(weight) == len(attributes["size"]) + 2, shapes)
        x = (y[0], weight[1] * attributes["groups"], *attributes["size"])
        _require(y[1] == weight[0] and Conv().shape([x, weight], attributes) == y, shapes)
        _require(all(bias == x[1:2] for bias in shapes[2:]), shapes)
        return x

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        y, weight = operands[:2]
        spans = zip(weight.shape[2:], attributes["dilation"], attributes["padding"], strict=True)
        margins = tuple(((n - 1) * d - a, (n - 1) * d - b) for n, d, (a, b) in spans)
        if max(attributes["stride"]) == 1 and min(map(min, margins)) >= 0:
            # A convolution itself, which needs no room for overlapping windows.
            geometry = _geometry(attributes) | {"padding": margins}
            return y._op("conv", _mirrored(weight, attributes), *operands[2:], **geometry)
        columns = _filters(weight, attributes).mT @ _grouped(y, attributes)
        channels = weight.shape[1] * attributes["groups"]
        windows = columns.reshape(y.shape[0], channels, *weight.shape[2:], *y.shape[2:])
        return _biased(fold(windows, attributes["size"], attributes), operands)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (y, weight), geometry = use.operands[:2], _geometry(use.attributes)
        if position == 0:
            return cotangent._op("conv", weight, **geometry)
        if position == 1:
            return cotangent._op("conv_weight_backward", y, kernel=weight.shape[2:], **geometry)
        return cotangent.sum((0, *range(2, cotangent.ndim)))


class ConvWeightBackward(Composite):
    """The transpose of `conv` in its weight. Operands: x, and the cotangent of the result."""

    name = "conv_weight_backward"
    arity, takes = (2,), CONTINUOUS
    attributes = {"kernel": are_positives, **_GROUPED}
    factors, smooth = 2, True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        x, y = shapes
        return (y[1], x[1] // attributes["groups"], *attributes["kernel"])

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, y = operands
        kernel, groups = attributes["kernel"], attributes["groups"]
        terms = y.shape[0] * math.prod(y.shape[2:])
        left = (
            _grouped(y, attributes).permute(1, 2, 0, 3).reshape(groups, y.shape[1] // groups, terms)
        )
        windows = unfold(x, kernel, attributes)
        inner = len(kernel) + 2
        by_weight = windows.permute(*range(1, inner), 0, *range(inner, windows.ndim))
        right = by_weight.reshape(groups, x.shape[1] // groups * math.prod(kernel), terms).mT
        return (left @ right).reshape(self.shape([x.shape, y.shape], attributes))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x, y), geometry = use.operands, _geometry(use.attributes)
        if position == 0:
            return y._op("conv_transpose", cotangent, size=x.shape[2:], **geometry)
        return x._op("conv", cotangent, **geometry)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        x, y = shapes
        if not has_windows(x, attributes) or min(len(x), len(y)) < 2:
            return False
        return y == Conv().shape([x, self.shape(shapes, attributes)], attributes)


class Pool(Windowed):
    takes, directions = FLOATS, (1,)
    attributes = {"kernel": are_positives, **GEOMETRY}

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), kernel = shapes, attributes["kernel"]
        return (*shape[: -len(kernel)], *positions(shape, kernel, attributes))


class AvgPool(Pool):
    """Padding counts in the divisor."""

    name = "avg_pool"
    bounded_as = Kind.WINDOW_MEAN
    rational = smooth = True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), kernel = operands, attributes["kernel"]
        return unfold(x, kernel, attributes).mean(_kernel_axes(attributes))


class MaxPool(Pool):
    """Padding is ignored. Of equals, the first in row-major order gets the derivative."""

    name = "max_pool"
    may_sum = False
    bounded_as = Kind.WINDOW_LARGEST

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), kernel = operands, attributes["kernel"]
        return unfold(x, kernel, attributes, -math.inf).max(_kernel_axes(attributes))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("max_pool_backward", use.operands[0], use.result, **use.attributes)


class MaxPoolBackward(Composite):
    """Operands: the cotangent, x, and the result of `max_pool`."""

    name = "max_pool_backward"
    arity, takes, attributes = (3,), FLOATS, Pool.attributes

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return shapes[1]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (cotangent, x, largest), kernel = operands, attributes["kernel"]
        rank = len(kernel)
        spread = (*largest.shape[:-rank], *[1] * rank, *largest.shape[-rank:])
        priority = x._like(np.arange(math.prod(kernel), 0, -1).reshape(*kernel, *[1] * rank))
        winners = unfold(x, kernel, attributes, -math.inf) == largest.reshape(spread)
        first = priority == priority.where(winners, 0).max(_kernel_axes(attributes), True)
        return fold(cotangent.reshape(spread).where(first, 0), x.shape[-rank:], attributes)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        cotangent, x, largest = shapes
        return has_windows(x, attributes) and cotangent == largest == MaxPool().shape(
            [x], attributes
        )


def _require(fits: bool, shapes: Sequence[Shape]) -> None:
    if not fits:
        others = " and ".join(str(list(shape)) for shape in shapes[1:])
        raise InputError(f"an input of shape {list(shapes[0])} does not fit weights {others}")


def _geometry(attributes: Attributes) -> dict[str, Any]:
    return {name: attributes[name] for name in ("stride", "padding", "dilation", "groups")}


def _kernel_axes(attributes: Attributes) -> range:
    rank = len(attributes["kernel"])
    return range(-2 * rank, -rank)


def _filters(weight: V, attributes: Attributes) -> V:
    groups = attributes["groups"]
    return weight.reshape(groups, weight.shape[0] // groups, math.prod(weight.shape[1:]))


def _mirrored(weight: V, attributes: Attributes) -> V:
    """With the kernel reversed, and inputs and outputs exchanged within each group."""
    groups, (outputs, inputs, *kernel) = attributes["groups"], weight.shape
    split = weight.reshape(groups, outputs // groups, inputs, math.prod(kernel))
    return split[..., ::-1].transpose(1, 2).reshape(groups * inputs, outputs // groups, *kernel)


def _grouped(y: V, attributes: Attributes) -> V:
    groups = attributes["groups"]
    return y.reshape(y.shape[0], groups, y.shape[1] // groups, math.prod(y.shape[2:]))


def _columns(x: V, kernel: Shape, attributes: Attributes) -> V:
    windows, groups = unfold(x, kernel, attributes), attributes["groups"]
    depth = x.shape[1] // groups * math.prod(kernel)
    return windows.reshape(x.shape[0], groups, depth, math.prod(windows.shape[-len(kernel) :]))


def _biased(result: V, operands: Sequence[V]) -> V:
    for bias in operands[2:]:
        result = result + bias.reshape(-1, *[1] * (result.ndim - 2))
    return result
