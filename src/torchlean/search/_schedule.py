"""The settings of the ascent, which is Adam's."""

from functools import cache

import numpy as np

from torchlean._types import Array

SLOPE_RATE = 0.35
WEIGHT_RATE = 0.15
MULTIPLIER_RATE = 0.5  # at first, times the mean coefficient on the same step
PROBE_RATE = 0.4  # at first, times the probe's size
GROWTH, DECAY = 1.5, 0.6  # of that rate, as the gradient keeps or changes its sign
MOMENTUM, MEMORY = 0.7, 0.9
_FINAL_PACE = 0.3  # of the first iteration's


@cache
def paces(iterations: int) -> Array:
    """A factor on every rate after each iteration, with the correction of Adam's averages."""
    done = np.arange(1, iterations + 1)
    correction = np.sqrt(1 - MEMORY**done) / (1 - MOMENTUM**done)
    return np.asarray(_FINAL_PACE ** (done / iterations) * correction, np.float32)
