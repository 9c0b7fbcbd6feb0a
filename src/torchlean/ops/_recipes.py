"""Tensor functions that several front ends need, written once in ops."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._selection import require_in_range
from torchlean.ops._shapes import numbered
from torchlean.ops._value import V, concatenate
from torchlean.storage._scalars import BOOL, FLOAT32, INT64, is_discrete, kind


def uncovered(value: V, kernel: str) -> V:
    """It runs, but bounding it is an error that names the kernel."""
    return value._op("note_uncovered", kernel_name=kernel) if kind(value.dtype) == "f" else value


def noted(value: V, *operands: V, rank: int, roundings: float = 0, constants: float = 0) -> V:
    """With the allowance of a `note_error`. Only float32 can be bounded."""
    if any(item.dtype != FLOAT32 for item in (value, *operands)):
        return value
    sizes = {"roundings": float(math.ceil(roundings)), "constants": float(constants)}
    return value._op("note_error", *operands, rank=rank, **sizes)


def compounded(roundings: int) -> float:
    """At least ((1 + u)ⁿ − 1) / u."""
    return math.expm1(min(roundings * BINARY32.roundoff, 40)) / BINARY32.roundoff


def attention_scores(scores: V, query: V, key: V, scale: float) -> V:
    """A kernel scales the finished products, or both factors by a rounded square root."""
    return noted(scores, query, key, rank=2, roundings=8 * query.shape[-1] * abs(scale))


def attention_result(result: V, value: V) -> V:
    """A kernel keeps a running maximum, has a rougher exponential, and divides last."""
    return noted(result, value, rank=2, roundings=compounded(4 * value.shape[-2] + 256))


def rescaled_mean(means: V, ratios: Array) -> V:
    """Means of whole windows, corrected for the elements that do not count."""
    corrected = means * ratios
    is_exact = (ratios.astype(np.float32) == ratios).all()
    return corrected if is_exact else noted(corrected, corrected, rank=0, constants=2)


def is_nan(x: V) -> V:
    """Bounds know that it is false, where they could not tell that x equals itself."""
    return x._like(0).expand(x.shape)._op("note_is_nan", x).to(BOOL)


def mirrored(x: V) -> V:
    """In the reverse order. Negating would wrap the least integer."""
    return x._like(np.array(-1).astype(x.dtype)) - x if is_discrete(x.dtype) else -x


def running_totals(x: V, axis: int) -> V:
    return concatenate(list(itertools.accumulate(x.split(1, axis))), axis)


def rounded_up(x: V) -> V:
    return -(-x).floor()


def truncated(x: V) -> V:
    return x if is_discrete(x.dtype) else x.relu().floor() - (-x).relu().floor()


def truncated_remainder(a: V, b: V) -> V:
    """With the sign of the dividend, as C's fmod."""
    if is_discrete(a.dtype):
        floored = a % b
        return (floored - b).where((floored != 0) & ((a < 0) != (b < 0)), floored)
    size = a.abs() % b.abs()
    return (-size).where(a < 0, size)


def tangent(x: V) -> V:
    return x.sin() / x.cos()


def reversed_along(x: V, axis: int) -> V:
    return x[(*[slice(None)] * (axis % x.ndim), slice(None, None, -1))]


def tiled(x: V, counts: Sequence[int]) -> V:
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    return spaced.expand([n for pair in pairs for n in pair]).reshape(list(map(math.prod, pairs)))


def gathered(x: V, axis: int, indices: V) -> V:
    """As `Value.gather`, but the indices may leave out the end of another axis."""
    reached = (slice(None if at == axis else size) for at, size in enumerate(indices.shape))
    return x[tuple(reached)].gather(axis, indices)


