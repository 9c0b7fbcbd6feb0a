"""Kernels for the backward pass over a tape, and for the forward pass that gives its gradient."""

import numpy as np

from torchlean.search._engine import _units
from torchlean.search._engine._language import Lanes, fma, kernel, lanes
from torchlean.search._engine._records import (
    HINT,
    PRODUCT,
    RELU,
    SUMS,
    Circuit,
    Relaxation,
    Tape,
    Work,
)
from torchlean.search._engine._seeds import adam_step, sow
from torchlean.search._engine._sums import sums_backward, sums_forward
from torchlean.search._engine._taping import gathered
from torchlean.search._schedule import SLOPE_RATE

ROUNDING = 1
"""The spare vector in which `backward` leaves what the envelopes cost."""
_RADIUS, _CENTRE = range(2)


def _is_square(c: Circuit, t: Tape, unit: int) -> bool:
    return bool(c.is_square[t.unit_element[unit]])


@kernel
def backward(c: Circuit, r: Relaxation, t: Tape, w: Work) -> Lanes:
    coefficient = t.coefficient
    for slot in range(t.slots):
        coefficient[slot] = lanes(0.0)
    total, rounding = sow(t, w), lanes(0.0)
    for step in range(t.last, -1, -1):
        kind, own = c.kind[step], lanes(0.0)
        for slot in range(t.first_slot[step], t.first_slot[step + 1]):
            own = fma(coefficient[slot], t.bias[slot], own)
            rounding = fma(abs(coefficient[slot]), t.slack[slot], rounding)
        if kind == SUMS:
            sums_backward(c, t, step)
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            if step == 0:
                weight, element = coefficient[t.unit_slots[3 * unit]], t.unit_element[unit]
                centre, radius = gathered(r, t, _CENTRE, element), gathered(r, t, _RADIUS, element)
                own += weight * centre - abs(weight) * radius
            elif kind == RELU:
                own += _units.relu_backward(t, unit)
            elif kind == PRODUCT:
                own += _units.product_backward(t, unit, _is_square(c, t, unit))
            else:
                own += _units.curve_backward(t, unit)
        total += own
    t.spare[ROUNDING] = rounding
    total -= rounding
    return np.where(abs(total) < np.inf, total, -np.inf)


@kernel
def forward(c: Circuit, r: Relaxation, t: Tape, pace: float, improved: Lanes) -> None:
    """The relaxed program where the bound is least. The units' hints then take a step."""
    for unit in range(t.first_unit[1]):
        slot, element = t.unit_slots[3 * unit], t.unit_element[unit]
        centre, radius = gathered(r, t, _CENTRE, element), gathered(r, t, _RADIUS, element)
        weight = t.coefficient[slot]
        t.value[slot] = centre + np.where(weight < 0, radius, np.where(weight > 0, -radius, 0.0))
    for step in range(1, t.last + 1):
        kind = c.kind[step]
        if kind == SUMS:
            sums_forward(c, t, step)
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            if kind == RELU:
                gradient = _units.relu_forward(t, unit)
            elif kind == PRODUCT:
                gradient = _units.product_forward(t, unit, _is_square(c, t, unit))
            else:
                gradient = _units.curve_forward(t, unit)
            if pace > 0:
                at = t.unit_vectors[unit]
                change = SLOPE_RATE * pace * adam_step(t.store, at, gradient, improved)
                t.store[at + HINT] = _units.clamped(t.store[at + HINT] + change)
