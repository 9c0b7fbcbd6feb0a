"""Linear interpolation, as two taps and one envelope.

Each envelope is derived in docs/guarantees.md, "Ops of several steps".
"""

from functools import partial
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._interpolation import interpolated, taps
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import TINY, u, unless_overflow


def interpolation(x: Flow, axis: int, **line: Any) -> Flow:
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