def product(x: V, axes: Sequence[int]) -> V:
    """Over these axes, which keep size 1."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    factors = x.permute(*axes, *others).reshape(-1, *shape)
    result = _multiplied(factors)
    if factors.shape[0] <= 2 or kind(x.dtype) != "f":
        return result
    # In another order, a partial product may overflow, or underflow and then be scaled up.
    largest = _multiplied(factors.abs().clamp(min=1))
    bounded = result._op("note_ceiling", largest, limit=2.0**24)
    return noted(bounded, result, rank=0, roundings=factors.shape[0])


def _multiplied(factors: V) -> V:
    while (count := factors.shape[0]) > 1:
        paired = factors[0 : count - 1 : 2] * factors[1:count:2]
        factors = concatenate([paired, factors[-1:]]) if count % 2 else paired
    return factors[0]


def vector_norm(x: V, power: float, axes: Sequence[int]) -> V:
    """These axes keep size 1."""
    if power in (1, 2):
        return x.abs().sum(axes, True) if power == 1 else x.square().sum(axes, True).sqrt()
    if power == 0 or math.isinf(power):
        extreme = x.abs().max(axes, True) if power > 0 else x.abs().min(axes, True)
        return extreme if power else (x != 0).to(x.dtype).sum(axes, True)
    return root((x.abs() ** float(power)).sum(axes, True), power)


def root(total: V, power: float) -> V:
    """Runtimes call pow throughout, and both exponents may be rounded."""
    found = total ** (1 / power)
    return noted(found, found, rank=0, roundings=40, constants=208 * (power not in (1, 2)))


def ranks(x: V, largest_first: bool) -> V:
    """The place of each element once the last axis is sorted. Of equals, the first comes first."""
    own, rival = x.unsqueeze(-1), x.unsqueeze(-2)
    low, high = (own, rival) if largest_first else (rival, own)
    positions = x._constant(np.arange(x.shape[-1]), INT64)
    is_ahead = (low <= high).where(positions < positions.unsqueeze(-1), low < high)
    return is_ahead.sum(-1)


def first_in_order(x: V, count: int, axis: int, largest_first: bool) -> tuple[V, V]:
    """The first `count` values once `axis` is sorted, and their indices."""
    rows = x.transpose(axis, -1)
    places = x._constant(np.arange(count)[:, None], INT64)
    positions = x._constant(np.arange(rows.shape[-1]), INT64)
    indices = positions.where(ranks(rows, largest_first).unsqueeze(-2) == places, 0).sum(-1)
    indices = indices.clamp(0, rows.shape[-1] - 1)  # which an interval of the sum does not show
    return rows.gather(-1, indices).transpose(axis, -1), indices.transpose(axis, -1)


def overwritten(x: V, places: Array, values: V) -> V:
    """With each value at its flat position. The places are distinct."""
    reserve(8 * x.numel())
    source = np.arange(x.numel())
    source[places.ravel()] = x.numel() + np.arange(places.size)
    joined = concatenate([x.flatten(), values.expand(places.shape).flatten()])
    return _taken(joined, x._constant(source, INT64)).reshape(x.shape)


def places_along(x: V, axis: int, indices: V) -> V:
    """The flat position in x of each element that the indices name along one axis."""
    corner = tuple(slice(1 if at == axis else size) for at, size in enumerate(indices.shape))
    is_inside = (indices >= 0) & (indices < x.shape[axis])
    places = indices.to(INT64) * math.prod(x.shape[axis + 1 :]) + numbered(x.shape)[corner]
    return places.where(is_inside, x.numel())


def scattered(x: V, places: V, fixed: Array | None, values: V, reduction: str) -> V:
    """With the values at their flat places, which are `fixed` if they are constants.

    Without a reduction, the last of several values for one place wins.
    """
    flat, terms = x.flatten(), values.expand(places.shape).flatten()
    if reduction == "add":  # x is one more term of the same sum
        reserve(8 * x.numel())
        targets = concatenate([x._constant(np.arange(x.numel()), INT64), places.flatten()])
        joined = concatenate([flat, terms]).reshape(1, -1, 1)
        return joined._op("scatter_add", targets.unsqueeze(0), rows=x.numel()).reshape(x.shape)
    if reduction not in _REDUCTIONS:
        raise InputError(f"the reduction {reduction} is not supported")
    if fixed is None:
        return _at_computed_places(x, places.flatten(), terms, reduction)
    require_in_range(fixed, x.numel())
    waiting = np.arange(fixed.size)
    while waiting.size:  # one round for each value that a place gets
        distinct, first = np.unique(fixed.ravel()[waiting], return_index=True)
        combined = _REDUCTIONS[reduction](flat[distinct], terms[waiting[first]])
        flat, waiting = overwritten(flat, distinct, combined), np.delete(waiting, first)
    return flat.reshape(x.shape)


_REDUCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "none": lambda old, new: new,
    "mul": lambda old, new: old * new,
    "max": lambda old, new: old.maximum(new),
    "min": lambda old, new: old.minimum(new),
}


def _at_computed_places(x: V, places: V, terms: V, reduction: str) -> V:
    if reduction != "none":
        raise InputError(f"the reduction {reduction} at computed indices is not supported")
    every = x._constant(np.arange(x.numel()), INT64)
    checked = _taken(every, places).flatten()  # which fails if one is out of range
    turns = x._constant(x.numel() + np.arange(places.numel()), INT64)
    sources = turns.where(checked == every.unsqueeze(-1), every.unsqueeze(-1)).max(-1)
    return _taken(concatenate([x.flatten(), terms]), sources).reshape(x.shape)


def are_distinct(places: Array) -> bool:
    return len(np.unique(places)) == places.size


def _taken(flat: V, positions: V) -> V:
    return flat.reshape(1, -1, 1)._op("gather", positions.reshape(1, -1))


def negative_log_likelihood(
    log_probabilities: V, labels: V, weights: V | None, reduction: str, ignored: int | None
) -> V:
    """The classes are along axis 1."""
    counts = None if ignored is None else labels != ignored
    classes = labels if counts is None else labels.where(counts, 0)
    losses = -log_probabilities.gather(1, classes.unsqueeze(1)).squeeze(1)
    shares = losses._like(np.ones(labels.shape))
    if weights is not None:
        shares = _taken(weights, classes).reshape(labels.shape)
        losses = losses * shares
    if counts is not None:
        losses, shares = losses.where(counts, 0), shares.where(counts, 0)
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / shares.sum()
