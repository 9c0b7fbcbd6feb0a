"""Convolution and its transpose, of any rank."""

import math
from typing import Any, ClassVar

from torchlean._types import Shape
from torchlean.nn._checks import (
    Sizes,
    per_axis,
    require,
    require_choice,
    require_counts,
    require_divides,
)
from torchlean.nn._draws import uniform
from torchlean.nn._module import Module
from torchlean.nn._shaping import pad
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def conv(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """input (N, C, *size) or (C, *size), with weight (O, C / groups, *kernel), of any rank."""
    x, w, *rest = _operands("conv", input, weight, bias)
    geometry = _geometry("conv", w.shape[2:], stride, padding, dilation, groups)
    return _batched(x, w, "conv", rest, geometry)


def conv_transpose(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """input (N, C, *size) or (C, *size), with weight (C, O / groups, *kernel), of any rank."""
    owner = "conv_transpose"
    x, w, *rest = _operands(owner, input, weight, bias)
    kernel = w.shape[2:]
    geometry = _geometry(owner, kernel, stride, padding, dilation, groups)
    extra = _output_padding(owner, output_padding, geometry)
    axes = x.shape[-len(kernel) :], kernel, geometry["stride"], geometry["dilation"]
    size = tuple(
        (n - 1) * s + (k - 1) * d + 1 - sum(both) + more
        for n, k, s, d, both, more in zip(*axes, geometry["padding"], extra, strict=True)
    )
    require(owner, min(size) > 0, f"the padding leaves nothing of shape {list(x.shape)}")
    # The op is the transpose of a convolution, in which a whole stride more is a position more.
    more = [(0, e // s) for e, s in zip(extra, geometry["stride"], strict=True)]
    return _batched(x._padded(more), w, owner, rest, geometry | {"size": size})


def _operands(owner: str, input: Any, weight: Any, bias: Any) -> list[Tensor]:
    w, x, *rest = tensor(weight)._unified(input, *([] if bias is None else [bias]))
    problem = f"an input of shape {list(x.shape)} does not fit weights {list(w.shape)}"
    require(owner, w.ndim > 2 and x.ndim in (w.ndim, w.ndim - 1), problem)
    return [x, w, *rest]


def _batched(x: Tensor, w: Tensor, op: str, rest: list[Tensor], geometry: dict[str, Any]) -> Tensor:
    if x.ndim == w.ndim:
        return x._op(op, w, *rest, **geometry)
    return x.unsqueeze(0)._op(op, w, *rest, **geometry).squeeze(0)


def _geometry(
    owner: object, kernel: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes, groups: int
) -> dict[str, Any]:
    require_counts(owner, groups=groups)
    strides = per_axis(owner, "stride", stride, len(kernel))
    dilations = per_axis(owner, "dilation", dilation, len(kernel))
    if isinstance(padding, str):
        require_choice(owner, ("same", "valid"), padding=padding)
        same = padding == "same"
        require(owner, not same or max(strides) == 1, "padding 'same' needs a stride of 1")
        totals = [same * (k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
        pairs = tuple((total // 2, total - total // 2) for total in totals)
    else:
        pairs = tuple((n, n) for n in per_axis(owner, "padding", padding, len(kernel), 0))
    return {"stride": strides, "padding": pairs, "dilation": dilations, "groups": int(groups)}


def _output_padding(owner: object, given: Sizes, geometry: dict[str, Any]) -> Shape:
    extra = per_axis(owner, "output_padding", given, len(geometry["stride"]), 0)
    axes = zip(extra, geometry["stride"], geometry["dilation"], strict=True)
    fits = all(more < max(stride, dilation) for more, stride, dilation in axes)
    require(owner, fits, "output_padding must be less than the stride or the dilation")
    return extra


class _Filters(Module):
    _rank: ClassVar[int]

    def _configure(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        groups: int,
    ) -> dict[str, Any]:
        require_counts(self, in_channels=in_channels, out_channels=out_channels)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis(self, "kernel_size", kernel_size, self._rank)
        geometry = _geometry(self, self.kernel_size, stride, padding, dilation, groups)
        require_divides(self, groups=groups, in_channels=in_channels)
        require_divides(self, groups=groups, out_channels=out_channels)
        self.stride, self.dilation, self.groups = geometry["stride"], geometry["dilation"], groups
        is_word = isinstance(padding, str)
        self.padding: Any = padding if is_word else tuple(n for n, _ in geometry["padding"])
        return geometry

    def _make_weights(self, rows: int, columns: int, bias: bool) -> None:
        shape = (rows, columns // self.groups, *self.kernel_size)
        limit = math.prod(shape[1:]) ** -0.5
        self.weight = uniform(shape, limit)
        self.bias = uniform((self.out_channels,), limit) if bias else None


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        modes = ("zeros", "reflect", "replicate", "circular")
        require_choice(self, modes, padding_mode=padding_mode)
        geometry = self._configure(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        )
        self.padding_mode = padding_mode
        self._pads = [amount for pair in geometry["padding"][::-1] for amount in pair]
        self._make_weights(out_channels, in_channels, bias)

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._pads, self.padding_mode), 0
        return conv(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
    ) -> None:
        padding = per_axis(self, "padding", padding, self._rank, 0)
        geometry = self._configure(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups
        )
        self.output_padding = _output_padding(self, output_padding, geometry)
        self._make_weights(in_channels, out_channels, bias)

    def forward(self, input: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return conv_transpose(input, self.weight, self.bias, *geometry)


class Conv1d(_Conv):
    """Convolution over (N, C, L)."""

    _rank = 1


class Conv2d(_Conv):
    """Convolution over (N, C, H, W)."""

    _rank = 2


class Conv3d(_Conv):
    """Convolution over (N, C, D, H, W)."""

    _rank = 3


class ConvTranspose1d(_ConvTranspose):
    """Transposed convolution over (N, C, L)."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """Transposed convolution over (N, C, H, W)."""

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """Transposed convolution over (N, C, D, H, W)."""

    _rank = 3
