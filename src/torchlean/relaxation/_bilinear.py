"""The rule of a product of two computed tensors: McCormick's planes, and tangents for a square."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._op import Operand
from torchlean.ops._shapes import broadcast, numbered
from torchlean.relaxation._maps import Collect, LinearMap, Pick
from torchlean.relaxation._roundoff import ETA, u, unless_overflow
from torchlean.relaxation._rule import STEP_BYTES, Enclosure, Entries, Rule, Stage, Tables, is_wide

_MOST_PRODUCTS = 4_000_000  # each is an element of a step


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

    nonlinear = is_steady = True

    def __init__(self, left: Pick, right: Pick, same_input: bool) -> None:
        self.picks = left, right
        self.square = same_input & (left.index == right.index)

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        """docs/guarantees.md, "Products and gates"."""
        x, y = map(Pick.interval, self.picks, inputs)
        corners = np.broadcast_arrays(*(one * other for one in x for other in y))
        nearest_to_zero = np.maximum(np.maximum(x.lower, -x.upper), 0)
        lower = np.where(self.square, nearest_to_zero * nearest_to_zero, np.min(corners, 0))
        upper = np.max(corners, 0)
        largest = x.magnitude() * y.magnitude()
        # One rounding, or none if the product is fused into its reader.
        E = unless_overflow(u * largest + 2 * ETA, largest)
        return Enclosure(Interval(lower, upper), 8 * largest, E if rounding else 0)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """Centres and radii; then the middle of the default planes' offsets, and half their gap."""
        x, y = map(Pick.interval, self.picks, inputs)
        cx, rx = (x.lower + x.upper) / 2, (x.upper - x.lower) / 2
        cy, ry = (y.lower + y.upper) / 2, (y.upper - y.lower) / 2
        # xy = cy·x + cx·y − cx·cy + rx·ry·ξζ, where ξζ lies in [−1, 1], or in [0, 1] for a square.
        gap = np.where(self.square, rx * ry / 2, rx * ry)
        middle = gap * self.square - cx * cy
        return cx, rx, cy, ry, middle, gap, is_wide(x) & is_wide(y)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        cx, _, cy, _, middle, gap, _ = tables
        on_x, on_y = weight * cy, weight * cx
        offset = np.vecdot(weight, middle) - np.vecdot(np.abs(weight), gap)
        if slopes is not None:
            at, change = (slopes.row, slopes.element), self.tilted(weight, tables, slopes)
            on_x[at] += change.on_x
            on_y[at] += change.on_y
            offset += np.bincount(slopes.row, change.offset, len(weight)).astype(weight.dtype)
        return [self.picks[0].transpose(on_x), self.picks[1].transpose(on_y)], offset

    def tilted(self, weight: Array, tables: Tables, slopes: Entries) -> _Change:
        """What each hint adds to weight·(the default plane)."""
        row, element, value = slopes
        cx, rx, cy, ry = (table[row if len(table) > 1 else 0, element] for table in tables[:4])
        own, tilt = weight[row, element], (2 * np.clip(value, 0, 1) - 1).astype(weight.dtype)
        for_x, for_y = own * ry, np.abs(own) * rx
        dip = self.square[element] * np.maximum(own, 0) * tilt * rx * ry
        offset = -tilt * (for_x * cx + for_y * cy + dip)
        return _Change(tilt * for_x, tilt * for_y, offset, (for_x, cx, for_y, cy, dip))

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        """A product is as good as linear if either factor is narrow."""
        x, y = (pick.values(is_wide(item)) for pick, item in zip(self.picks, inputs, strict=True))
        return self.picks[position].transpose((x & y).astype(inputs[0].lower.dtype)) > 0


def products(operands: Sequence[Operand], numbers: Sequence[Array], dtype: np.dtype) -> Bilinear:
    """The products of two operands' elements, named by two arrays of numbers that broadcast."""
    left, right = (
        Pick.copying(index, math.prod(operand.shape), dtype)
        for operand, index in zip(operands, np.broadcast_arrays(*numbers), strict=True)
    )
    first, second = (operand.source for operand in operands)
    return Bilinear(left, right, first is not None and first == second)


def computed_product(
    left: Operand, right: Operand, swap_left: bool, swap_right: bool, dtype: np.dtype
) -> tuple[LinearMap, Stage]:
    """The single products, laid out as (…, row, column, term), and the map that adds them up."""
    rows, columns = numbered(left.shape), numbered(right.shape)
    rows = (rows.mT if swap_left else rows)[..., :, None, :]
    columns = (columns if swap_right else columns.mT)[..., None, :, :]
    *shape, terms = broadcast(rows.shape, columns.shape)
    size = math.prod(shape)
    if not 0 < size * terms <= _MOST_PRODUCTS:
        raise InputError(
            f"it has {size * terms:,} products of two computed numbers; "
            f"from 1 to {_MOST_PRODUCTS:,} are supported"
        )
    reserve(STEP_BYTES * size * terms)
    stage = Stage(products([left, right], [rows, columns], dtype), 2, size * terms)
    return Collect.summing(np.arange(size).repeat(terms), size, dtype), stage
