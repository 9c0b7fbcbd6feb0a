"""The ATen ops of rarer layers and functions, each in the steps that its kernel takes."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.interop._aten_layers import elu
from torchlean.ops import _recipes as recipes
from torchlean.ops._shapes import normal_axis, numbered
from torchlean.ops._windows import fold, positions
from torchlean.runtime._functions import stack, tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import INT64, is_discrete, kind

_REDUCTIONS = ("none", "mean", "sum")


def _fixed(x: Tensor) -> Array | None:
    return None if x._storage is None else x.numpy()


def _over(function: Callable[..., Tensor], x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    axes = x._axes(None if dim == [] else dim)
    found = function(x, axes)
    return found if keepdim else found.squeeze(axes)


def _norm(x: Tensor, power: float, dim: Any, keepdim: bool) -> Tensor:
    return _over(lambda x, axes: recipes.vector_norm(x, power, axes), x, dim, keepdim)


def _product(x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    return _over(recipes.product, x.to(INT64) if is_discrete(x.dtype) else x, dim, keepdim)


def _moments(name: str, x: Tensor, dim: Any, correction: Any = None, keepdim: bool = False) -> Any:
    lost = 1 if correction is None else correction
    spread = getattr(x, name)(dim or None, keepdim, correction=lost)
    # It keeps a running mean, in float64 on a CPU.
    return spread, x.mean(dim or None, keepdim)


def _logarithm(base: float, x: Tensor) -> Tensor:
    found = x.log() / math.log(base)
    return recipes.noted(found, found, rank=0, constants=2)


def _rrelu(x: Tensor, least: float, most: float, training: bool, *_: Any) -> Tensor:
    if training:
        raise InputError("it draws its slopes at random, as in training; call .eval() first")
    return x._op("leaky_relu", alpha=(least + most) / 2)


def _without_nan(x: Tensor, nan: Any, above: Any, below: Any) -> Tensor:
    if kind(x.dtype) != "f":
        return x
    largest = float(np.finfo(np.dtype(x.dtype)).max)
    found = x.masked_fill(x > largest, above) if above is not None else x
    found = found.masked_fill(x < -largest, below) if below is not None else found
    return found.masked_fill(recipes.is_nan(x), nan or 0)._op("note_saturated")


def _largest_in_windows(x: Tensor, windows: Sequence[Array]) -> list[Tensor]:
    """Values and flat indices. Each of the last axes has a table (positions, taps) of places."""
    rank = len(windows)
    spread = (
        table.reshape([n if at == axis else 1 for n in table.shape for at in range(rank)])
        for axis, table in enumerate(windows)
    )
    places = numbered(x.shape[-rank:])[tuple(spread)]
    places = places.reshape(*places.shape[:rank], -1)
    rivals = x.flatten(-rank)[..., places]
    winners = tensor(places).expand(rivals.shape).gather(-1, rivals.argmax(-1, True))
    return [rivals.max(-1), winners.squeeze(-1)]


def _adaptive_max_pool(x: Tensor, size: Sequence[int]) -> list[Tensor]:
    tables = []
    for length, count in zip(x.shape[-len(size) :], size, strict=True):
        starts, stops = (
            np.arange(count) * length // count,
            -(-np.arange(1, count + 1) * length // count),
        )
        taps = starts[:, None] + np.arange((stops - starts).max())
        tables.append(np.minimum(taps, stops[:, None] - 1))
    return _largest_in_windows(x, tables)


def _max_pool(rank: int, x: Tensor, *options: Any) -> list[Tensor]:
    *given, rounds_up = options
    kernel, stride, padding, dilation = (list(item or given[0]) * rank for item in given)
    tables = []
    for length, k, s, p, d in zip(x.shape[-rank:], kernel, stride, padding, dilation, strict=False):
        starts = np.arange(-p, length + p - (k - 1) * d + (s - 1) * rounds_up, s)
        taps = starts[starts < length, None] + np.arange(k) * d
        is_inside = (taps >= 0) & (taps < length)
        # Padding gives way to the first element that is in the window.
        first = np.take_along_axis(taps, is_inside.argmax(1, keepdims=True), 1)
        tables.append(np.where(is_inside, taps, first))
    return _largest_in_windows(x, tables)


def _unpool(x: Tensor, indices: Tensor, size: Sequence[int], *_: Any) -> Tensor:
    rank = len(size)
    blank = x._like(np.zeros((*x.shape[:-rank], math.prod(size))))
    found = _scatter("none", blank, -1, indices.flatten(-rank), x.flatten(-rank))
    return found.reshape(*x.shape[:-rank], *size)


def _fold(x: Tensor, size: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Tensor:
    geometry = {
        "stride": tuple(stride),
        "dilation": tuple(dilation),
        "padding": tuple((margin, margin) for margin in padding),
    }
    counts = positions(tuple(size), tuple(kernel), geometry)
    return fold(x.reshape(*x.shape[:-2], -1, *kernel, *counts), tuple(size), geometry)


def _bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    partly = a.unsqueeze(-2).unsqueeze(-2) @ weight
    found = (partly @ b.unsqueeze(-2).unsqueeze(-1)).squeeze((-1, -2))
    return found if bias is None else found + bias


def _diagonal(x: Tensor, offset: int, one: int, other: int) -> Tensor:
    places = np.diagonal(numbered(x.shape), offset, one, other)
    return x.flatten()[places]


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    axis = normal_axis(dim, x.ndim)
    taps = np.arange(0, x.shape[axis] - size + 1, step)[:, None] + np.arange(size)
    windows = x[(*[slice(None)] * axis, taps)]
    return windows.permute(*range(axis + 1), *range(axis + 2, windows.ndim), axis + 1)


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    return x.flatten()[np.roll(numbered(x.shape), shifts, dims or None)]


def _scatter(reduction: str, x: Tensor, dim: int, indices: Tensor, source: Any) -> Tensor:
    places = recipes.places_along(x, normal_axis(dim, x.ndim), indices)
    is_tensor = isinstance(source, Tensor)
    values = source[tuple(map(slice, indices.shape))] if is_tensor else x._like(source)
    return recipes.scattered(x, places, _fixed(places), values, reduction)


def _scatter_reduce(*arguments: Any, include_self: bool = True) -> Tensor:
    *given, name = arguments
    names = {"sum": "add", "amax": "max", "amin": "min"}
    if not include_self or name not in names:
        raise InputError("only sum, amax and amin with include_self are supported")
    return _scatter(names[name], *given)


def _index_put(x: Tensor, keys: Sequence[Tensor | None], values: Tensor, adds: bool) -> Tensor:
    masks = [
        key for key in keys if key is not None and kind(key.dtype) == "b" and _fixed(key) is None
    ]
    if masks:
        if len(keys) > 1 or values.numel() > 1:
            raise InputError("its shape depends on values, and a graph's shapes are fixed")
        mask = masks[0].reshape(*masks[0].shape, *[1] * (x.ndim - masks[0].ndim))
        return (x + values.reshape(()) if adds else values.reshape(())).where(mask, x)
    places = tensor(numbered(x.shape))[tuple(slice(None) if key is None else key for key in keys)]
    spare = values.ndim - places.ndim
    shaped = values.reshape(values.shape[spare:]) if spare > 0 else values
    return recipes.scattered(x, places, _fixed(places), shaped, "add" if adds else "none")


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """Of equals, PyTorch's CPU kernel keeps the order too."""
    return recipes.first_in_order(x, x.shape[dim], dim, descending)


