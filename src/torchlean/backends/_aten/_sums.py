"""Reductions, and the other kernels that accumulate."""

from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import Pending, Rule, Site
from torchlean.backends._aten._layout import flat_indices, row_shape
from torchlean.backends._aten._pointwise import fused
from torchlean.backends._aten._settings import fixed_order
from torchlean.backends._determinism import is_deterministic
from torchlean.ops._windows import offsets
from torchlean.storage._scalars import kind


def _reduction(function: Any) -> Rule:
    """To PyTorch, no axes means all of them."""
    return lambda site, x: site.call(function, x, tuple(site["axes"]), True) if site["axes"] else x


def _sum(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    return torch.sum(x, axes, keepdim, dtype=x.dtype)


def _max(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    largest = torch.amax(x, axes, keepdim)
    return largest.add_(0) if x.is_floating_point() else largest


def _sortable(x: Pending) -> Pending:
    return x.to("uint8") if kind(x.dtype) == "b" else x


def _top_k_mask(x: Tensor, k: int) -> Tensor:
    order = torch.argsort(x, dim=-1, descending=True, stable=True)
    return torch.zeros_like(x, dtype=torch.bool).scatter_(-1, order[..., :k], True)


def summed_into(rows: int, indices: Tensor, values: Tensor) -> Tensor:
    """The only kernel of ours that a GPU would run with atomic additions."""
    total = values.new_zeros((rows, *values.shape[1:]))
    if not is_deterministic():
        return total.index_add_(0, indices, values)
    with fixed_order():
        return total.index_add_(0, indices, values)


def _scatter_add(site: Site, values: Pending, indices: Pending) -> Pending:
    batch, rows, width = site.shape
    flat = flat_indices(site, indices, rows)
    terms = values.reshape(flat.shape + row_shape(width))
    shape = (batch * rows, *row_shape(width))
    return site.call(summed_into, shape[0], flat, terms, shape=shape).reshape(site.shape)


def _overlap_add(site: Site, windows: Pending) -> Pending:
    shape, pairs = site.shape, list(offsets(windows.shape, site.attributes))

    def run(x: Tensor) -> Tensor:
        total = x.new_zeros(shape)
        for offset, slices in pairs:
            total[slices].add_(x[offset])
        return total

    return site.call(run, windows)


RULES: dict[str, Rule] = {
    "sum": _reduction(_sum),
    "mean": fused(_reduction(torch.mean)),
    "max": _reduction(_max),
    "argmax": lambda site, x: site.call(torch.argmax, _sortable(x), *site["axes"], True),
    "top_k_mask": lambda site, x: site.call(_top_k_mask, _sortable(x), site["k"]),
    "scatter_add": _scatter_add,
    "overlap_add": _overlap_add,
}
