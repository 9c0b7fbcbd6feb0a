"""Batch, instance, group, layer and RMS normalisation."""

import math
from typing import Any, ClassVar

import numpy as np

from torchlean._types import Shape
from torchlean.nn._checks import (
    Sizes,
    as_shape,
    require,
    require_counts,
    require_divides,
    require_not_negative,
    require_shape,
    require_share,
)
from torchlean.nn._draws import filled
from torchlean.nn._module import Buffer, Module
from torchlean.runtime._functions import ones, zeros
from torchlean.runtime._tensor import Tensor


class _Normalization(Module):
    def _configure(self, shape: Shape, eps: float, affine: bool, bias: bool = True) -> None:
        require_not_negative(self, eps=eps)
        self.eps, self._shape = float(eps), shape
        self.weight, self.bias = filled(shape, 1, affine), filled(shape, 0, affine and bias)

    def _operands(self, input: Tensor, *others: Tensor) -> list[Tensor]:
        weight = np.ones(self._shape) if self.weight is None else self.weight
        bias = np.zeros(self._shape) if self.bias is None else self.bias
        return input._floating()._unified(weight, bias, *others)

    def _normalized(self, input: Tensor, axes: Shape, aligned: Shape) -> Tensor:
        x, weight, bias = self._operands(input)
        affine = weight.reshape(aligned), bias.reshape(aligned)
        return x._op("normalize", *affine, axes=axes, eps=self.eps)


class LayerNorm(_Normalization):
    """Mean 0 and variance 1 over the last axes, whose sizes are `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = as_shape(self, "normalized_shape", normalized_shape)
        require(self, bool(self.normalized_shape), "normalized_shape is empty")
        self._configure(self.normalized_shape, eps, elementwise_affine, bias)

    def forward(self, input: Tensor) -> Tensor:
        shape = self.normalized_shape
        require_shape(self, ("...", *shape), input=input)
        return self._normalized(input, tuple(range(input.ndim))[-len(shape) :], shape)


class RMSNorm(Module):
    """Mean square 1 over the last axes. `eps` defaults to that of the input's type."""

    def __init__(
        self, normalized_shape: Sizes, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape = as_shape(self, "normalized_shape", normalized_shape)
        require(self, bool(self.normalized_shape), "normalized_shape is empty")
        require_not_negative(self, eps=0 if eps is None else eps)
        self.eps = eps
        self.weight = filled(self.normalized_shape, 1, elementwise_affine)

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("...", *self.normalized_shape), input=input)
        x, eps = input._floating(), self.eps
        if eps is None:
            eps = float(np.finfo(x.dtype if isinstance(x.dtype, np.dtype) else float).eps)
        scaled = x * (x.square().mean(range(-len(self.normalized_shape), 0), True) + eps).rsqrt()
        return scaled if self.weight is None else scaled * self.weight


class GroupNorm(_Normalization):
    """Mean 0 and variance 1 over each group of channels in each row of (N, C, …)."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        require_counts(self, num_groups=num_groups, num_channels=num_channels)
        require_divides(self, num_groups=num_groups, num_channels=num_channels)
        self.num_groups, self.num_channels = num_groups, num_channels
        self._configure((num_channels,), eps, affine)

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("N", self.num_channels, *input.shape[2:]), input=input)
        groups = self.num_groups, self.num_channels // self.num_groups
        grouped = input.reshape(len(input), *groups, math.prod(input.shape[2:]))
        return self._normalized(grouped, (2, 3), (*groups, 1)).reshape(input.shape)


class _ChannelNorm(_Normalization):
    _ranks: ClassVar[Shape]
    _shared_axes: ClassVar[Shape]
    """Besides the spatial axes, those over which the statistics are taken."""
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        require_counts(self, num_features=num_features)
        require_share(self, momentum=0 if momentum is None else momentum)
        self.num_features, self.momentum = num_features, momentum
        self.track_running_stats = track = track_running_stats
        self._configure((num_features,), eps, affine)
        self.running_mean = Buffer(zeros(num_features)) if track else None
        self.running_var = Buffer(ones(num_features)) if track else None
        self.num_batches_tracked = Buffer(0) if track else None

    def forward(self, input: Tensor) -> Tensor:
        ranks = " or ".join(map(str, self._ranks))
        problem = f"it needs {ranks} axes, not shape {list(input.shape)}"
        require(self, input.ndim in self._ranks, problem)
        require_shape(self, ("N", self.num_features, *input.shape[2:]), input=input)
        if self.track_running_stats and not self.training:
            x, *rest = self._operands(input, self.running_mean, self.running_var)
            return x._op("batch_norm", *rest, eps=self.eps)
        axes = (*self._shared_axes, *range(2, input.ndim))
        problem = f"statistics need more than one value a channel, not shape {list(input.shape)}"
        require(self, math.prod(input.shape[axis] for axis in axes) > 1, problem)
        if self.track_running_stats:
            self._track(input.detach(), axes)
        return self._normalized(input, axes, (self.num_features, *[1] * (input.ndim - 2)))

    def _track(self, x: Tensor, axes: Shape) -> None:
        mean, rate = x.mean(axes, True), self._rate()
        count = math.prod(x.shape[axis] for axis in axes)
        variance = (x - mean).square().sum(axes, True) / (count - 1)
        mean, variance = (item.mean(0).flatten() for item in (mean, variance))
        self.running_mean = self.running_mean * (1 - rate) + mean * rate
        self.running_var = self.running_var * (1 - rate) + variance * rate

    def _rate(self) -> Any:
        return self.momentum or 0.0


class _BatchNorm(_ChannelNorm):
    _shared_axes = (0,)

    def _rate(self) -> Any:
        """Counts this batch. Without a momentum, every batch so far weighs the same."""
        self.num_batches_tracked = self.num_batches_tracked + 1
        if self.momentum is None:
            return 1 / self.num_batches_tracked.to(self.running_mean.dtype)
        return self.momentum


class _InstanceNorm(_ChannelNorm):
    _shared_axes = ()

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim + 1 in self._ranks:
            return super().forward(input.unsqueeze(0)).squeeze(0)
        return super().forward(input)


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (N, C) or (N, C, L) over the batch."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (N, C, H, W) over the batch."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (N, C, D, H, W) over the batch."""

    _ranks = (5,)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each row of (N, C, L)."""

    _ranks = (3,)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each row of (N, C, H, W)."""

    _ranks = (4,)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each row of (N, C, D, H, W)."""

    _ranks = (5,)