def _top_k(x: Tensor, count: int, dim: int, largest: bool, is_sorted: bool) -> list[Tensor]:
    if not is_sorted:
        raise InputError("sorted=False leaves the order open, and is not supported")
    values, indices = recipes.first_in_order(x, count, dim, largest)
    # The kernel may give any of several equals.
    open_order = recipes.uncovered(indices.to(x.dtype), "aten.topk's indices")
    return [values, open_order]


def _negative_log_likelihood(x: Tensor, labels: Tensor, weight: Any, way: int, ignored: int) -> Any:
    rows, classes = (x.unsqueeze(0), labels.reshape(1)) if x.ndim == 1 else (x, labels)
    loss = recipes.negative_log_likelihood(rows, classes, weight, _REDUCTIONS[way], ignored)
    return [loss.reshape(labels.shape) if way == 0 else loss]


FURTHER: dict[str, Callable[..., Any]] = {
    **{f"adaptive_max_pool{rank}d": _adaptive_max_pool for rank in (1, 2, 3)},
    **{f"max_pool{rank}d_with_indices": partial(_max_pool, rank) for rank in (1, 2, 3)},
    **{f"max_unpool{rank}d": _unpool for rank in (2, 3)},
    **{f"{name}_mean.correction": partial(_moments, name) for name in ("std", "var")},
    **{f"log{base}": partial(_logarithm, base) for base in (2, 10)},
    **dict.fromkeys(["scatter.src", "scatter.value"], partial(_scatter, "none")),
    **dict.fromkeys(["nll_loss_forward", "nll_loss2d_forward"], _negative_log_likelihood),
    "bilinear": _bilinear,
    "celu": lambda x, alpha: elu(x, alpha, 1, 1 / alpha),
    "col2im": _fold,
    "diagonal": _diagonal,
    "erfc": lambda x: 1 - x.erf(),
    "exp2": lambda x: 2.0 ** x._floating(),
    "fmod": lambda a, b: recipes.truncated_remainder(*a._unified(b)),
    "frac": lambda x: x - recipes.truncated(x),
    "index_put": _index_put,
    "linalg_vector_norm": _norm,
    "log_sigmoid": lambda x: -(-x)._op("softplus"),
    "logaddexp": lambda a, b: _over(_log_sum_exp, stack(_alike(a, b)), 0, False),
    "logical_xor": lambda a, b: (a.to(bool) | b.to(bool)) & ~(a.to(bool) & b.to(bool)),
    "logsumexp": lambda x, dim, keepdim: _over(_log_sum_exp, x, dim, keepdim),
    "nan_to_num": _without_nan,
    "norm.ScalarOpt_dim": lambda x, power, *rest: _norm(x, 2 if power is None else power, *rest),
    "prod": _product,
    "roll": _roll,
    "round.default": lambda x: x if is_discrete(x.dtype) else x._op("round"),
    "rrelu": _rrelu,
    "scatter_add": partial(_scatter, "add"),
    "scatter_reduce": _scatter_reduce,
    "sort": _sort,
    "tan": recipes.tangent,
    "topk": _top_k,
    "trunc": recipes.truncated,
    "unfold": _unfold,
}


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x._floating()._reduced("logsumexp", axes, True)


def _alike(*tensors: Tensor) -> list[Tensor]:
    shape = reduce(np.broadcast_shapes, (item.shape for item in tensors))
    return [item.expand(shape) for item in tensors]
