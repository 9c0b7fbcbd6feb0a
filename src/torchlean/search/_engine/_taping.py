"""Kernels that lay out the tape of a group of rows."""

import numpy as np

from torchlean.search._engine._language import LANES, Ints, Lanes, kernel, lane_numbers, lanes
from torchlean.search._engine._records import (
    CURVE,
    DEFAULT,
    HINT,
    INPUT,
    MEAN,
    PANEL_FIELDS,
    PRODUCT,
    RELU,
    SQUARE,
    STATE,
    SUMS,
    TABLES,
    UNIT_VECTORS,
    Circuit,
    Relaxation,
    Tape,
)

REACHED, PINNED = 1, 2
"""Of an element. The ReLU of a pinned one is a unit, even if it is stable."""
_DEAD, _ACTIVE = 4, 8
_FLAT = 2.0**-24  # a chord so near to 0 or 1 is lost in the allowance for rounding


@kernel
def begin(c: Circuit, t: Tape, last: int, box: Ints, first_row: int, rows: int) -> None:
    """Spare lanes repeat the last row."""
    t.last = last
    t.runs = 0
    for lane in range(LANES):
        row = min(first_row + lane, rows - 1)
        t.row[lane] = row
        if lane == 0 or box[row] != t.run_box[t.runs - 1]:
            t.run_box[t.runs] = box[row]
            t.run_lane[t.runs] = lane
            t.runs += 1
    for element in range(c.first[last + 1]):
        t.state[element] = 0


@kernel
def gathered(r: Relaxation, t: Tape, table: int, column: int) -> Lanes:
    values, stride = r.tables[table], r.stride[table]
    found = lanes(values[t.run_box[0] * stride + column])
    if stride:
        for run in range(1, t.runs):
            own = values[t.run_box[run] * stride + column]
            found = np.where(lane_numbers() >= t.run_lane[run], own, found)
    return found


@kernel
def lay_out(c: Circuit, r: Relaxation, t: Tape) -> None:
    """All that the elements marked as reached depend on."""
    for step in range(t.last, 0, -1):
        _mark_sources(c, r, t, step)
    t.slots = 1
    t.terms = 0
    t.panel_count = 0
    t.member_count = 0
    t.units = 0
    t.stored = 0
    for step in range(t.last + 2):
        t.first_slot[step] = t.slots
        t.first_term[step] = t.terms
        t.first_panel[step] = t.panel_count
        t.first_unit[step] = t.units
        if step <= t.last:
            _add_step(c, r, t, step)


def _next_reached(t: Tape, element: int, end: int) -> int:
    while element < end and not t.state[element]:
        element = element + 1 if t.state_words[element >> 3] else (element | 7) + 1
    return element


def _mark_sources(c: Circuit, r: Relaxation, t: Tape, step: int) -> None:
    first, end, state = c.first[step], c.first[step + 1], t.state
    for panel in range(c.first_panel[step], c.first_panel[step + 1]):
        t.is_live[panel] = 0
    element = _next_reached(t, first, end)
    while element < end:
        if c.kind[step] == RELU and not state[c.source[c.first_term[element]]] & PINNED:
            chord = gathered(r, t, c.first_table[step] + 2, element - first)
            state[element] |= _DEAD * np.all(chord < _FLAT) + _ACTIVE * np.all(chord >= 1 - _FLAT)
        if not state[element] & _DEAD:
            for term in range(c.first_term[element], c.first_term[element + 1]):
                state[c.source[term]] |= REACHED
            for maker in range(c.first_maker[element], c.first_maker[element + 1]):
                t.is_live[c.maker[maker]] = 1
        element = _next_reached(t, element + 1, end)
    for panel in range(c.first_panel[step], c.first_panel[step + 1]):
        if t.is_live[panel]:
            at = PANEL_FIELDS * panel
            for member in range(c.panels[at + 2], c.panels[at + 3]):
                state[c.members[2 * member]] |= REACHED


