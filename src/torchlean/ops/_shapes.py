"""Shapes, axes and positions."""

import math

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean._types import Array, Shape


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"shapes {listed} cannot be broadcast together") from None


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def numbered(shape: Shape) -> Array:
    """Each element's flat position."""
    reserve(8 * math.prod(shape))
    return np.arange(math.prod(shape)).reshape(shape)
