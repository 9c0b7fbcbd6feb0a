"""Multi-head attention."""

import math
from typing import Any

from torchlean.nn._checks import (
    require,
    require_counts,
    require_divides,
    require_shape,
    require_share,
)
from torchlean.nn._dot_attention import scaled_dot_product_attention
from torchlean.nn._draws import filled, normal, xavier
from torchlean.nn._dropout import Dropout
from torchlean.nn._embedding import RotaryPositions
from torchlean.nn._linear import Linear, linear
from torchlean.nn._masks import attention_weights, require_mask_type
from torchlean.nn._module import Module
from torchlean.runtime._functions import cat, tensor, zeros
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind


class MultiheadAttention(Module):
    """Takes (L, N, E), or (N, L, E) if `batch_first`, or (L, E).

    `rotary` turns the queries and the keys of each head.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        *,
        rotary: RotaryPositions | None = None,
    ) -> None:
        kdim, vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        require_counts(self, embed_dim=embed_dim, num_heads=num_heads, kdim=kdim, vdim=vdim)
        require_divides(self, num_heads=num_heads, embed_dim=embed_dim)
        require_share(self, dropout=dropout)
        self.embed_dim, self.num_heads, self.kdim, self.vdim = embed_dim, num_heads, kdim, vdim
        self.head_dim = embed_dim // num_heads
        self.batch_first, self.add_zero_attn = batch_first, add_zero_attn
        fits = rotary is None or rotary.head_dim == self.head_dim
        require(self, fits, f"rotary must have a head_dim of {self.head_dim}")
        packed = kdim == vdim == embed_dim
        self.in_proj_weight = xavier(3 * embed_dim, embed_dim) if packed else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if packed else xavier(embed_dim, size) for size in (embed_dim, kdim, vdim)
        )
        self.in_proj_bias = filled((3 * embed_dim,), 0, bias)
        self.bias_k, self.bias_v = (
            normal((1, 1, embed_dim), embed_dim**-0.5) if add_bias_kv else None for _ in "kv"
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        self.weight_dropout, self.rotary = Dropout(dropout), rotary

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the weights if asked. A Boolean mask is true where looking is barred.

        `is_causal` needs no `attn_mask`, and applies on top of one.
        """
        batched = query.ndim != 2
        q, k, v = self._projected(query, key, value)
        mask = self._bias(q, k.shape[2], attn_mask, key_padding_mask, batched)
        extras = self._extra_keys(q)
        if extras:
            problem = "give a causal attn_mask instead of is_causal when keys are added"
            require(self, not is_causal or attn_mask is not None, problem)
            k, v = (cat(parts, 2) for parts in zip((k, v), *extras, strict=True))
            mask, is_causal = None if mask is None else mask._padded([(0, len(extras))]), False
        weights = None
        if need_weights or self.weight_dropout._active:
            scores = (q * self.head_dim**-0.5) @ k.mT
            weights = self.weight_dropout(attention_weights(scores, mask, is_causal))
            heads = weights @ v
        else:
            heads = scaled_dot_product_attention(q, k, v, mask, bool(is_causal))
        order = (0, 2, 1, 3) if self.batch_first or not batched else (2, 0, 1, 3)
        output = self.out_proj(heads.permute(order).flatten(2))
        if weights is None or not need_weights:
            return output if batched else output.squeeze(0), None
        weights = weights.mean(1) if average_attn_weights else weights
        return (output, weights) if batched else (output.squeeze(0), weights.squeeze(0))

    def _projected(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """Each as (N, heads, length, head_dim)."""
        batched = query.ndim != 2

        def layout(batch: int | str, length: str) -> tuple[int | str, ...]:
            both = (batch, length) if self.batch_first else (length, batch)
            return both if batched else (length,)

        require_shape(self, (*layout("N", "L"), self.embed_dim), query=query)
        require_shape(self, (*layout(query.shape[not self.batch_first], "S"), self.kdim), key=key)
        require_shape(self, (*key.shape[:-1], self.vdim), value=value)
        weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        if self.in_proj_weight is not None:
            # The weight is split rather than the product, which is larger in training.
            weights = self.in_proj_weight.chunk(3)
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        projected = map(linear, (query, key, value), weights, biases)
        q, k, v = (
            self._heads(x if batched else x.unsqueeze(0), self.batch_first or not batched)
            for x in projected
        )
        return [q, k, v] if self.rotary is None else [self.rotary(q), self.rotary(k), v]

    def _heads(self, x: Tensor, batch_first: bool) -> Tensor:
        split = x.reshape(*x.shape[:2], self.num_heads, self.head_dim)
        return split.permute((0, 2, 1, 3) if batch_first else (1, 2, 0, 3))

    def _extra_keys(self, q: Tensor) -> list[tuple[Tensor, ...]]:
        shape = (len(q), self.num_heads, 1, self.head_dim)
        learned: Any = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        extras = [tuple(self._heads(x, True).expand(shape) for x in pair) for pair in learned]
        if self.add_zero_attn:
            extras.append((zeros(shape, dtype=q.dtype),) * 2)
        return extras

    def _bias(
        self, q: Tensor, keys: int, attn_mask: Any, padding: Any, batched: bool
    ) -> Tensor | None:
        """Both masks as one term of the scores."""
        total = None
        batch, heads, queries, _ = q.shape
        if attn_mask is not None:
            total = self._additive(attn_mask, q)
            leading = (batch * heads,) if total.ndim == 3 else ()
            require_shape(self, (*leading, queries, keys), attn_mask=total)
            total = total.reshape(batch, heads, queries, keys) if leading else total
        if padding is not None:
            term = self._additive(padding, q)
            require_shape(self, (batch, keys) if batched else (keys,), key_padding_mask=term)
            term = term.reshape(batch, 1, 1, keys)
            total = term if total is None else total + term
        return total

    def _additive(self, given: Any, like: Tensor) -> Tensor:
        mask = tensor(given)
        require_mask_type(self, mask)
        return like._like(-math.inf).where(mask, 0) if kind(mask.dtype) == "b" else mask