def _add_step(c: Circuit, r: Relaxation, t: Tape, step: int) -> None:
    first, end, kind = c.first[step], c.first[step + 1], c.kind[step]
    element = _next_reached(t, first, end)
    while element < end:
        if t.state[element] & _DEAD:
            t.slot[element] = 0
        elif t.state[element] & _ACTIVE:
            t.slot[element] = t.slot[c.source[c.first_term[element]]]
        else:
            slack = lanes(0.0)
            if kind != INPUT and kind != RELU:
                slack = gathered(r, t, c.first_table[step], element - first)
            if kind == SUMS:
                _add_sum(c, t, step, element, slack)
            else:
                _add_unit(c, r, t, step, element, slack)
        element = _next_reached(t, element + 1, end)
    for panel in range(c.first_panel[step], c.first_panel[step + 1]):
        if t.is_live[panel]:
            given, at = PANEL_FIELDS * panel, PANEL_FIELDS * t.panel_count
            t.panels[at] = c.panels[given]
            t.panels[at + 1] = t.member_count
            for side in range(1, 3):
                _add_members(c, t, c.panels[given + side], c.panels[given + side + 1])
                t.panels[at + side + 1] = t.member_count
            t.panel_count += 1


def _add_members(c: Circuit, t: Tape, start: int, stop: int) -> None:
    count = t.member_count
    for member in range(start, stop):
        element = c.members[2 * member]
        slot = t.slot[element]
        t.members[2 * count] = slot
        t.members[2 * count + 1] = c.members[2 * member + 1]
        count += int((slot != 0) & (t.state[element] != 0))
    t.member_count = count


def _new_slot(c: Circuit, t: Tape, step: int, element: int, slack: Lanes) -> int:
    slot = t.slots
    t.slots = slot + 1
    t.slot[element] = slot
    t.step_of[slot] = step
    t.bias[slot] = c.bias[element]
    t.slack[slot] = slack
    return slot


def _add_sum(c: Circuit, t: Tape, step: int, element: int, slack: Lanes) -> None:
    if c.is_copy[element]:
        shared = t.slot[c.source[c.first_term[element]]]
        if shared:
            t.slot[element] = shared
            t.slack[shared] += slack
            return
    slot = _new_slot(c, t, step, element, slack)
    for term in range(c.first_term[element], c.first_term[element + 1]):
        source = t.slot[c.source[term]]
        t.term_slots[2 * t.terms] = slot
        t.term_slots[2 * t.terms + 1] = source
        t.term_weight[t.terms] = c.weight[term]
        t.terms += int(source != 0)


def _add_unit(c: Circuit, r: Relaxation, t: Tape, step: int, element: int, slack: Lanes) -> None:
    unit, at, kind = t.units, t.stored, c.kind[step]
    t.units = unit + 1
    t.unit_element[unit] = element
    t.unit_slots[3 * unit] = _new_slot(c, t, step, element, slack)
    if kind == INPUT:
        return
    t.unit_slots[3 * unit + 1] = t.slot[c.source[c.first_term[element]]]
    t.unit_slots[3 * unit + 2] = t.slot[c.source[c.first_term[element + 1] - 1]]
    t.unit_vectors[unit] = at
    t.stored = at + _by_kind(UNIT_VECTORS, kind)
    for table in range(_by_kind(TABLES, kind)):
        column = element - c.first[step]
        t.store[at + STATE + table] = gathered(r, t, c.first_table[step] + 1 + table, column)
    default = t.store[at + STATE] if kind == RELU else lanes(0.5)
    t.store[at + DEFAULT] = default
    t.store[at + HINT] = default
    t.store[at + MEAN] = lanes(0.0)
    t.store[at + SQUARE] = lanes(0.0)


def _by_kind(counts: tuple[int, ...], kind: int) -> int:
    return counts[RELU] if kind == RELU else counts[PRODUCT] if kind == PRODUCT else counts[CURVE]
