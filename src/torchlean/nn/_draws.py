"""How parameters start."""

import math
from typing import Any

from torchlean._types import Shape
from torchlean.nn._module import Parameter, drawn
from torchlean.runtime._functions import full


def uniform(shape: Shape, limit: float) -> Any:
    return drawn(shape, lambda random, shape: random.uniform(-limit, limit, shape))


def normal(shape: Shape, deviation: float = 1.0) -> Any:
    return drawn(shape, lambda random, shape: random.normal(0, deviation, shape))


def xavier(rows: int, columns: int) -> Any:
    return uniform((rows, columns), math.sqrt(6 / (rows + columns)))


def filled(shape: Shape, value: float, wanted: bool = True) -> Any:
    return Parameter(full(shape, float(value))) if wanted else None
