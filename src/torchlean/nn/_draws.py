"""How parameters start. A draw is no lambda, so that a layer can be pickled."""

import math
from functools import partial
from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._module import Parameter, drawn
from torchlean.runtime._functions import full


def _uniform(limit: float, random: np.random.Generator, shape: Shape) -> Array:
    return random.uniform(-limit, limit, shape)


def normal_values(deviation: float, random: np.random.Generator, shape: Shape) -> Array:
    return random.normal(0, deviation, shape)


def uniform(shape: Shape, limit: float) -> Any:
    return drawn(shape, partial(_uniform, limit))


def normal(shape: Shape, deviation: float = 1.0) -> Any:
    return drawn(shape, partial(normal_values, deviation))


def xavier(rows: int, columns: int) -> Any:
    return uniform((rows, columns), math.sqrt(6 / (rows + columns)))


def filled(shape: Shape, value: float, wanted: bool = True) -> Any:
    return Parameter(full(shape, float(value))) if wanted else None
