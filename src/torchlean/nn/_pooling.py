"""Pooling over the last axes. A function pools every axis after the channels, unless
`kernel_size` is a tuple, whose length then says how many."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._checks import Sizes, per_axis, require, require_shape
from torchlean.nn._module import Module
from torchlean.ops._windows import unfold
from torchlean.runtime._functions import cat, tensor
from torchlean.runtime._tensor import Tensor


def max_pool(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest of each window. Padding is ignored."""
    x, window = _prepared("max_pool", input, kernel_size, stride, padding, dilation)
    return x._op("max_pool", **(_rounded_up(x.shape, window) if ceil_mode else window))


def avg_pool(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window. Padding counts in the divisor, unless told otherwise."""
    window = kernel_size, stride, padding, ceil_mode, count_include_pad
    pooled, correction = avg_pool_parts(input, *window)
    return pooled if correction is None else pooled * correction


def avg_pool_parts(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
) -> tuple[Tensor, Array | None]:
    """The means of whole windows, and factors for those that count fewer elements, if any do."""
    x, asked = _prepared("avg_pool", input, kernel_size, stride, padding, 1)
    window = _rounded_up(x.shape, asked) if ceil_mode else asked
    pooled, kernel = x._op("avg_pool", **window), window["kernel"]
    counts: Array = np.ones((), int)
    for axis in range(-len(kernel), 0):
        margin = asked["padding"][axis][0]
        starts = np.arange(pooled.shape[axis]) * window["stride"][axis] - margin
        reach = margin if count_include_pad else 0
        ends = np.minimum(starts + kernel[axis], x.shape[axis] + reach)
        counts = np.multiply.outer(counts, ends - np.maximum(starts, -reach))
    return pooled, None if (counts == math.prod(kernel)).all() else math.prod(kernel) / counts


def adaptive_avg_pool(input: Any, output_size: Shape) -> Tensor:
    """Means that leave `output_size` of the last axes."""
    x, axes = tensor(input)._floating(), range(-len(output_size), 0)
    if max(output_size) == 1:
        return x.mean(axes, True)
    if all(x.shape[axis] % output_size[axis] == 0 for axis in axes):
        return avg_pool(x, [x.shape[axis] // output_size[axis] for axis in axes])
    for axis in axes:
        size, count = x.shape[axis], output_size[axis]
        spans = [(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
        x = cat([x.narrow(axis, a, b - a).mean(axis, True) for a, b in spans], axis)
    return x


def smooth_max_pool(
    input: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    beta: float = 1.0,
) -> Tensor:
    """log Σ exp(beta·x) / beta over each window, ignoring padding. It tends to the maximum as
    `beta` grows, and to the minimum as it falls."""
    owner = "smooth_max_pool"
    require(owner, math.isfinite(beta) and beta != 0, f"beta must be finite and not 0: {beta}")
    x, window = _prepared(owner, input, kernel_size, stride, padding, 1)
    rank = len(window["kernel"])
    axes = tuple(range(-2 * rank, -rank))
    windows = unfold(x if beta > 0 else -x, window["kernel"], window, -math.inf)
    largest = windows.max(axes, True).detach()
    excess = ((windows - largest) * abs(beta)).exp().sum(axes).log() / abs(beta)
    result = largest.reshape(excess.shape) + excess
    return result if beta > 0 else -result


def _prepared(owner: str, input: Any, kernel: Sizes, *steps: Any) -> tuple[Tensor, dict[str, Any]]:
    x = tensor(input)._floating()
    rank = len(kernel) if isinstance(kernel, Sequence) else x.ndim - 2
    require(owner, 0 < rank <= x.ndim, f"kernel_size {kernel} does not fit shape {list(x.shape)}")
    return x, _window(owner, rank, kernel, *steps)


def _window(
    owner: object, rank: int, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes
) -> dict[str, Any]:
    kernel = per_axis(owner, "kernel_size", size, rank)
    margins = per_axis(owner, "padding", padding, rank, 0)
    fits = all(2 * margin <= width for margin, width in zip(margins, kernel, strict=True))
    require(owner, fits, f"padding {list(margins)} is more than half the kernel {list(kernel)}")
    return {
        "kernel": kernel,
        "stride": kernel if stride is None else per_axis(owner, "stride", stride, rank),
        "padding": tuple((margin, margin) for margin in margins),
        "dilation": per_axis(owner, "dilation", dilation, rank),
    }


def _rounded_up(shape: Shape, window: dict[str, Any]) -> dict[str, Any]:
    """With room for a last, partial window, provided that it starts inside the input."""
    padding = []
    axes = zip(*(window[name] for name in ("kernel", "stride", "padding", "dilation")), strict=True)
    for axis, (width, stride, (margin, _), dilation) in enumerate(axes, -len(window["kernel"])):
        slack = shape[axis] + 2 * margin - (width - 1) * dilation - 1
        extra = -slack % stride
        padding.append((margin, margin + (extra if slack + extra < shape[axis] + margin else 0)))
    return window | {"padding": tuple(padding)}


class _Pool(Module):
    _rank: ClassVar[int]

    def _require_rank(self, input: Tensor) -> None:
        problem = f"it pools {self._rank} axes after the channels, not shape {list(input.shape)}"
        require(self, input.ndim - self._rank in (1, 2), problem)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        window = _window(self, self._rank, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride = window["kernel"], window["stride"]
        self.padding, self.dilation, self.ceil_mode = padding, dilation, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        self._require_rank(input)
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return max_pool(input, *window, self.ceil_mode)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        window = _window(self, self._rank, kernel_size, stride, padding, 1)
        self.kernel_size, self.stride, self.padding = window["kernel"], window["stride"], padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        self._require_rank(input)
        window = self.kernel_size, self.stride, self.padding
        return avg_pool(input, *window, self.ceil_mode, self.count_include_pad)


class _AdaptiveAvgPool(_Pool):
    def __init__(self, output_size: Sizes) -> None:
        self.output_size = per_axis(self, "output_size", output_size, self._rank)

    def forward(self, input: Tensor) -> Tensor:
        self._require_rank(input)
        return adaptive_avg_pool(input, self.output_size)


class GlobalAvgPool(Module):
    """The mean over every axis after the channels: (N, C, …) to (N, C)."""

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("...", "N", "C", "size"), input=input)
        return input.mean(range(2, input.ndim))


class MaxPool1d(_MaxPool):
    """The largest of each window of (N, C, L)."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest of each window of (N, C, H, W)."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The largest of each window of (N, C, D, H, W)."""

    _rank = 3


class AvgPool1d(_AvgPool):
    """The mean of each window of (N, C, L)."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of (N, C, H, W)."""

    _rank = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of (N, C, D, H, W)."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Means that leave `output_size` of (N, C, L)."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Means that leave `output_size` of (N, C, H, W)."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Means that leave `output_size` of (N, C, D, H, W)."""

    _rank = 3
