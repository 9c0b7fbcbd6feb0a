"""Matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

from torchlean._types import Shape
from torchlean.backends._aten._calls import Pending, Rule, Site
from torchlean.backends._aten._pointwise import fused
from torchlean.storage._scalars import FLOAT32, is_discrete

_ONEDNN_LINEAR: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
_CAPABILITIES: Any = getattr(torch.cpu, "get_capabilities", dict)()
_PROCESSOR: str = _CAPABILITIES.get("cpu_name", "")
_ONEDNN_FROM = 2**21
"""Multiplications, below which setting oneDNN up costs more than it saves."""


def _matmul(site: Site, left: Pending, right: Pending) -> Pending:
    if is_discrete(site.dtype):
        return site.call(_integer_product, left, right, site.shape)
    if _suits_onednn(site, left, right):
        return site.call(_by_onednn, left, right, None, is_product=True)
    return site.call(torch.matmul, left, right, is_product=True)


def _gemm(site: Site, left: Pending, right: Pending, bias: Pending | None = None) -> Pending | None:
    alpha, beta = site["alpha"], site["beta"]
    # BLAS does not read what it multiplies by zero, so a NaN there would be lost.
    if bias is None or not (alpha and beta):
        return None
    left = left.T if site["transpose_a"] else left
    right = right.T if site["transpose_b"] else right
    if alpha == beta == 1 and bias.shape == site.shape[1:] and _suits_onednn(site, left, right):
        return site.call(_by_onednn, left, right, bias, is_product=True)
    return site.call(_addmm, bias, left, right, alpha, beta, is_product=True)


def _addmm(bias: Tensor, left: Tensor, right: Tensor, alpha: float, beta: float) -> Tensor:
    return torch.addmm(bias, left, right, alpha=alpha, beta=beta)


def _suits_onednn(site: Site, left: Pending, right: Pending) -> bool:
    """PyTorch's `matmul` calls MKL, which leaves AVX-512 unused on processors not Intel's."""
    if "Intel" in _PROCESSOR:
        return False
    usable = _ONEDNN_LINEAR is not None and site.lowering.device.name == "cpu"
    matrices = site.dtype == FLOAT32 and left.ndim >= right.ndim == 2
    return usable and matrices and math.prod(site.shape) * right.shape[0] >= _ONEDNN_FROM


def _by_onednn(left: Tensor, right: Tensor, bias: Tensor | None) -> Any:
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return _ONEDNN_LINEAR(left, weight, None if bias is None else bias.contiguous(), "none", [], "")


def _integer_product(left: Tensor, right: Tensor, shape: Shape) -> Tensor:
    """cuBLAS has none."""
    left = left if left.ndim > 1 else left.unsqueeze(0)
    right = right if right.ndim > 1 else right.unsqueeze(1)
    batch = shape[: max(left.ndim, right.ndim) - 2]
    total = left.new_zeros((*batch, left.shape[-2], right.shape[-1]))
    for term in range(left.shape[-1]):
        total += left.narrow(-1, term, 1) * right.narrow(-2, term, 1)
    return total.reshape(shape)


RULES: dict[str, Rule] = {"matmul": _matmul, "gemm": fused(_gemm)}
