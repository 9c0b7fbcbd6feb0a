"""The rule of a product of two computed tensors: McCormick's planes, and tangents for a square."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._affine import SAFE_MAGNITUDE
from torchlean.ops._maps import Pick
from torchlean.ops._op import Operand
from torchlean.ops._rule import Enclosure, Entries, Interval, Rule, Tables, is_wide


class _Change(NamedTuple):
    on_x: Array
    on_y: Array
    offset: Array
    parts: Tables
    """What its derivative in the tilt is made of."""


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
        return Enclosure(Interval(lower, np.max(corners, 0)), 8 * largest, error if rounding else 0)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """Centres and radii; then the middle of the default planes' offsets, and half their gap."""
        x, y = map(Pick.interval, self._picks, inputs)
        cx, cy = ((lower + upper) / 2 for lower, upper in (x, y))
        rx, ry = ((upper - lower) / 2 for lower, upper in (x, y))
        gap = np.where(self._square, rx * ry / 2, rx * ry)
        return cx, rx, cy, ry, gap * self._square - cx * cy, gap, is_wide(x) & is_wide(y)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        cx, _, cy, _, middle, gap, _ = tables
        on_x, on_y = weight * cy, weight * cx
        offset = np.vecdot(weight, middle) - np.vecdot(np.abs(weight), gap)
        if slopes is not None:
            at, change = (slopes.row, slopes.element), self._tilted(weight, tables, slopes)
            on_x[at] += change.on_x
            on_y[at] += change.on_y
            offset += np.bincount(slopes.row, change.offset, len(weight)).astype(weight.dtype)
        return [self._picks[0].transpose(on_x), self._picks[1].transpose(on_y)], offset

    def _tilted(self, weight: Array, tables: Tables, slopes: Entries) -> _Change:
        """What each hint adds to weight·(the default plane)."""
        row, element, value = slopes
        cx, rx, cy, ry = (table[row if len(table) > 1 else 0, element] for table in tables[:4])
        own, tilt = weight[row, element], (2 * np.clip(value, 0, 1) - 1).astype(weight.dtype)
        for_x, for_y = own * ry, np.abs(own) * rx
        dip = self._square[element] * np.maximum(own, 0) * tilt * rx * ry
        offset = -tilt * (for_x * cx + for_y * cy + dip)
        return _Change(tilt * for_x, tilt * for_y, offset, (for_x, cx, for_y, cy, dip))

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
        x, y = (np.broadcast_to(v, weight.shape) for v in map(Pick.values, self._picks, inputs))
        cx, _, cy, _, middle, gap, _ = tables
        value = cy * x + cx * y + middle + np.where(weight < 0, gap, -gap)
        if slopes is None:
            return value, None
        at, change = (slopes.row, slopes.element), self._tilted(weight, tables, slopes)
        (for_x, cx, for_y, cy, dip), x, y, own = change.parts, x[at], y[at], weight[at]
        value[at] += (change.on_x * x + change.on_y * y + change.offset) / np.where(own, own, 1)
        return value, 2 * (for_x * (x - cx) + for_y * (y - cy) - 2 * dip)

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        """A product is as good as linear if either factor is narrow."""
        x, y = (pick.values(is_wide(item)) for pick, item in zip(self._picks, inputs, strict=True))
        return self._picks[position].transpose((x & y).astype(inputs[0].lower.dtype)) > 0

    def adjustable(self, tables: Tables) -> Array:
        return tables[6]

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """Halving either factor halves the gap, so a bias to the wider one splits them in turn."""
        cx, rx, cy, ry = tables[:4]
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
