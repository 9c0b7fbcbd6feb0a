"""Reading a user's numbers exactly."""

from decimal import Decimal
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np

from torchlean._allowed import COUNT
from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.storage import _scalars


def as_array(values: Any) -> Array:
    """Of an array, a tensor of ours or of PyTorch's, or nested lists."""
    if hasattr(values, "requires_grad"):
        values = values.detach().cpu()
    return _scalars.as_array(values)


def exact(name: str, values: Any, *, finite: bool = True) -> Array:
    """Fractions, and infinities unless `finite`.

    A Python float is the decimal that it prints as, so 0.1 is one tenth as it is in a file.
    Arrays and tensors hold binary numbers, which are taken as they are.
    """
    if isinstance(values, list | tuple) and values:
        rows = [exact(name, row, finite=finite) for row in values]
        if len({row.shape for row in rows}) > 1:
            raise InputError(f"{name} has rows of different lengths")
        return np.stack(rows)
    array = as_array(values)
    if array.dtype == object and all(type(item) is Fraction for item in array.flat):
        return array  # with equal numbers still one object
    read = partial(_number, name, typed=type(values) is float, finite=finite)
    # Images repeat a few values, and fractions are slow to make.
    items = ticking(array.ravel().tolist())
    found = list(map(cache(read) if array.dtype.kind == "f" else read, items))
    return np.array(found, object).reshape(array.shape)


def _number(name: str, item: Any, typed: bool, finite: bool) -> Fraction | float:
    if isinstance(item, bool) or not isinstance(item, int | float | Fraction | Decimal):
        raise InputError(f"{name} must hold real numbers, not a {type(item).__name__}")
    if item != item or abs(item) == np.inf:
        if finite or item != item:
            raise InputError(f"{name} must hold finite numbers, not {item}")
        return float(item)
    return Fraction(Decimal(repr(item)) if typed else item)


def exact_radius(eps: Any) -> Array:
    radius = exact("eps", eps)
    if (radius < 0).any():
        raise InputError(f"eps is a radius and cannot be negative, but it is {float(radius.min())}")
    return radius


def exact_clip(clip: Any) -> tuple[Array, Array]:
    """None stands for no limit, as the pair or at either end."""
    pair = (None, None) if clip is None else clip
    if not hasattr(pair, "__iter__") or getattr(pair, "shape", None) == () or len(pair) != 2:
        raise InputError(f"clip must be a pair of a lowest and a highest value, not {clip!r}")
    lowest, highest = (
        exact("clip", default if end is None else end, finite=False)
        for end, default in zip(pair, (-np.inf, np.inf), strict=True)
    )
    try:
        swapped = np.any(lowest > highest)
    except ValueError:
        raise InputError("the two ends of clip differ in shape") from None
    if swapped:
        raise InputError("the lowest value of clip exceeds its highest; are they swapped?")
    return lowest, highest


def spread(name: str, values: Array, shape: Shape) -> Array:
    """Broadcast to `shape`, and flat."""
    try:
        return np.broadcast_to(values, np.broadcast_shapes(shape, (1,) * values.ndim)).ravel()
    except ValueError:
        found = list(values.shape)
        raise InputError(f"{name} has shape {found}, which does not fit {list(shape)}") from None


def natural(name: str, value: Any) -> int:
    """From an integer, or an array or a tensor of one."""
    array = as_array(value)
    number = array.item() if array.size == 1 else value
    COUNT.require(name, number)
    return int(number)
