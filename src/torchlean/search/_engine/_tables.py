"""The tables of a step, in the order in which the kernels read them."""

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._smooth import Smooth, Tangents
from torchlean.search._advice import advice
from torchlean.search._engine._records import CURVE, KNOTS, TABLES


def tables_of(bounds: BoundPass, step: int, kind: int, with_knots: bool) -> list[Array]:
    """Without knots, a curve has its default lines whatever the hint."""
    rule, own = bounds.program.steps[step].rule, bounds.tables[step]
    tables = list(own[: TABLES[kind]])
    if kind == CURVE:
        assert isinstance(rule, Smooth)
        tables = [
            *_side(rule, 1, Tangents(*own[:5]), with_knots),
            *_side(rule, -1, Tangents(*own[5:10]), with_knots),
            *advice(rule).gaps(np.ones((), np.float32), own),
        ]
    size = bounds.program.steps[step].size
    return [_plain(table, size) for table in (bounds.slack[step], *tables)]


def _plain(table: Array, size: int) -> Array:
    whole = table if table.shape[1] == size else np.broadcast_to(table, (len(table), size))
    return np.ascontiguousarray(whole, np.float32)


def _side(rule: Smooth, sign: int, lines: Tangents, with_knots: bool) -> list[Array]:
    slopes, offsets = [lines.slope] * KNOTS, [lines.offset] * KNOTS
    has_tangents = lines.first < lines.last
    for knot, shift in enumerate(np.linspace(-1, 1, KNOTS).tolist()):
        if shift and with_knots and has_tangents.any():
            end = lines.first if shift < 0 else lines.last
            point = lines.default + abs(shift) * (end - lines.default)
            slope = sign * rule.curve.slope(point)
            offset = sign * rule.curve.value(point) - slope * point
            slopes[knot] = np.where(has_tangents, slope, lines.slope)
            offsets[knot] = np.where(has_tangents, offset, lines.offset)
    return [*slopes, *offsets, lines.first, lines.default, lines.last]
