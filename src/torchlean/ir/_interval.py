"""Arrays of lower and upper ends."""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array


class Interval(NamedTuple):
    lower: Array
    upper: Array

    def magnitude(self) -> Array:
        largest: Array = np.maximum(-self.lower, self.upper)
        return largest
