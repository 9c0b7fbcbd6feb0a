"""Linear and cubic interpolation along one axis."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.floats._rounding import BINARY32
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes
from torchlean.ops._signature import FLOATS, has_axes, is_finite, is_natural, is_positive
from torchlean.ops._value import V


class Interpolate(Composite):
    """Element i of `rows` lies at alpha·i + beta on `axis`, or at the end that this passes."""

    name = "interpolate"
    takes = FLOATS
    attributes = {"axis": is_natural, "rows": is_positive, "alpha": is_finite, "beta": is_finite}
    bounded_as = Kind.INTERPOLATION
    rational = smooth = True
    rounds_attributes = False  # they are places

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), axis = shapes, attributes["axis"]
        return (*shape[:axis], attributes["rows"], *shape[axis + 1 :])

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return interpolated(operands[0], **attributes)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_axes(shapes[0], [attributes["axis"]])


class InterpolateCubically(Interpolate):
    """By Keys' kernel, whose slope at 1 is `slope`. The end elements repeat beyond the ends."""

    name = "interpolate_cubically"
    attributes = {**Interpolate.attributes, "slope": lambda a: is_finite(a) and -1 <= a <= 0}

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return cubically_interpolated(operands[0], **attributes)


class Taps(NamedTuple):
    left: Array
    right: Array
    share: Array
    """Of the right one, as exact fractions."""


@lru_cache(maxsize=32)
def taps(length: int, rows: int, alpha: float, beta: float) -> Taps:
    step, start = _exact_line(length, rows, alpha, beta)
    line = (step * i + start for i in ticking(range(rows)))
    places = np.array([min(max(place, 0), length - 1) for place in line], object)
    left = (places // 1).astype(np.int64)
    return Taps(left, np.minimum(left + 1, length - 1), places % 1)


def _exact_line(length: int, rows: int, alpha: float, beta: float) -> tuple[Fraction, Fraction]:
    """The attributes are floats, and stand for the ratio of a resize that rounds to them."""
    steps = [Fraction(length, rows), Fraction(length - 1, max(rows - 1, 1))]
    if 2.0**-100 < alpha < 2.0**100:
        steps.append(1 / Fraction(BINARY32.nearest(1 / Fraction(alpha))))
    step = next((ratio for ratio in steps if float(ratio) == alpha), Fraction(alpha))
    centred = (step - 1) / 2
    return step, centred if float(centred) == beta else Fraction(beta)


def interpolated(x: V, axis: int, rows: int, alpha: float, beta: float) -> V:
    left, right, share = taps(x.shape[axis], rows, alpha, beta)
    last = x.transpose(axis, -1)
    blend: V = last[..., left] * x._like(1 - share) + last[..., right] * x._like(share)
    return blend.transpose(axis, -1)


def cubically_interpolated(
    x: V, axis: int, rows: int, alpha: float, beta: float, slope: float
) -> V:
    length, last, a = x.shape[axis], x.transpose(axis, -1), Fraction(slope)
    step, start = _exact_line(length, rows, alpha, beta)
    line = (step * i + start for i in ticking(range(rows)))
    places = np.array([min(max(place, -2), length + 1) for place in line], object)
    left, t = (places // 1).astype(np.int64), places % 1
    inner = [((a + 2) * gap - (a + 3)) * gap * gap + 1 for gap in (t, 1 - t)]
    shares = a * t * (1 - t) ** 2, *inner, a * t * t * (1 - t)
    first, *rest = (
        last[..., np.clip(left + offset, 0, length - 1)] * x._like(share)
        for offset, share in enumerate(shares, -1)
    )
    blend: V = sum(rest, first)
    return blend.transpose(axis, -1)
