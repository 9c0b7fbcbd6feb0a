"""Convolution and pooling of rank 1 to 3. Higher ranks go by their definitions."""

import math
from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import Pending, Rule, Site
from torchlean.backends._aten._normalization import item
from torchlean.backends._aten._pointwise import aten, fused
from torchlean.backends._aten._sums import summed_into
from torchlean.backends._determinism import is_deterministic
from torchlean.storage._scalars import INT64


class _Padding:
    """The part that a kernel can apply, the same on both sides, and the rest, which we apply."""

    def __init__(self, site: Site, most: Shape | None = None) -> None:
        pairs = site["padding"]
        limits = most or tuple(map(min, pairs))
        self.even = tuple(min(*pair, limit) for pair, limit in zip(pairs, limits, strict=True))
        self.rest = [(a - n, b - n) for (a, b), n in zip(pairs, self.even, strict=True)]

    def grown(self, shape: Shape) -> Shape:
        rank = len(self.rest)
        sizes = (n + sum(pair) for n, pair in zip(shape[-rank:], self.rest, strict=True))
        return (*shape[:-rank], *sizes)

    def cropped(self, x: Pending) -> Pending:
        pairs = zip(x.shape[-len(self.rest) :], self.rest, strict=True)
        return x[(..., *(slice(before, n - after) for n, (before, after) in pairs))]


def _up_to_rank_3(rule: Rule) -> Rule:
    return fused(lambda site, *terms: rule(site, *terms) if len(site["stride"]) <= 3 else None)


def _memory_format(site: Site) -> torch.memory_format:
    """A CPU convolves and pools much faster with the channels innermost."""
    innermost = site.lowering.device.name == "cpu" and len(site["stride"]) == 2
    return torch.channels_last if innermost else torch.contiguous_format


def _in_format(x: Tensor, memory_format: torch.memory_format) -> Tensor:
    return x.contiguous(memory_format=memory_format)


def _arranged(site: Site, x: Pending) -> Pending:
    return site.view(_in_format, x, _memory_format(site), shape=x.shape)


def _geometry(site: Site, padding: _Padding) -> tuple[Any, ...]:
    zeros = (0,) * len(padding.even)
    return site["stride"], padding.even, site["dilation"], False, zeros, site["groups"]


def _conv(site: Site, x: Pending, weight: Pending, bias: Pending | None = None) -> Pending:
    padding = _Padding(site)
    padded = _arranged(site, x._padded(padding.rest))
    geometry = _geometry(site, padding)
    return site.call(torch.convolution, padded, weight, bias, *geometry, is_product=True)


def _input_cotangent(y: Tensor, weight: Tensor, shape: Shape, layout: Any, geometry: Any) -> Any:
    unread = torch.empty(shape, dtype=y.dtype, device=y.device, memory_format=layout)
    return aten.convolution_backward(y, unread, weight, None, *geometry, [True, False, False])[0]


def _weight_cotangent(y: Tensor, x: Tensor, shape: Shape, geometry: Any) -> Any:
    unread = y.new_empty(shape)
    return aten.convolution_backward(y, x, unread, None, *geometry, [False, True, False])[1]


def _conv_transpose(
    site: Site, y: Pending, weight: Pending, bias: Pending | None = None
) -> Pending:
    padding = _Padding(site)
    shape = padding.grown(site.shape)
    arguments = _arranged(site, y), weight, shape, _memory_format(site), _geometry(site, padding)
    result = padding.cropped(site.call(_input_cotangent, *arguments, shape=shape, is_product=True))
    return result if bias is None else result + bias.reshape(-1, *[1] * (result.ndim - 2))


def _conv_weight_backward(site: Site, x: Pending, y: Pending) -> Pending:
    padding = _Padding(site)
    operands = _arranged(site, y), _arranged(site, x._padded(padding.rest))
    geometry = _geometry(site, padding)
    return site.call(_weight_cotangent, *operands, site.shape, geometry, is_product=True)


class _Pool:
    """PyTorch pools (N, C, *size) of rank 2 or 3, with at most half a kernel of padding."""

    def __init__(self, site: Site, x: Pending, fill: float) -> None:
        self.site, kernel = site, site["kernel"]
        self.rank = len(kernel)
        self.padding = _Padding(site, tuple(size // 2 if self.rank < 3 else 0 for size in kernel))
        self.padded = x._padded(self.padding.rest, fill)
        self.x = self.as_images(self.padded)
        one = (1,) * (self.rank == 1)
        even = (0,) * len(one) + self.padding.even
        self.geometry = one + kernel, one + site["stride"], even, one + site["dilation"]

    def images(self, shape: Shape) -> Shape:
        leading = shape[: -self.rank]
        planes = leading if len(leading) == 2 else (1, math.prod(leading))
        return planes + (1,) * (self.rank == 1) + shape[-self.rank :]

    def as_images(self, x: Pending) -> Pending:
        return x.reshape(self.images(x.shape))

    def largest(self, shape: Shape) -> tuple[Pending, Pending]:
        """The values, and where each was found."""
        kernel = aten.max_pool3d_with_indices if self.rank == 3 else aten.max_pool2d_with_indices
        site, shape = self.site, self.images(shape)
        results = site.call(kernel.default, self.x, *self.geometry, shape=shape)
        return item(site, results, 0, shape), item(site, results, 1, shape, dtype=INT64)


def _avg_pool(site: Site, x: Pending) -> Pending | None:
    if set(site["dilation"]) != {1}:
        return None
    pool = _Pool(site, x, 0)
    kernel = aten.avg_pool3d if pool.rank == 3 else aten.avg_pool2d
    result = site.call(kernel.default, pool.x, *pool.geometry[:3], shape=pool.images(site.shape))
    return result.reshape(site.shape)


def _max_pool(site: Site, x: Pending) -> Pending:
    return _Pool(site, x, -math.inf).largest(site.shape)[0].reshape(site.shape)


def _unpooled(cotangent: Tensor, x: Tensor, places: Tensor, geometry: Any) -> Any:
    if is_deterministic():
        plane = math.prod(x.shape[2:])
        starts = torch.arange(0, x.numel(), plane, device=x.device).unsqueeze(1)
        flat = (places.reshape(len(starts), -1) + starts).flatten()
        return summed_into(x.numel(), flat, cotangent.flatten()).reshape(x.shape)
    if x.ndim == 5:
        return aten.max_pool3d_with_indices_backward.default(cotangent, x, *geometry, False, places)
    return aten.max_pool2d_with_indices_backward.default(cotangent, x, *geometry, False, places)


def _max_pool_backward(site: Site, cotangent: Pending, x: Pending, largest: Pending) -> Pending:
    pool = _Pool(site, x, -math.inf)
    arguments = pool.as_images(cotangent), pool.x, pool.largest(largest.shape)[1], pool.geometry
    spread = site.call(_unpooled, *arguments, shape=pool.x.shape)
    return pool.padding.cropped(spread.reshape(pool.padded.shape))


RULES: dict[str, Rule] = {
    "conv": _up_to_rank_3(_conv),
    "conv_transpose": _up_to_rank_3(_conv_transpose),
    "conv_weight_backward": _up_to_rank_3(_conv_weight_backward),
    "avg_pool": _up_to_rank_3(_avg_pool),
    "max_pool": _up_to_rank_3(_max_pool),
    "max_pool_backward": _up_to_rank_3(_max_pool_backward),
}
