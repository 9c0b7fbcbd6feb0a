"""The box around one example."""

from fractions import Fraction
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean.api._numbers import exact, exact_clip, exact_radius, spread
from torchlean.floats._rounding import BINARY32

Box = tuple[tuple[Fraction, ...], tuple[Fraction, ...]]


def box_around(x: Any, eps: Any, clip: Any) -> Box:
    """It always holds x, even one that rounding to float32 has moved just outside `clip`."""
    centre = exact("x", x)
    if not centre.size:
        raise InputError("x has no elements")
    radii = spread("eps", exact_radius(eps), centre.shape)
    limits = [spread("clip", end, centre.shape) for end in exact_clip(clip)]
    # Equal numbers are mostly one object here, and fractions are slow to hash and to add.
    known: dict[tuple[int, ...], tuple[Fraction, Fraction]] = {}
    ends = []
    for numbers in zip(ticking(centre.flat), radii, *limits, strict=True):
        key = tuple(map(id, numbers))
        if key not in known:
            known[key] = _interval(*numbers)
        ends.append(known[key])
    lower, upper = zip(*ends, strict=True)
    return lower, upper


def _interval(x: Fraction, eps: Fraction, lowest: Any, highest: Any) -> tuple[Fraction, Fraction]:
    if (x < lowest and (lowest == np.inf or x < BINARY32.down(lowest))) or (
        x > highest and (highest == -np.inf or x > BINARY32.up(highest))
    ):
        limits = f"[{float(lowest)}, {float(highest)}]"
        raise InputError(f"x holds {float(x)}, which is outside clip, {limits}")
    return min(x, max(x - eps, lowest)), max(x, min(x + eps, highest))
