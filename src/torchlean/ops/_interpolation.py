"""Linear interpolation along one axis."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ops._composite import Composite
from torchlean.ops._op import Attributes, V


class Interpolate(Composite):
    """Element i of `rows` lies at alpha·i + beta on `axis`, or at the end that this passes."""

    name = "interpolate"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), axis = shapes, attributes["axis"]
        return (*shape[:axis], attributes["rows"], *shape[axis + 1 :])

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        line = dict(attributes)
        axis = line.pop("axis")
        left, right, share = taps(operands[0].shape[axis], **line)
        x = operands[0].transpose(axis, -1)
        return (x[..., left] * (1 - share) + x[..., right] * share).transpose(axis, -1)


def taps(size: int, rows: int, alpha: float, beta: float) -> tuple[Array, Array, Array]:
    """For each result: its two neighbours, and the share of the second."""
    places = np.clip(alpha * np.arange(rows) + beta, 0, size - 1)
    left = places.astype(np.int64)
    return left, np.minimum(left + 1, size - 1), places - left
