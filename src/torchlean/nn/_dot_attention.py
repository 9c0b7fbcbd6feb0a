"""Scaled dot-product attention."""

import math
from typing import Any

from torchlean.nn._checks import require, require_shape
from torchlean.nn._masks import attention_weights
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """softmax(query·keyᵀ·scale)·value, for shapes (…, L, E), (…, S, E) and (…, S, V).

    A Boolean `attn_mask` is true where a query may look; one of floats is added to the scores.
    A query that may look nowhere gives 0. `scale` is 1/√E unless given.
    """
    weights, values = weights_and_values(query, key, value, attn_mask, is_causal, scale)
    return weights @ values


def weights_and_values(
    query: Any, key: Any, value: Any, attn_mask: Any, is_causal: bool, scale: float | None
) -> tuple[Tensor, Tensor]:
    owner = "scaled_dot_product_attention"
    q, k, v = tensor(query)._floating()._unified(key, value)
    # PyTorch has a dropout probability in this place.
    require(owner, isinstance(is_causal, bool), f"is_causal must be a bool, not {is_causal!r}")
    require_shape(owner, ("...", "L", "E"), query=q)
    require_shape(owner, ("...", "S", q.shape[-1]), key=k)
    require_shape(owner, ("...", k.shape[-2], "V"), value=v)
    scores = (q * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)) @ k.mT
    return attention_weights(scores, attn_mask, is_causal), v
