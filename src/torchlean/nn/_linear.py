"""The dense layer."""

import math
from typing import Any

from torchlean._errors import InputError
from torchlean.nn._checks import require_counts
from torchlean.nn._draws import filled, xavier
from torchlean.nn._module import Module
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def linear(input: Any, weight: Any, bias: Any = None) -> Tensor:
    """input (…, in) times the transpose of weight (out, in), plus bias (out)."""
    weight, x, *rest = tensor(weight)._unified(input, *([] if bias is None else [bias]))
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        shapes = f"{list(x.shape)} does not fit a weight of shape {list(weight.shape)}"
        raise InputError(f"linear: an input of shape {shapes}")
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    result = rows._op(
        "gemm", weight, *rest, alpha=1.0, beta=1.0, transpose_a=False, transpose_b=True
    )
    return result.reshape(*x.shape[:-1], weight.shape[0])


class Linear(Module):
    """Its weight starts Xavier-uniform, and its bias at zero."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        require_counts(self, in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = xavier(out_features, in_features)
        self.bias = filled((out_features,), 0, bias)

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
