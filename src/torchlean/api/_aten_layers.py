"""The ATen ops behind PyTorch's layers. Each that we have an op for stays one node."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.nn._activations import gelu, silu, softplus
from torchlean.nn._cells import Cell, elman, gru, lstm, unrolled
from torchlean.nn._convolution import conv, conv_transpose
from torchlean.nn._dot_attention import scaled_dot_product_attention
from torchlean.nn._linear import linear
from torchlean.nn._pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    avg_pool,
    max_pool,
)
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
    if any(options[5:]):
        raise InputError("divisor_override is not supported")
    return avg_pool(x, *options[:5])


def _adaptive_avg_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    layer = (AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d)[len(size) - 1]
    return layer(tuple(size)).forward(x)


def _resized(x: Tensor, size: Any, factors: Any, resample: Entry) -> Tensor:
    """`resample` gets an axis, its new size, and the distance between samples."""
    for axis, length in enumerate(x.shape[2:], 2):
        count = int(length * factors[axis - 2]) if size is None else size[axis - 2]
        spacing = 1 / factors[axis - 2] if size is None else length / count
        x = x if count == length else resample(x, axis, count, spacing)
    return x


def _samples(x: Tensor, axis: int, positions: Array) -> Tensor:
    return x[(*[slice(None)] * axis, np.minimum(positions.astype(int), x.shape[axis] - 1))]


def _nearest(x: Tensor, axis: int, count: int, spacing: float) -> Tensor:
    # In float32, as PyTorch finds them.
    return _samples(x, axis, np.arange(count, dtype=np.float32) * np.float32(spacing))


def _interpolated(x: Tensor, size: Any, align_corners: bool, factors: Any) -> Tensor:
    def resample(x: Tensor, axis: int, count: int, spacing: float) -> Tensor:
        centres = np.maximum((np.arange(count) + 0.5) * spacing - 0.5, 0)
        positions = np.linspace(0, x.shape[axis] - 1, count) if align_corners else centres
        share = (positions % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
        return _samples(x, axis, positions) * (1 - share) + _samples(x, axis, positions + 1) * share

    return _resized(x, size, factors, resample)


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
    return scaled_dot_product_attention(query, key, value, mask, is_causal, scale)


def _embedding(weight: Tensor, indices: Tensor, *_: Any) -> Tensor:
    rows = weight.unsqueeze(0)._op("gather", indices.to("int64").reshape(1, -1))
    return rows.reshape(*indices.shape, weight.shape[1])


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    # Beyond the default threshold, float32 cannot tell softplus from the identity.
    smooth = softplus(x, beta)
    return smooth if threshold >= 20 else x.where(x * beta > threshold, smooth)


def _elu(x: Tensor, alpha: float, scale: float, rate: float) -> Tensor:
    if rate == 1:
        unscaled = x._op("elu", alpha=float(alpha))
    else:
        unscaled = x.where(x > 0, ((x.clamp(max=0) * rate).exp() - 1) * alpha)
    return unscaled if scale == 1 else unscaled * scale


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return x._op("leaky_relu", alpha=float(slope))


def _recurrent(cell: Cell) -> Entry:
    def entry(x: Tensor, start: Any, flat: Sequence[Tensor], *options: Any) -> list[Tensor]:
        biased, layers, _, _, bidirectional, batch_first = options
        each = len(flat) // (layers * (1 + bidirectional))
        given = (list(flat[at : at + each]) for at in range(0, len(flat), each))
        # PyTorch leaves out the biases and the projection that a layer lacks.
        weights = [[*row[:2], *[None] * 2 * (not biased), *row[2:], None][:5] for row in given]
        starts, x = start if isinstance(start, list) else [start], x.transpose(0, int(batch_first))
        outputs, *ends = unrolled(cell, x, starts, weights, 1 + bidirectional)
        return [outputs.transpose(0, int(batch_first)), *ends]

    return entry


LAYERS: dict[str, Entry] = {
    **{f"conv{rank}d": _spatial(conv, rank) for rank in (1, 2, 3)},
    **{f"conv_transpose{rank}d": _spatial(conv_transpose, rank) for rank in (1, 2, 3)},
    **{f"max_pool{rank}d": _spatial(max_pool, rank) for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d": _spatial(_avg_pool, rank) for rank in (1, 2, 3)},
    **{f"adaptive_avg_pool{rank}d": _adaptive_avg_pool for rank in (1, 2, 3)},
    **{f"upsample_nearest{n}d.vec": partial(_resized, resample=_nearest) for n in (1, 2, 3)},
    **{f"upsample_{kind}.vec": _interpolated for kind in ("linear1d", "bilinear2d", "trilinear3d")},
    # The importer has refused dropout in training mode.
    **dict.fromkeys(["dropout", "feature_dropout", "alpha_dropout"], lambda x, *_: x),
    **dict.fromkeys(["softmax", "_softmax"], lambda x, dim, *_: x.softmax(dim)),
    **dict.fromkeys(["log_softmax", "_log_softmax"], lambda x, dim, *_: x.log_softmax(dim)),
    # The statistics that these also return are left out.
    "_native_batch_norm_legit.no_stats": lambda *a: [_batch_norm(*a[:3], None, None, *a[3:])],
    "_native_batch_norm_legit_no_training": lambda *a: [_batch_norm(*a[:5], False, *a[5:])],
    "batch_norm": _batch_norm,
    "convolution": _convolution,
    "elu": _elu,
    "embedding": _embedding,
    "gelu": gelu,
    "group_norm": _group_norm,
    "gru.input": _recurrent(gru),
    "hardtanh": Tensor.clamp,
    "instance_norm": _channel_norm(),
    "layer_norm": _layer_norm,
    "leaky_relu": _leaky_relu,
    "linear": linear,
    "lstm.input": _recurrent(lstm),
    "rnn_relu.input": _recurrent(partial(elman, "relu")),
    "rnn_tanh.input": _recurrent(partial(elman, "tanh")),
    "scaled_dot_product_attention": _attention,
    "silu": silu,
    "softplus": _softplus,
}
