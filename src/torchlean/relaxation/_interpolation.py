"""Interpolation, as its taps and one envelope.

Each envelope is derived in docs/guarantees.md, "Ops of several steps".
"""

from functools import partial
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._interpolation import cubically_interpolated, interpolated, taps
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import TINY, u, unless_overflow


def interpolation(x: Flow, axis: int, **line: Any) -> Flow:
    if "slope" in line:
        errors = partial(_cubic_facts, x.shape[axis])
        return cubically_interpolated(x, axis, **line).settled(errors, x)
    left, right, share = taps(x.shape[axis], **line)
    read = left, np.where(share == 0, left, right)
    return interpolated(x, axis, **line).settled(partial(_interpolation_facts, axis + 1, *read), x)


def _interpolation_facts(axis: int, left: Array, right: Array, x: Interval) -> Facts:
    lower = np.minimum(x.lower.take(left, axis), x.lower.take(right, axis))
    upper = np.maximum(x.upper.take(left, axis), x.upper.take(right, axis))
    n = x.lower.shape[axis]
    largest = x.magnitude().max(axis, keepdims=True)
    E = 8 * (n + 2) * u * largest + TINY
    return Facts(Interval(lower, upper), unless_overflow(E, 4 * largest))


def _cubic_facts(n: int, x: Interval) -> Facts:
    """A weight that should be 0 may not be, so elements off this axis count too."""
    largest = x.magnitude().max(tuple(range(1, x.lower.ndim)), keepdims=True)
    return Facts(error=unless_overflow((24 * n + 2048) * u * largest + TINY, 8 * largest))
