"""What each kind of node in TorchLean's IR means, in tensor ops."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torchlean as tl
from torchlean import nn
from torchlean.tools._documents import Fields
from torchlean.tools._ir_values import shape_of

Kind = tuple[int, Callable[..., Any]]
"""How many parents it has, or −1 for two or more; and a function of the node and their values."""

_EPSILON = 1e-6


def _method(name: str) -> Kind:
    return 1, lambda _, x: getattr(x, name)()


def _pair(function: Callable[[Any, Any], Any]) -> Kind:
    def apply(_: Fields, a: tl.Tensor, b: tl.Tensor) -> Any:
        if a.shape != b.shape:
            raise tl.InputError("its operands differ in shape, and broadcasting must be a node")
        return function(a, b)

    return 2, apply


def _axis(node: Fields, x: tl.Tensor, key: str = "axis") -> int:
    return node.integer(key, 0, x.ndim)


def _from(node: Fields, key: str, x: tl.Tensor) -> tl.Tensor:
    if key in node and shape_of(node, key) != x.shape:
        raise tl.InputError(f"'{key}' is not its operand's shape")
    return x


def _log(_: Fields, x: tl.Tensor) -> tl.Tensor:
    if (x <= 0).any():
        raise tl.InputError("log needs positive input")
    return x.log()


def _pool(pool: Callable[..., Any]) -> Kind:
    def apply(node: Fields, x: tl.Tensor) -> Any:
        rank = node.integer("spatial_rank", 1, x.ndim + 1)
        kernel, stride, padding = (
            tuple(node.integers(k, 10**4, rank)) for k in ("kernel", "stride", "padding")
        )
        pooled = pool(x.reshape(-1, 1, *x.shape[-rank:]), kernel, stride, padding)
        return pooled.reshape(*x.shape[:-rank], *pooled.shape[2:])

    return 1, apply


def _layer_norm(node: Fields, x: tl.Tensor) -> Any:
    axes = tuple(range(_axis(node, x), x.ndim))
    centred = x - x.mean(axes, True)
    return centred / (centred.square().mean(axes, True) + _EPSILON).sqrt()


def _mean(node: Fields, x: tl.Tensor) -> tl.Tensor:
    if not x.shape[_axis(node, x)]:
        raise tl.InputError("its axis is empty")
    return x.mean(_axis(node, x))


def _conv_shape(node: Fields, x: tl.Tensor) -> tl.Tensor:
    rank, axis = node.integer("spatial_rank", 1), _axis(node, x, "channel_axis")
    if axis + 1 + rank != x.ndim or x.shape[axis] != node.integer("in_channels"):
        raise tl.InputError("its channels or its rank are not its operand's")
    kernel, stride, before = (node.integers(k, count=rank) for k in ("kernel", "stride", "padding"))
    dilation = node.integers("dilation", count=rank) if "dilation" in node else [1] * rank
    after = node.integers("padding_after", count=rank) if "padding_after" in node else before
    groups, filters = (
        node.integer("groups", 1) if "groups" in node else 1,
        node.integer("out_channels"),
    )
    if min(*kernel, *stride, *dilation) < 1 or x.shape[axis] % groups or filters % groups:
        raise tl.InputError("its kernel, stride, dilation or groups do not fit")
    sizes = zip(x.shape[-rank:], before, after, kernel, dilation, stride, strict=True)
    shape = [
        *x.shape[:axis],
        filters,
        *((n + a + b - d * (k - 1) - 1) // s + 1 for n, a, b, k, d, s in sizes),
    ]
    return tl.zeros(shape_of(Fields({"shape": shape})), dtype=x.dtype)


def _same_channels(node: Fields, x: tl.Tensor) -> tl.Tensor:
    if x.shape[_axis(node, x, "channel_axis")] != node.integer("channels"):
        raise tl.InputError("its channels are not its operand's")
    return x


KINDS: dict[str, Kind] = {
    **{name: _method(name) for name in ("abs", "relu", "tanh", "sigmoid", "exp", "sin", "cos")},
    **{name: _method(name) for name in ("detach", "sum", "rsqrt", "erf")},
    "neg": (1, lambda _, x: -x),
    "inv": _method("reciprocal"),
    "log": (1, _log),
    "sqrt": (1, lambda _, x: x.clamp(min=0).sqrt()),
    "softplus": (1, lambda _, x: nn.softplus(x)),
    "gelu": (1, lambda _, x: nn.gelu(x, approximate="tanh")),
    "reshape": (1, lambda n, x: _from(n, "in_shape", x).reshape(shape_of(n, "out_shape"))),
    "flatten": (1, lambda n, x: _from(n, "value_shape", x).reshape(math.prod(x.shape))),
    "permute": (1, lambda n, x: x.permute(n.integers("perm"))),
    "transpose": (1, lambda n, x: x.transpose(_axis(n, x, "axis1"), _axis(n, x, "axis2"))),
    "broadcast_to": (1, lambda n, x: _from(n, "from_shape", x).expand(shape_of(n, "to_shape"))),
    "slice": (1, lambda n, x: x.narrow(_axis(n, x), n.integer("start"), n.integer("length"))),
    "reduce_sum": (1, lambda n, x: x.sum(_axis(n, x))),
    "reduce_mean": (1, _mean),
    "max_pool": _pool(nn.max_pool),
    "avg_pool": _pool(nn.avg_pool),
    "layernorm": (1, _layer_norm),
    "softmax": (1, lambda n, x: x.softmax(_axis(n, x))),
    "add": _pair(operator.add),
    "sub": _pair(operator.sub),
    "mul_elem": _pair(operator.mul),
    "div": _pair(operator.truediv),
    "max_elem": _pair(tl.Tensor.maximum),
    "min_elem": _pair(tl.Tensor.minimum),
    "mse_loss": _pair(lambda a, b: (a - b).square().mean()),
    "safe_log": (2, lambda _, x, epsilon: (nn.softplus(x) + epsilon).log()),
    "matmul": (2, lambda _, a, b: a @ b),
    "concat": (-1, lambda n, *parts: tl.cat(parts, _axis(n, parts[0]))),
}

SHAPES_ONLY: dict[str, Kind] = {
    "conv": (1, _conv_shape),
    "batch_norm_eval": (1, _same_channels),
    "hard_masked_softmax": (1, lambda _, x: x),
    "top_k_mask": (1, lambda _, x: x),
    "rand_uniform": (0, lambda n: tl.zeros(shape_of(n))),
    "bernoulli_mask": (1, lambda n, _: tl.zeros(shape_of(n))),
}
"""The format's description does not say where their weights, masks or random bits are."""
