"""The attack's kernel: projected gradient descent on a circuit of sums, ReLUs and products."""

from dataclasses import dataclass

import numpy as np

from torchlean.search._engine._language import LANES, Floats, Ints, Lanes, Vectors, kernel, lanes
from torchlean.search._engine._records import RELU, SUMS, Circuit, Relaxation, Tape
from torchlean.search._engine._sums import sums_backward, sums_forward
from torchlean.search._engine._taping import REACHED, begin, lay_out
from torchlean.search._engine._units import operands


@dataclass
class Descent:
    """One group of rows. The vectors are by input, but for `margin`."""

    last: int
    box: Ints
    places: int
    members: Ints
    """(lanes, places): the elements that must all be at most 0, padded with −1."""
    momentum: float
    sizes: Floats
    """Of each step, as a share of `reach`."""
    lower: Vectors
    upper: Vectors
    reach: Vectors
    point: Vectors
    direction: Vectors
    best: Vectors
    margin: Vectors


@kernel
def descend(c: Circuit, r: Relaxation, t: Tape, d: Descent, first: int, end: int) -> int:
    """Take these of the steps. The first lays out the tape."""
    if first == 0:
        begin(c, t, d.last, d.box, 0, LANES)
        for place in range(LANES * d.places):
            if d.members[place] >= 0:
                t.state[d.members[place]] = REACHED
        lay_out(c, r, t)
    for turn in range(first, end):
        _evaluate(c, t, d)
        margin = _sow_worst(t, d)
        is_better = margin < d.margin[0]
        d.margin[0] = np.where(is_better, margin, d.margin[0])
        _differentiate(c, t)
        for unit in range(t.first_unit[1]):
            at = t.unit_element[unit]
            d.best[at] = np.where(is_better, d.point[at], d.best[at])
            direction = d.momentum * d.direction[at] + t.coefficient[t.unit_slots[3 * unit]]
            move = d.sizes[turn] * d.reach[at]
            moved = d.point[at] + np.where(direction < 0, move, np.where(direction > 0, -move, 0.0))
            d.direction[at] = direction
            d.point[at] = np.minimum(np.maximum(moved, d.lower[at]), d.upper[at])
    return end


def _evaluate(c: Circuit, t: Tape, d: Descent) -> None:
    value = t.value
    for unit in range(t.first_unit[1]):
        value[t.unit_slots[3 * unit]] = d.point[t.unit_element[unit]]
    for step in range(1, t.last + 1):
        if c.kind[step] == SUMS:
            sums_forward(c, t, step)
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            result, x, y, _ = operands(t, unit)
            value[result] = (
                np.maximum(value[x], 0.0) if c.kind[step] == RELU else value[x] * value[y]
            )


def _sow_worst(t: Tape, d: Descent) -> Lanes:
    """Each lane's highest element, which gets the coefficient 1. A NaN is highest."""
    for slot in range(t.slots):
        t.coefficient[slot] = lanes(0.0)
    for lane in range(LANES):
        highest, worst = -np.inf, 0
        for place in range(lane * d.places, (lane + 1) * d.places):
            if d.members[place] >= 0:
                value = np.minimum(t.value[t.slot[d.members[place]], lane], np.inf)
                if value > highest:
                    highest, worst = value, t.slot[d.members[place]]
        t.spare[0, lane] = highest
        t.coefficient[worst, lane] = 1.0
    return t.spare[0]


def _differentiate(c: Circuit, t: Tape) -> None:
    coefficient, value = t.coefficient, t.value
    for step in range(t.last, 0, -1):
        if c.kind[step] == SUMS:
            sums_backward(c, t, step)
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            result, x, y, _ = operands(t, unit)
            if c.kind[step] == RELU:
                coefficient[x] += np.where(value[x] > 0, coefficient[result], 0.0)
            else:
                coefficient[x] += coefficient[result] * value[y]
                coefficient[y] += coefficient[result] * value[x]
