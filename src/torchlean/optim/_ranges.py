"""The values that a setting may take."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean.storage._scalars import DType, convert


class Range(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]

    def require(self, name: str, value: Any, dtype: DType | None = None) -> None:
        """With `dtype`, it must also hold after rounding to that type."""
        if not (isinstance(value, Real) and self.holds(value)):
            raise InputError(f"{name} must be {self.wording}, not {value!r}")
        if isinstance(dtype, np.dtype):
            rounded = convert(value, dtype).real
            if not self.holds(float(rounded)):
                became = f"{value!r} rounds to {rounded} in {rounded.dtype}"
                raise InputError(f"{name} must be {self.wording}, but {became}")


NOT_NEGATIVE = Range("finite and at least 0", lambda value: 0 <= value < math.inf)
POSITIVE = Range("finite and above 0", lambda value: 0 < value < math.inf)
BELOW_ONE = Range("in [0, 1)", lambda value: 0 <= value < 1)
UP_TO_ONE = Range("in [0, 1]", lambda value: 0 <= value <= 1)
COUNT = Range(
    "an integer, at least 0", lambda value: isinstance(value, Integral) and int(value) >= 0
)
POSITIVE_COUNT = Range("an integer, at least 1", lambda value: COUNT.holds(value) and value > 0)
