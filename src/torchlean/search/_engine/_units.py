"""The relaxations, as the rules of the plain pass and their advice define them.

Each kind goes backward, which returns its offset, and forward, which returns its hint's gradient.
"""

import numpy as np

from torchlean.search._engine._language import Lanes, fma, lanes, unrolled
from torchlean.search._engine._records import HINT, KNOTS, LINE, SIDE_TABLES, STATE, Tape
from torchlean.search._objectives import TINY

CHORD, INTERCEPT = STATE + 1, STATE + 2


def operands(t: Tape, unit: int) -> tuple[int, int, int, int]:
    """The slots of its result and of its operands, and where its vectors are."""
    slots = t.unit_slots
    return slots[3 * unit], slots[3 * unit + 1], slots[3 * unit + 2], t.unit_vectors[unit]


def clamped(value: Lanes) -> Lanes:
    """To [0, 1]. A NaN gives 0."""
    return np.minimum(np.maximum(value, 0.0), 1.0)


def relu_backward(t: Tape, unit: int) -> Lanes:
    result, x, _, at = operands(t, unit)
    weight = t.coefficient[result]
    slope = np.where(weight < 0, t.store[at + CHORD], t.store[at + HINT])
    t.coefficient[x] = fma(weight, slope, t.coefficient[x])
    return np.minimum(weight, 0.0) * t.store[at + INTERCEPT]


def relu_forward(t: Tape, unit: int) -> Lanes:
    result, x, _, at = operands(t, unit)
    weight, value = t.coefficient[result], t.value[x]
    above = fma(t.store[at + CHORD], value, t.store[at + INTERCEPT])
    t.value[result] = np.where(weight < 0, above, t.store[at + HINT] * value)
    return np.maximum(weight, 0.0) * value


def relu_gap(t: Tape, unit: int, other_side: float) -> Lanes:
    result, _, _, at = operands(t, unit)
    weight = t.coefficient[result]
    return np.maximum(-weight, other_side * weight) * t.store[at + INTERCEPT]


def relu_gain(t: Tape, unit: int) -> Lanes:
    result, x, _, at = operands(t, unit)
    value, intercept = t.value[x], t.store[at + INTERCEPT]
    above = fma(t.store[at + CHORD], value, intercept)
    mean = np.sqrt(np.maximum(above, 0.0) * np.maximum(above - value, 0.0))
    size = np.maximum(-t.coefficient[result], 0.0)
    return size * (np.where(intercept > 0, mean, 0.0) + intercept / 100)


def _plane(t: Tape, at: int, weight: Lanes, is_square: bool) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Its slopes and its offset, and half of the derivative of a square's offset in the tilt."""
    cx, rx, cy, ry, middle, gap = [t.store[at + STATE + k] for k in unrolled(6)]
    tilt, sign = 2 * t.store[at + HINT] - 1, np.where(weight < 0, -1.0, 1.0)
    dip = np.where(weight > 0, tilt * rx * ry, 0.0) if is_square else lanes(0.0)
    offset = middle - sign * gap - tilt * (ry * cx + sign * rx * cy + dip)
    return fma(tilt, ry, cy), fma(tilt, sign * rx, cx), offset, dip


def product_backward(t: Tape, unit: int, is_square: bool) -> Lanes:
    result, x, y, at = operands(t, unit)
    weight = t.coefficient[result]
    on_x, on_y, offset, _ = _plane(t, at, weight, is_square)
    t.coefficient[x] = fma(weight, on_x, t.coefficient[x])
    t.coefficient[y] = fma(weight, on_y, t.coefficient[y])
    return weight * offset


def product_forward(t: Tape, unit: int, is_square: bool) -> Lanes:
    result, x, y, at = operands(t, unit)
    weight = t.coefficient[result]
    on_x, on_y, offset, dip = _plane(t, at, weight, is_square)
    t.value[result] = fma(on_x, t.value[x], fma(on_y, t.value[y], offset))
    cx, rx, cy, ry = [t.store[at + STATE + k] for k in unrolled(4)]
    return 2 * (weight * (ry * (t.value[x] - cx) - 2 * dip) + abs(weight) * rx * (t.value[y] - cy))


def product_gaps(t: Tape, unit: int) -> tuple[Lanes, Lanes]:
    result, _, _, at = operands(t, unit)
    cx, rx, cy, ry = [t.store[at + STATE + k] for k in unrolled(4)]
    of_x, of_y = rx / (rx + abs(cx) + TINY), ry / (ry + abs(cy) + TINY)
    gap = abs(t.coefficient[result]) * rx * ry / (of_x + of_y + TINY)
    return gap * of_x, gap * of_y


def _of_side(t: Tape, at: int, weight: Lanes, table: int) -> Lanes:
    below = at + STATE + table
    return np.where(weight < 0, t.store[below + SIDE_TABLES], t.store[below])


def _between_knots(t: Tape, at: int, weight: Lanes, table: int) -> Lanes:
    place, found = (KNOTS - 1) * t.store[at + HINT], lanes(0.0)
    for knot in unrolled(KNOTS):
        share = np.maximum(1 - abs(place - knot), 0.0)
        found = fma(share, _of_side(t, at, weight, table + knot), found)
    return np.where(weight < 0, -found, found)


def curve_backward(t: Tape, unit: int) -> Lanes:
    result, x, _, at = operands(t, unit)
    weight = t.coefficient[result]
    slope, offset = _between_knots(t, at, weight, 0), _between_knots(t, at, weight, KNOTS)
    t.store[at + LINE] = slope
    t.store[at + LINE + 1] = offset
    t.coefficient[x] = fma(weight, slope, t.coefficient[x])
    return weight * offset


def curve_forward(t: Tape, unit: int) -> Lanes:
    result, x, _, at = operands(t, unit)
    weight, value = t.coefficient[result], t.value[x]
    t.value[result] = fma(t.store[at + LINE], value, t.store[at + LINE + 1])
    first, default, last = [_of_side(t, at, weight, 2 * KNOTS + k) for k in unrolled(3)]
    shift = 2 * t.store[at + HINT] - 1
    point = fma(shift, np.where(shift < 0, default - first, last - default), default)
    return np.where(first < last, abs(weight) * (value - point), 0.0)


def curve_gap(t: Tape, unit: int) -> Lanes:
    result, _, _, at = operands(t, unit)
    return abs(t.coefficient[result]) * t.store[at + STATE + 2 * SIDE_TABLES]
