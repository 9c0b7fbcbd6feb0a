"""Linear interpolation along one axis."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Shape
from torchlean.ops._composite import Composite
from torchlean.ops._op import Attributes, V


class Interpolate(Composite):
    """Element i of `rows` lies at alpha·i + beta on `axis`, or at the end that this passes."""

    name = "interpolate"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), axis = shapes, attributes["axis"]
        return (*shape[:axis], attributes["rows"], *shape[axis + 1 :])

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return interpolated(operands[0], **attributes)


def interpolated(x: V, axis: int, rows: int, alpha: float, beta: float) -> V:
    places = np.clip(alpha * np.arange(rows) + beta, 0, x.shape[axis] - 1)
    left = places.astype(np.int64)
    right, share = np.minimum(left + 1, x.shape[axis] - 1), places - left
    last = x.transpose(axis, -1)
    blend: V = last[..., left] * (1 - share) + last[..., right] * share
    return blend.transpose(axis, -1)
