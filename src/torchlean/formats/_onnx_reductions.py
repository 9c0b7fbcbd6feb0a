"""Reading ONNX's further reductions, scans, orderings and losses."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_further import reads
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._einsum import einsum
from torchlean.ops._shapes import normal_axis
from torchlean.storage._scalars import INT64

Axes = tuple[int, ...]


def _over_axes(call: Call, function: Callable[[Symbol, Axes], Symbol]) -> int:
    """`function` keeps the axes."""
    x, given = call.symbol(), call.integers(1, "axes", [])
    axes = (
        () if not given and call.attributes.get("noop_with_empty_axes") else x._axes(given or None)
    )
    found = function(x, axes).to(x.dtype)
    return (found if call.attributes.get("keepdims", 1) else found.squeeze(axes)).index


def _reduction(name: str, function: Callable[[Symbol, Axes], Symbol]) -> None:
    reads(name)(lambda call: _over_axes(call, function))


_reduction("ReduceL1", lambda x, axes: abs(x).sum(axes, True))
_reduction("ReduceL2", lambda x, axes: x.square().sum(axes, True).sqrt())
_reduction("ReduceLogSum", lambda x, axes: x.sum(axes, True).log())
_reduction("ReduceLogSumExp", lambda x, axes: x._floating()._reduced("logsumexp", axes, True))
_reduction("ReduceSumSquare", lambda x, axes: x.square().sum(axes, True))


def read_reduce_prod(call: Call) -> int:
    if call.input(0) not in call.builder.values or call.dtype().kind == "f":
        return _over_axes(call, recipes.product)
    axes = call.integers(1, "axes", [])
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return call.input(0)
    keep, factors = bool(call.attributes.get("keepdims", 1)), call.value(0)
    return call.constant(np.prod(factors, tuple(axes) or None, factors.dtype, keepdims=keep))


def _position(call: Call, x: Symbol) -> int:
    axis, keep = call.axis(0), bool(call.attributes.get("keepdims", 1))
    if not call.attributes.get("select_last_index"):
        return x.argmax(axis, keep).index
    return (x.shape[axis] - 1 - recipes.reversed_along(x, axis).argmax(axis, keep)).index


def read_argmax(call: Call) -> int:
    return _position(call, call.symbol())


reads("ArgMin")(lambda call: _position(call, recipes.mirrored(call.symbol())))


@reads("Hardmax")
def _hardmax(call: Call) -> int:
    axis = call.axis(-1 if call.opset >= 13 else 1)
    x = call.symbol() if call.opset >= 13 else call.symbol().flatten(axis)
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis - 1))
    return (x.argmax(axis, True) == places).to(x.dtype).reshape(call.shape()).index


@reads("TopK")
def _top_k(call: Call) -> list[int]:
    count = int(call.integer_value(1).item()) if call.has(1) else call.attribute("k")
    axis = call.axis(-1)
    if not 0 < count <= call.shape()[axis]:
        raise InputError(f"k = {count} does not fit an axis of size {call.shape()[axis]}")
    if not call.attributes.get("sorted", 1):
        raise InputError("sorted = 0 leaves the order open, and is not supported")
    found = recipes.first_in_order(
        call.symbol(), count, axis, bool(call.attributes.get("largest", 1))
    )
    return [item.index for item in found]


@reads("CumSum")
def _cumulative_sum(call: Call) -> int:
    x = call.symbol()
    axis = normal_axis(int(call.integer_value(1).item()), x.ndim)
    backwards = call.attributes.get("reverse")
    x = recipes.reversed_along(x, axis) if backwards else x
    totals = recipes.running_totals(x, axis)
    if call.attributes.get("exclusive"):
        pads = [(1, 0), *[(0, 0)] * (x.ndim - axis - 1)]
        totals = totals._padded(pads).narrow(axis, 0, x.shape[axis])
    return (recipes.reversed_along(totals, axis) if backwards else totals).index


@reads("Einsum")
def _einsum(call: Call) -> int:
    return einsum(call.text("equation", ""), call.symbols()).index


def _loss(call: Call, log_probabilities: Symbol) -> Symbol:
    weights = call.symbol(2) if call.has(2) else None
    reduction, ignored = call.text("reduction", "mean"), call.attributes.get("ignore_index")
    if reduction not in ("none", "sum", "mean"):
        raise InputError(f"reduction = {reduction} is not supported")
    labels = call.symbol(1).to(INT64)
    return recipes.negative_log_likelihood(log_probabilities, labels, weights, reduction, ignored)


reads("NegativeLogLikelihoodLoss")(lambda call: _loss(call, call.symbol()).index)


@reads("SoftmaxCrossEntropyLoss")
def _cross_entropy(call: Call) -> list[int]:
    log_probabilities = call.symbol().log_softmax(1)
    return [_loss(call, log_probabilities).index, log_probabilities.index]


def read_range(call: Call) -> int:
    start, stop, step = (call.value(position).item() for position in range(3))
    count = max(math.ceil((Fraction(stop) - Fraction(start)) / Fraction(step)), 0)
    call.builder.require_room(count)
    reserve(16 * count)
    exact = start + np.arange(count) * step
    if (exact.astype(call.dtype()) != exact).any():
        raise InputError("a range of floats that rounds is not supported: runtimes differ on it")
    return call.constant(exact.astype(call.dtype()))
