"""Convolution and pooling of any rank, with PyTorch's layouts and the attributes of `_windows`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._composite import Composite
from torchlean.ops._convolution import Convolution, axes_of
from torchlean.ops._maps import LinearMap, broadcast_map
from torchlean.ops._op import Attributes, Operand, Use, V
from torchlean.ops._rule import Rule
from torchlean.ops._windows import fold, positions, unfold


class Conv(Composite):
    """Operands: x (N, C, *size), weight (O, C / groups, *kernel) and perhaps a bias (O)."""

    name = "conv"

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

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        return _convolution_rule(operands, attributes, shape, dtype, transposed=False)


class ConvTranspose(Composite):
    """The transpose of `conv` in x, whose spatial shape was `size`. Perhaps with a bias."""

    name = "conv_transpose"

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

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        return _convolution_rule(operands, attributes, shape, dtype, transposed=True)


class ConvWeightBackward(Composite):
    """The transpose of `conv` in its weight. Operands: x, and the cotangent of the result."""

    name = "conv_weight_backward"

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


class Pool(Composite):
    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), kernel = shapes, attributes["kernel"]
        return (*shape[: -len(kernel)], *positions(shape, kernel, attributes))


class AvgPool(Pool):
    """Padding counts in the divisor."""

    name = "avg_pool"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), kernel = operands, attributes["kernel"]
        return unfold(x, kernel, attributes).mean(_kernel_axes(attributes))

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        kernel = attributes["kernel"]
        planes, taps = math.prod(shape[: -len(kernel)]), math.prod(kernel)
        part = Convolution(
            weights=np.full((planes, 1, taps), 1 / taps, dtype),
            roundings=2,
            factor=1 / taps,
            batch=1,
            axes=axes_of(operands[0].shape, shape, kernel, attributes),
        )
        return Affine([part], [], math.prod(shape), dtype)


class MaxPool(Pool):
    """Padding is ignored. Of equals, the first in row-major order gets the derivative."""

    name = "max_pool"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,), kernel = operands, attributes["kernel"]
        return unfold(x, kernel, attributes, -math.inf).max(_kernel_axes(attributes))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("max_pool_backward", use.operands[0], use.result, **use.attributes)


class MaxPoolBackward(Composite):
    """Operands: the cotangent, x, and the result of `max_pool`."""

    name = "max_pool_backward"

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


def _convolution_rule(
    operands: Sequence[Operand],
    attributes: Attributes,
    shape: Shape,
    dtype: np.dtype,
    transposed: bool,
) -> Rule:
    x, weight, *bias = operands
    if weight.constant is None or x.constant is not None:
        raise InputError("computed weights are not supported")
    sides = (shape, x.shape) if transposed else (x.shape, shape)
    part = Convolution(
        weights=weight.constant.reshape(attributes["groups"], -1, math.prod(weight.shape[1:])),
        roundings=1,
        batch=shape[0],
        axes=axes_of(*sides, weight.shape[2:], attributes),
        transposed=transposed,
    )
    parts: list[LinearMap] = [part]
    biases, channels = [], (shape[1], *[1] * (len(shape) - 2))
    for term in bias:
        if term.constant is None:
            parts.append(broadcast_map(channels, shape, np.ones((), dtype), 0))
        else:
            biases.append(Bias(np.broadcast_to(term.constant.reshape(channels), shape).ravel()))
    return Affine(parts, biases, math.prod(shape), dtype)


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


SPATIAL = (Conv(), ConvTranspose(), ConvWeightBackward(), AvgPool(), MaxPool(), MaxPoolBackward())
