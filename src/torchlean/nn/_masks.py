"""Boolean masks, and softmax under one."""

import math
from typing import Any

import numpy as np

from torchlean._errors import located
from torchlean._types import Shape
from torchlean.nn._checks import require, require_counts
from torchlean.ops._shapes import broadcast, normal_axis
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind, type_name


def masked_softmax(input: Any, mask: Any, dim: int = -1) -> Tensor:
    """Softmax over the entries where `mask` is true. The rest, whole rows too, are exactly 0."""
    x, allowed = tensor(input)._floating(), tensor(mask)
    problem = f"the mask must be Boolean, not {type_name(allowed.dtype)}"
    require("masked_softmax", kind(allowed.dtype) == "b", problem)
    require_broadcasts("masked_softmax", "the mask", allowed, x.shape)
    allowed = allowed.reshape((1,) * (x.ndim - allowed.ndim) + allowed.shape)
    axis = normal_axis(dim, x.ndim)
    # A row of −∞ alone would give NaN, and so would its derivative.
    filler = x._like(-math.inf).where(allowed.any(axis, True), 0)
    return x.where(allowed, filler).softmax(axis).where(allowed, 0)


def top_k_mask(input: Any, k: int, dim: int = -1) -> Tensor:
    """True at the `k` largest along `dim`. Of equals, the lower index wins."""
    require_counts("top_k_mask", 0, k=k)
    return tensor(input).transpose(dim, -1)._op("top_k_mask", k=int(k)).transpose(dim, -1)


def attention_weights(scores: Tensor, mask: Any, is_causal: bool) -> Tensor:
    """Softmax over the keys. `mask` is true where allowed, or else is added to the scores."""
    past = np.tri(scores.shape[-2], scores.shape[-1], dtype=np.bool_) if is_causal else None
    if mask is None:
        return (scores if past is None else scores.where(past, -math.inf)).softmax(-1)
    allowed = tensor(mask)
    require_mask_type("attention", allowed)
    require_broadcasts("attention", "the mask", allowed, scores.shape)
    if kind(allowed.dtype) == "f":
        scores, allowed = scores + allowed.to(scores.dtype), allowed != -math.inf
    return masked_softmax(scores, allowed if past is None else allowed & past)


def require_mask_type(owner: object, mask: Tensor) -> None:
    problem = f"a mask must be Boolean or of floats, not {type_name(mask.dtype)}"
    require(owner, kind(mask.dtype) in "bf", problem)


def require_broadcasts(owner: str, name: str, item: Tensor, shape: Shape) -> None:
    with located(owner):
        fits = broadcast(item.shape, shape) == shape
    require(owner, fits, f"{name}, of shape {list(item.shape)}, does not fit {list(shape)}")
