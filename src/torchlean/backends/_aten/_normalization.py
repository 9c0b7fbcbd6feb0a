"""Softmax and the normalisations."""

import math
from operator import getitem
from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import WANTED, Pending, Rule, Site
from torchlean.backends._aten._device import TORCH_TYPES
from torchlean.backends._aten._pointwise import aten, fused


def item(site: Site, results: Pending, at: int, shape: Shape, **facts: Any) -> Pending:
    """One of a call's several results."""
    return site.call(getitem, results, at, shape=shape, **facts)


def _along_axis(function: Any) -> Rule:
    return fused(lambda site, x: site.call(function, x, site["axis"]))


def _backward_along_axis(function: Any) -> Rule:
    def rule(site: Site, cotangent: Pending, result: Pending) -> Pending:
        operands = cotangent, result.expand(site.shape)
        return site.call(function, *operands, site["axis"], TORCH_TYPES[site.dtype])

    return fused(rule)


class _Norm:
    """`normalize` of x as one of PyTorch's kernels: by rows, or by the channels of axis 1.

    The kernel applies a weight or a bias only if it has the shape that PyTorch expects.
    """

    def __init__(self, site: Site, x: Pending, weight: Pending) -> None:
        self.site, self.x, axes = site, x, tuple(site["axes"])
        self.by_rows = bool(axes) and axes == tuple(range(x.ndim - len(axes), x.ndim))
        self.by_channels = x.ndim > 1 and axes == (0, *range(2, x.ndim))
        self.own = x.shape[-len(axes) :] if self.by_rows else x.shape[1:2]
        varying = axes if self.by_rows else (1,)
        self._aligned = tuple(n if axis in varying else 1 for axis, n in enumerate(x.shape))
        self._statistics = (math.prod(n for axis, n in enumerate(x.shape) if axis not in axes),)
        self._key = x.call, axes, site["eps"]
        self.weight = self.fitted(weight)

    @property
    def exists(self) -> bool:
        return self.by_rows or self.by_channels

    def fitted(self, parameter: Pending) -> Pending | None:
        fits = (1,) * (self.x.ndim - parameter.ndim) + parameter.shape == self._aligned
        return parameter.reshape(self.own) if fits else None

    def forward(self, weight: Pending | None, bias: Pending | None) -> Pending:
        site, x, eps = self.site, self.x, self.site["eps"]
        if self.by_rows:
            arguments: Any = torch.native_layer_norm, x, self.own, weight, bias, eps
        else:
            arguments = torch.native_batch_norm, x, weight, bias, None, None, True, 0.0, eps
        results = site.call(*arguments, shape=x.shape)
        statistics = [item(site, results, at, self._statistics) for at in (1, 2)]
        site.lowering.shared.setdefault(self._key, statistics)
        return item(site, results, 0, x.shape)

    def backward(self, cotangent: Pending, at: int) -> Pending:
        """The cotangent of x, at 0, or of the fitted weight, at 1."""
        site, x, weight = self.site, self.x, self.weight
        if self._key not in site.lowering.shared:
            self.forward(weight, None)
        statistics = site.lowering.shared[self._key]
        if self.by_rows:
            kernel = aten.native_layer_norm_backward.default
            arguments = self.own, *statistics, weight, None
        else:
            kernel = aten.native_batch_norm_backward.default
            arguments = weight, None, None, *statistics, True, site["eps"]
        results = site.call(kernel, cotangent, x, *arguments, WANTED, shape=x.shape)
        return item(site, results, at, self.own if at else x.shape)


def _normalize(site: Site, x: Pending, weight: Pending, bias: Pending) -> Pending | None:
    norm = _Norm(site, x, weight)
    if not norm.exists:
        return None
    if norm.weight is None:
        return norm.forward(None, None) * weight + bias
    fitted = norm.fitted(bias)
    result = norm.forward(norm.weight, fitted)
    return result + bias if fitted is None else result


def _normalize_backward(
    site: Site, cotangent: Pending, x: Pending, weight: Pending
) -> Pending | None:
    norm = _Norm(site, x, weight)
    if not norm.exists or cotangent.shape != x.shape:
        return None
    return norm.backward(cotangent * weight if norm.weight is None else cotangent, 0)


def _normalize_weight_backward(
    site: Site, cotangent: Pending, x: Pending, weight: Pending
) -> Pending | None:
    norm = _Norm(site, x, weight)
    if not norm.exists or cotangent.shape != x.shape:
        return None
    if norm.weight is None:
        return (cotangent * norm.forward(None, None))._summed_to(weight.shape)
    return norm.backward(cotangent, 1).reshape(weight.shape)


def _batch_norm(eps: float, *operands: Tensor) -> Any:
    return aten.native_batch_norm.default(*operands, False, 0.0, eps)[0]


RULES: dict[str, Rule] = {
    "softmax": _along_axis(torch.softmax),
    "log_softmax": _along_axis(torch.log_softmax),
    "softmax_backward": _backward_along_axis(aten._softmax_backward_data.default),
    "log_softmax_backward": _backward_along_axis(aten._log_softmax_backward_data.default),
    "normalize": fused(_normalize),
    "normalize_backward": fused(_normalize_backward),
    "normalize_weight_backward": fused(_normalize_weight_backward),
    "batch_norm": fused(lambda site, *operands: site.call(_batch_norm, site["eps"], *operands)),
}
