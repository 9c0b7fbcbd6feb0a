"""The rule of a product of two computed tensors: McCormick's planes, and tangents for a square."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._affine import SAFE_MAGNITUDE
from torchlean.ops._maps import Pick
from torchlean.ops._op import Operand
from torchlean.ops._rule import Enclosure, Entries, Interval, Rule, Tables


class Bilinear(Rule):
    """output[i] = x[i]·y[i], where x and y are picked from the two inputs.

    Write x = cx + rx·ξ and y = cy + ry·ζ, with |ξ|, |ζ| ≤ 1. For a sign s and a tilt |t| ≤ 1,
    s·ξζ ≥ t·(s·ξ + ζ) − 1. Where x and y are one element, ξ² ≥ 2tξ − t² as well.
    """

    nonlinear = True

    def __init__(self, left: Pick, right: Pick, same_input: bool) -> None:
        self._picks = left, right
        self._square = same_input & (left.index == right.index)

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        x, y = map(Pick.interval, self._picks, inputs)
        corners = np.broadcast_arrays(*(one * other for one in x for other in y))
        nearest = np.maximum(np.maximum(x.lower, -x.upper), 0)
        lower = np.where(self._square, nearest * nearest, np.min(corners, 0))
        largest = x.magnitude() * y.magnitude()
        # One rounding, or none if the product is fused into its reader.
        error = BINARY32.roundoff * largest + 2.0**BINARY32.min_exponent
        error = np.where(largest < SAFE_MAGNITUDE, error, np.inf)
        return Enclosure(Interval(lower, np.max(corners, 0)), 4 * largest, error if rounding else 0)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        tables: list[Array] = []
        for lower, upper in map(Pick.interval, self._picks, inputs):
            tables += [(lower + upper) / 2, (upper - lower) / 2]
        return tuple(tables)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        *factors, constant = self._plane(weight, tables, self._tilt(weight, tables, slopes))
        pairs = zip(self._picks, factors, strict=True)
        return [pick.transpose(weight * each) for pick, each in pairs], np.vecdot(weight, constant)

    def _tilt(self, weight: Array, tables: Tables, slopes: Entries | None) -> Array:
        slope = np.array(np.broadcast_to(self.default_slopes(tables), weight.shape), weight.dtype)
        if slopes is not None:
            slope[slopes.row, slopes.element] = np.clip(slopes.value, 0, 1)
        tilt: Array = 2 * slope - 1
        return tilt

    def _plane(self, weight: Array, tables: Tables, tilt: Array) -> tuple[Array, Array, Array]:
        """a·x + b·y + c, which is below the product where `weight` ≥ 0 and above it elsewhere."""
        cx, rx, cy, ry = tables
        sign = np.where(weight < 0, -1, 1).astype(weight.dtype)
        on_x, on_y = cy + tilt * ry, cx + sign * tilt * rx
        depth = np.where(self._square & (sign > 0), tilt * tilt, sign)
        return on_x, on_y, cx * cy - on_x * cx - on_y * cy - depth * rx * ry

    def default_slopes(self, tables: Tables) -> Array:
        return np.full((1, len(self._square)), 0.5, tables[0].dtype)

    def evaluate(self, inputs: Sequence[Array]) -> Array:
        x, y = map(Pick.values, self._picks, inputs)
        product: Array = x * y
        return product

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        x, y = map(Pick.values, self._picks, inputs)
        return [self._picks[0].transpose(weight * y), self._picks[1].transpose(weight * x)]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        (x, y), (cx, rx, cy, ry) = map(Pick.values, self._picks, inputs), tables
        tilt = self._tilt(weight, tables, slopes)
        on_x, on_y, constant = self._plane(weight, tables, tilt)
        value = on_x * x + on_y * y + constant
        if slopes is None:
            return value, None
        gradient = weight * ry * (x - cx) + np.abs(weight) * rx * (y - cy)
        gradient -= self._square * np.maximum(weight, 0) * 2 * tilt * rx * ry
        return value, 2 * gradient[slopes.row, slopes.element]

    def adjustable(self, tables: Tables) -> Array:
        return tables[1] * tables[3] > 0

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """Halving either factor halves the gap, so a bias to the wider one splits them in turn."""
        cx, rx, cy, ry = tables
        gap, tiny = np.abs(weight) * rx * ry, np.finfo(weight.dtype).tiny
        widths = rx / (rx + np.abs(cx) + tiny), ry / (ry + np.abs(cy) + tiny)
        pairs = zip(self._picks, widths, strict=True)
        return [pick.transpose(gap * width / (sum(widths) + tiny)) for pick, width in pairs]


def products(operands: Sequence[Operand], numbers: Sequence[Array], dtype: np.dtype) -> Bilinear:
    """The products of two operands' elements, named by two arrays of numbers that broadcast."""
    left, right = (
        Pick.copying(index, math.prod(operand.shape), dtype)
        for operand, index in zip(operands, np.broadcast_arrays(*numbers), strict=True)
    )
    first, second = (operand.source for operand in operands)
    return Bilinear(left, right, first is not None and first == second)
