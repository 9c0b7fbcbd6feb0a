"""The constants of float32 rounding, named as in docs/guarantees.md, "The envelope"."""

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32

u = BINARY32.roundoff
"""With ETA: rounding v changes it by at most u·|v| + η."""
ETA = 2.0 ** (BINARY32.min_exponent - 1)
TINY = 2.0**-124
"""Covers every underflow in an op of several steps, and results that are flushed."""
SAFE_MAGNITUDE = BINARY32.largest * (1 - 2.0**-10)
"""From here on, a value counts as one that may overflow."""


def gamma(roundings: int) -> float:
    """γ(r), which is at least (1 + u)^r − 1."""
    return roundings * u / (1 - roundings * u)


def unless_overflow(error: Array, *magnitudes: Array, limit: float = SAFE_MAGNITUDE) -> Array:
    """An infinite envelope proves nothing."""
    for magnitude in magnitudes:
        error = np.where(magnitude < limit, error, np.inf)
    return error
