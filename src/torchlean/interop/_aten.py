"""PyTorch's ATen ops, written in ours.

A key is an op's name, with its overload where that takes other arguments. An entry gets every
positional argument of the op's schema, and the keywords that the program spells out.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.interop import _aten_kernels as kernels
from torchlean.interop._aten_further import FURTHER
from torchlean.interop._aten_layers import LAYERS
from torchlean.interop._aten_resize import RESIZING
from torchlean.nn._shaping import pad
from torchlean.ops import _recipes as recipes
from torchlean.ops._curved import OnACurve
from torchlean.ops._op import OPS, Op
from torchlean.ops._shapes import normal_axis
from torchlean.runtime._functions import cat, stack, tensor, where
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import is_discrete


def _along(x: Tensor, dim: int, key: Any) -> Tensor:
    return x[(*[slice(None)] * normal_axis(dim, x.ndim), key)]


def _scaled(value: Any, alpha: Any) -> Any:
    return value if alpha == 1 else value * alpha


def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        a, b = tensor(a)._unified(b)
        exact = is_discrete(a.dtype)
        return (a - recipes.truncated_remainder(a, b)) // b if exact else recipes.truncated(a / b)
    return a // b if rounding_mode else a / b


def _addmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    operands = (b, bias) if beta else (b,)
    swaps = {"transpose_a": False, "transpose_b": False}
    return a._op("gemm", *operands, alpha=float(alpha), beta=float(beta or 1), **swaps)


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = x._axes(dims)
    return x[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim))]


def _slice_scatter(x: Tensor, part: Tensor, dim: int, *limits: int | None) -> Tensor:
    length = x.shape[dim]
    source = np.arange(length)
    source[slice(*limits)] = length + np.arange(part.shape[dim])
    return _along(cat([x, part], dim), dim, source)


def _cumsum(x: Tensor, dim: int) -> Tensor:
    counted = x.to("int64") if is_discrete(x.dtype) else x
    return recipes.running_totals(counted, dim)


def _extreme(name: str) -> Callable[..., tuple[Tensor, Tensor]]:
    def with_indices(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
        return getattr(x, name)(dim, keepdim), ATEN[f"arg{name}"](x, dim, keepdim)

    return with_indices


def _moment(name: str) -> Callable[..., Tensor]:
    def entry(x: Tensor, dim: Any, correction: Any = None, keepdim: bool = False) -> Tensor:
        lost = 1 if correction is None else correction
        found: Tensor = getattr(x, name)(dim or None, keepdim, correction=lost)
        return found

    return entry


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: getattr(x, name)(None if dim == [] else dim, keepdim)


def _on_or_below(x: Tensor, diagonal: int) -> Array:
    return np.tri(x.shape[-2], x.shape[-1], diagonal, bool)


def _curve(op: Op) -> Callable[[Tensor], Tensor]:
    return lambda x: x._floating()._op(op.name)


def _same(x: Tensor, *_: Any) -> Tensor:
    """The importer converts every result to the type that PyTorch gives it."""
    return x


_METHODS = (
    "abs detach flatten floor maximum minimum permute reciprocal relu reshape rsqrt sign square "
    "transpose unsqueeze squeeze narrow split chunk masked_fill clamp argmax expand"
)
_OPERATORS = {
    **{
        name: getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge", "mul", "neg"]
    },
    **dict.fromkeys(["matmul", "mm", "bmm", "mv", "dot"], operator.matmul),
    "floor_divide": operator.floordiv,
    "pow": lambda base, exponent: kernels.power(base**exponent, exponent),
    "remainder": operator.mod,
}
ATEN: dict[str, Callable[..., Any]] = {
    **{op.aten: _curve(op) for op in OPS.values() if op.aten and isinstance(op, OnACurve)},
    **LAYERS,
    **FURTHER,
    **RESIZING,
    **_OPERATORS,
    **{name: getattr(Tensor, name) for name in _METHODS.split()},
    **{name: _reduction(name) for name in ("sum", "mean", "any", "all")},
    **{f"a{name}": _reduction(name) for name in ("max", "min")},
    **{f"{name}.default": _reduction(name) for name in ("max", "min")},
    **{f"{name}.dim": _extreme(name) for name in ("max", "min")},
    **{f"{name}.correction": _moment(name) for name in ("var", "std")},
    **dict.fromkeys(["alias", "clone", "contiguous", "lift_fresh_copy", "to", "_to_copy"], _same),
    **dict.fromkeys(["view.default", "_unsafe_view"], Tensor.reshape),
    **dict.fromkeys(["bitwise_not", "logical_not"], lambda x: ~x.to(bool)),
    **dict.fromkeys(["bitwise_and", "logical_and"], lambda a, b: a.to(bool) & tensor(b, bool)),
    **dict.fromkeys(["bitwise_or", "logical_or"], lambda a, b: a.to(bool) | tensor(b, bool)),
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "addmm": _addmm,
    "argmin": lambda x, dim, keepdim: recipes.mirrored(x).argmax(dim, keepdim),
    "cat": lambda parts, dim: cat([part for part in parts if part.numel()] or parts, dim),
    "ceil": recipes.rounded_up,
    "constant_pad_nd": lambda x, sides, value: pad(x, sides, value=value),
    "copy": lambda x, source, *_: source.expand(x.shape),
    "cumsum": _cumsum,
    "div": _div,
    "expand_as": lambda x, other: x.expand(other.shape),
    "flip": _flip,
    "gather": lambda x, dim, at, sparse_grad=False: recipes.gathered(
        x, normal_axis(dim, x.ndim), at
    ),
    "index": lambda x, keys: x[tuple(slice(None) if key is None else key for key in keys)],
    "index_select": _along,
    "isnan": lambda x: x != x,
    "pad": pad,
    "repeat": recipes.tiled,
    "rsub": lambda a, b, alpha=1: b - _scaled(a, alpha),
    "select": _along,
    "select_scatter": lambda x, part, dim, at: _slice_scatter(
        x, part.unsqueeze(dim), dim, at, at + 1 or None
    ),
    "slice": lambda x, dim, *limits: _along(x, dim, slice(*limits)),
    "slice_scatter": _slice_scatter,
    "split_with_sizes": Tensor.split,
    "stack": stack,
    "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "t": lambda x: x.T,
    "tril": lambda x, diagonal: x.masked_fill(~_on_or_below(x, diagonal), 0),
    "triu": lambda x, diagonal: x.masked_fill(_on_or_below(x, diagonal - 1), 0),
    "unbind": lambda x, dim: [_along(x, dim, at) for at in range(x.shape[dim])],
    "unflatten": lambda x, dim, sizes: x.reshape(*x.shape[:dim], *sizes, *x.shape[dim:][1:]),
    **dict.fromkeys(["where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar"], where),
}
