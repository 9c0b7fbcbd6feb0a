"""Ops that choose among their operands, as ReLUs and gates. None of them rounds."""

import math
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean._types import Shape
from torchlean.ir._interval import Interval
from torchlean.ops._shapes import numbered
from torchlean.ops._value import concatenate
from torchlean.ops._windows import Windows, positions
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import ETA, u, unless_overflow
from torchlean.relaxation._rule import STEP_BYTES
from torchlean.storage._scalars import BOOL, FLOAT32


def _of_ends(choose: np.ufunc, one: Interval, other: Interval) -> Facts:
    return Facts(Interval(choose(one.lower, other.lower), choose(one.upper, other.upper)))


def maximum(a: Flow, b: Flow) -> Flow:
    a, b = (b, a) if b.constant is not None else (a, b)
    return (a + (b - a).relu()).settled(partial(_of_ends, np.maximum), a, b)


def minimum(a: Flow, b: Flow) -> Flow:
    a, b = (b, a) if b.constant is not None else (a, b)
    return (a - (a - b).relu()).settled(partial(_of_ends, np.minimum), a, b)


def _of_magnitudes(x: Interval) -> Facts:
    return Facts(Interval(np.maximum(np.maximum(x.lower, -x.upper), 0), x.magnitude()))


def magnitude(x: Flow) -> Flow:
    return (2 * x.relu() - x).settled(_of_magnitudes, x)


def _tournament(x: Flow, rivals: Any, shape: Shape) -> Flow:
    """The largest of the elements that each column of `rivals` names."""
    # As an array: indexing would list each of what may be millions.
    x = x.flatten()._op("take", axis=0, indices=rivals.ravel(), index_shape=(len(rivals), *shape))
    while (count := x.shape[0]) > 1:
        winners = maximum(x[0 : count - 1 : 2], x[1:count:2])
        x = concatenate([winners, x[-1:]]) if count % 2 else winners
    return x.reshape(shape)


def largest(x: Flow, axes: tuple[int, ...]) -> Flow:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    rivals = np.moveaxis(numbered(x.shape), axes, range(len(axes)))
    return _tournament(x, rivals.reshape(-1, math.prod(shape)), shape)


def window_largest(x: Flow, **geometry: Any) -> Flow:
    kernel, rank = geometry["kernel"], len(geometry["kernel"])
    shape = (*x.shape[:-rank], *positions(x.shape, kernel, geometry))
    reserve(STEP_BYTES * math.prod(shape) * math.prod(kernel))
    padding = [(0, 0)] * (x.ndim - rank) + list(geometry["padding"])
    padded = np.pad(numbered(x.shape), padding, constant_values=-1)
    windows = Windows().evaluate([padded], geometry)
    rivals = np.moveaxis(windows, range(-2 * rank, -rank), range(rank)).reshape(
        -1, math.prod(shape)
    )
    if (rivals.max(0) < 0).any():
        raise InputError("a window holds nothing but padding")
    # Padding gives way to an element that is in the window anyway.
    return _tournament(x, np.where(rivals < 0, rivals.max(0), rivals), shape)


def less(a: Flow, b: Flow) -> Flow:
    gap = b - a
    return gap._like(1)._op("relu_backward", gap).typed(BOOL, gap)


def at_most(a: Flow, b: Flow) -> Flow:
    return _not(less(b, a))


def equal(a: Flow, b: Flow) -> Flow:
    if a.dtype == BOOL:
        return abs(a.typed(FLOAT32) - b.typed(FLOAT32)) < 0.5
    differ = less(a, b).to(FLOAT32) + less(b, a).to(FLOAT32)
    return _not(differ.typed(BOOL))


def _not(truth: Flow) -> Flow:
    return (1 - truth.typed(FLOAT32)).typed(BOOL)


def choice(condition: Flow, chosen: Flow, otherwise: Flow) -> Flow:
    a, b = chosen.typed(FLOAT32), otherwise.typed(FLOAT32)
    if condition.constant is not None:
        mixed = a * (condition.constant * 1.0) + b * (1.0 - condition.constant)
    else:
        switch = condition.typed(FLOAT32) - 0.5 if condition.switch is None else condition.switch
        mixed = (b + (a - b)._op("relu_backward", switch)).settled(_chosen, switch, a, b)
    return mixed.typed(np.dtype(chosen.dtype))


def _chosen(switch: Interval, a: Interval, b: Interval) -> Facts:
    is_open, is_shut = switch.lower > 0, switch.upper <= 0
    lower = np.where(is_open, a.lower, np.where(is_shut, b.lower, np.minimum(a.lower, b.lower)))
    upper = np.where(is_open, a.upper, np.where(is_shut, b.upper, np.maximum(a.upper, b.upper)))
    return Facts(Interval(lower, upper))


def converted(x: Flow, to: str) -> Flow:
    if x.dtype == FLOAT32 and to == "bool":
        return x != 0
    return x.typed(FLOAT32) if x.dtype == BOOL else x.settled(_from_float64, x)


def _from_float64(x: Interval) -> Facts:
    return Facts(error=unless_overflow(u * x.magnitude() + ETA, x.magnitude()))
