"""Products and reductions."""

from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import Rule, Site, Term
from torchlean.backends._aten._layout import flat_indices, row_shape
from torchlean.backends._aten._pointwise import fused
from torchlean.backends._aten._settings import fixed_order
from torchlean.backends._determinism import is_deterministic
from torchlean.ops._windows import offsets
from torchlean.storage._scalars import is_discrete, kind


def _matmul(site: Site, left: Term, right: Term) -> Term:
    if is_discrete(site.dtype):
        return site.call(_integer_product, left, right, site.shape)
    return site.call(torch.matmul, left, right, is_product=True)


def _integer_product(left: Tensor, right: Tensor, shape: Shape) -> Tensor:
    """cuBLAS has none."""
    left = left if left.ndim > 1 else left.unsqueeze(0)
    right = right if right.ndim > 1 else right.unsqueeze(1)
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])  # type: ignore[no-untyped-call]
    total = left.new_zeros((*batch, left.shape[-2], right.shape[-1]))
    for term in range(left.shape[-1]):
        total += left.narrow(-1, term, 1) * right.narrow(-2, term, 1)
    return total.reshape(shape)


def _gemm(site: Site, left: Term, right: Term, bias: Term | None = None) -> Term | None:
    # BLAS does not read what it multiplies by zero, so a NaN there would be lost.
    if bias is None or not (site["alpha"] and site["beta"]):
        return None
    left = left.T if site["transpose_a"] else left
    right = right.T if site["transpose_b"] else right
    return site.call(_addmm, bias, left, right, site["alpha"], site["beta"], is_product=True)


def _addmm(bias: Tensor, left: Tensor, right: Tensor, alpha: float, beta: float) -> Tensor:
    return torch.addmm(bias, left, right, alpha=alpha, beta=beta)


def _reduction(function: Any) -> Rule:
    """To PyTorch, no axes means all of them."""
    return lambda site, x: site.call(function, x, tuple(site["axes"]), True) if site["axes"] else x


def _sum(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    return torch.sum(x, axes, keepdim, dtype=x.dtype)


def _max(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    largest = torch.amax(x, axes, keepdim)
    return largest.add_(0) if x.is_floating_point() else largest


def _argmax(site: Site, x: Term) -> Term:
    return site.call(
        torch.argmax, x.to("uint8") if kind(x.dtype) == "b" else x, *site["axes"], True
    )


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


def _scatter_add(site: Site, values: Term, indices: Term) -> Term:
    batch, rows, width = site.shape
    flat = flat_indices(site, indices, rows)
    terms = values.reshape(flat.shape + row_shape(width))
    shape = (batch * rows, *row_shape(width))
    return site.call(summed_into, shape[0], flat, terms, shape=shape).reshape(site.shape)


def _overlap_add(site: Site, windows: Term) -> Term:
    shape, pairs = site.shape, list(offsets(windows.shape, site.attributes))

    def run(x: Tensor) -> Tensor:
        total = x.new_zeros(shape)
        for offset, slices in pairs:
            total[slices].add_(x[offset])
        return total

    return site.call(run, windows)


RULES: dict[str, Rule] = {
    "matmul": _matmul,
    "gemm": fused(_gemm),
    "sum": _reduction(_sum),
    "mean": fused(_reduction(torch.mean)),
    "max": _reduction(_max),
    "argmax": _argmax,
    "top_k_mask": lambda site, x: site.call(_top_k_mask, x, site["k"]),
    "scatter_add": _scatter_add,
    "overlap_add": _overlap_add,
}
