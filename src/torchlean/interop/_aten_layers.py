"""The ATen ops behind PyTorch's layers. Each that we have an op for stays one node."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from torchlean._types import Shape
from torchlean.interop import _aten_kernels as kernels
from torchlean.nn._activations import gelu, silu, softplus
from torchlean.nn._cells import Cell, Product, elman, gru, lstm, unrolled
from torchlean.nn._convolution import conv, conv_transpose
from torchlean.nn._linear import linear
from torchlean.nn._masks import attention_weights
from torchlean.nn._pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    avg_pool_parts,
    max_pool,
)
from torchlean.ops import _recipes as recipes
from torchlean.runtime._tensor import Tensor

Entry = Callable[..., Any]


def _sizes(given: Any, rank: int) -> Any:
    """ATen lets one size stand for every axis, and none for the default."""
    if not isinstance(given, list):
        return given
    return tuple(given * rank if len(given) == 1 else given) or None


def _spatial(function: Entry, rank: int) -> Entry:
    return lambda *arguments: function(*(_sizes(argument, rank) for argument in arguments))


def _convolution(x: Tensor, weight: Tensor, *options: Any) -> Tensor:
    given = (_sizes(option, weight.ndim - 2) for option in options)
    bias, stride, padding, dilation, transposed, extra, groups = given
    if transposed:
        return conv_transpose(x, weight, bias, stride, padding, extra, groups, dilation)
    return conv(x, weight, bias, stride, padding, dilation, groups)


def _avg_pool(x: Tensor, *options: Any) -> Tensor:
    pooled, correction = avg_pool_parts(x, *options[:5])
    if any(options[5:]):  # a divisor of its own
        correction = np.array(math.prod(options[0]) / options[5])
    return pooled if correction is None else recipes.rescaled_mean(pooled, correction)


def _adaptive_avg_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    rank = len(size)
    layer = (AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d)[rank - 1]
    pooled = layer(tuple(size)).forward(x)
    is_one_node = rank == 1 or not any(map(operator.mod, x.shape[-rank:], size))
    return pooled if is_one_node else kernels.window_mean(pooled, x, rank)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> list[Tensor]:
    given = ((weight, np.ones), (bias, np.zeros))
    return [x._like(make(shape)) if item is None else item.reshape(shape) for item, make in given]


def _layer_norm(x: Tensor, shape: Shape, weight: Any, bias: Any, eps: float, *_: Any) -> Tensor:
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    return x._op("normalize", *_affine(x, weight, bias, tuple(shape)), axes=axes, eps=eps)


def _group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float, *_: Any) -> Tensor:
    split = groups, x.shape[1] // groups
    grouped = x.reshape(x.shape[0], *split, math.prod(x.shape[2:]))
    affine = _affine(x, weight, bias, (*split, 1))
    return grouped._op("normalize", *affine, axes=(2, 3), eps=eps).reshape(x.shape)


def _channel_norm(*shared_axes: int) -> Entry:
    def entry(x: Tensor, weight: Any, bias: Any, *options: Any) -> Tensor:
        mean, variance, own_statistics, _, eps = options[:5]
        if not own_statistics:
            affine = _affine(x, weight, bias, mean.shape)
            return x._op("batch_norm", *affine, mean, variance, eps=eps)
        affine = _affine(x, weight, bias, (x.shape[1], *[1] * (x.ndim - 2)))
        return x._op("normalize", *affine, axes=(*shared_axes, *range(2, x.ndim)), eps=eps)

    return entry


_batch_norm = _channel_norm(0)


def _attention(*arguments: Any, scale: float | None = None, enable_gqa: bool = False) -> Tensor:
    query, key, value, mask, _, is_causal = arguments
    if enable_gqa:
        heads = np.arange(query.shape[-3]) * key.shape[-3] // query.shape[-3]
        key, value = key[..., heads, :, :], value[..., heads, :, :]
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    scores = recipes.attention_scores((query * scale) @ key.mT, query, key, scale)
    result: Tensor = attention_weights(scores, mask, is_causal) @ value
    return recipes.attention_result(result, cast(Tensor, value))


def _embedding(weight: Tensor, indices: Tensor, *_: Any) -> Tensor:
    rows = weight.unsqueeze(0)._op("gather", indices.to("int64").reshape(1, -1))
    return rows.reshape(*indices.shape, weight.shape[1])


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    # Beyond the default threshold, float32 cannot tell softplus from the identity.
    smooth = softplus(x, beta)
    if threshold < 20:
        return x.where(x * beta > threshold, smooth)
    return kernels.softplus(smooth, x, beta, threshold)


def elu(x: Tensor, alpha: float, scale: float, rate: float) -> Tensor:
    if rate == 1:
        unscaled = x._op("elu", alpha=float(alpha))
    else:
        unscaled = x.where(x > 0, ((x.clamp(max=0) * rate).exp() - 1) * alpha)
    return unscaled if scale == 1 else unscaled * scale


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return x._op("leaky_relu", alpha=float(slope))


def _lstm_product(terms: int, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    part = kernels.gate_part(linear(x, weight, bias), x, weight, terms)
    return kernels.gate_bias(part, bias, terms)


def _lstm(x: Tensor, start: Any, flat: Sequence[Tensor], *options: Any) -> Any:
    terms = 2 * max(weight.shape[-1] for weight in flat if weight.ndim == 2) + 2
    product = partial(_lstm_product, terms)
    return _recurrent(partial(lstm, product=product), product)(x, start, flat, *options)


def _recurrent(cell: Cell, product: Product = linear) -> Entry:
    def entry(x: Tensor, start: Any, flat: Sequence[Tensor], *options: Any) -> list[Tensor]:
        biased, layers, _, _, bidirectional, batch_first = options
        each = len(flat) // (layers * (1 + bidirectional))
        given = (list(flat[at : at + each]) for at in range(0, len(flat), each))
        # PyTorch leaves out the biases and the projection that a layer lacks.
        weights = [[*row[:2], *[None] * 2 * (not biased), *row[2:], None][:5] for row in given]
        starts, x = start if isinstance(start, list) else [start], x.transpose(0, int(batch_first))
        outputs, *ends = unrolled(cell, x, starts, weights, 1 + bidirectional, product=product)
        return [outputs.transpose(0, int(batch_first)), *ends]

    return entry


LAYERS: dict[str, Entry] = {
    **{f"conv{rank}d": _spatial(conv, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": _spatial(conv_transpose, rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": _spatial(max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": _spatial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": _adaptive_avg_pool for rank in (1, 2, 3)},
    # The importer has refused dropout in training mode.
    **dict.fromkeys(["dropout", "feature_dropout", "alpha_dropout"], lambda x, *_: x),
    **dict.fromkeys(["softmax", "_softmax"], lambda x, dim, *_: x.softmax(dim)),
    **dict.fromkeys(["log_softmax", "_log_softmax"], lambda x, dim, *_: x.log_softmax(dim)),
    # The statistics that these also return are left out.
    "_native_batch_norm_legit.no_stats": lambda *a: [_batch_norm(*a[:3], None, None, *a[3:])],
    "_native_batch_norm_legit_no_training": lambda *a: [_batch_norm(*a[:5], False, *a[5:])],
    "batch_norm": _batch_norm,
    "convolution": _convolution,
    "elu": elu,
    "embedding": _embedding,
    "gelu": gelu,
    "group_norm": _group_norm,
    "gru.input": _recurrent(gru),
    "hardtanh": Tensor.clamp,
    "instance_norm": _channel_norm(),
    "layer_norm": _layer_norm,
    "leaky_relu": _leaky_relu,
    "linear": linear,
    "lstm.input": _lstm,
    "rnn_relu.input": _recurrent(partial(elman, "relu")),
    "rnn_tanh.input": _recurrent(partial(elman, "tanh")),
    "scaled_dot_product_attention": _attention,
    "silu": silu,
    "softplus": _softplus,
}
