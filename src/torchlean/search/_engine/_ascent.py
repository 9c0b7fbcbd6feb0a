"""The kernel that optimises rows, from their memory to their hints and scores."""

import numpy as np

from torchlean.search._engine import _units
from torchlean.search._engine._language import LANES, Floats, Lanes, kernel, lanes
from torchlean.search._engine._passes import ROUNDING, backward, forward
from torchlean.search._engine._records import (
    BEST,
    DEFAULT,
    HINT,
    PRODUCT,
    RELU,
    SEED_VECTORS,
    Circuit,
    Relaxation,
    Tape,
    Work,
)
from torchlean.search._engine._seeds import (
    find_slots,
    follow,
    probed,
    read_seeds,
    seed_count,
    set_rates,
    update_seeds,
    write_seeds,
)
from torchlean.search._engine._taping import begin, lay_out
from torchlean.search._objectives import SLOPE_LEVELS, TINY, Scoring

_GAINS = int(Scoring.GAINS)


@kernel
def optimise(c: Circuit, r: Relaxation, t: Tape, w: Work, row: int, end: int, effort: int) -> int:
    """Groups of rows, until about `effort` vectors were visited. Returns the row after them.

    It writes no more hints than that and those of one group.
    """
    w.hints = 0
    while row < end and effort > 0:
        begin(c, t, w.last, w.box, row, end)
        read_seeds(c, t, w)
        lay_out(c, r, t)
        find_slots(t, w)
        if w.slope_columns:
            _recall(c, t, w)
        bound = _ascend(c, r, t, w)
        real = min(LANES, end - row)
        _report(c, t, w, bound, real)
        if w.scoring:
            if w.scoring == _GAINS:
                forward(c, r, t, 0.0, bound)
            _score(c, t, w, bound, real)
        effort -= max(w.iterations * (t.slots + t.member_count), LANES * t.units) + LANES
        row += real
    return row


def _of_rows(t: Tape, values: Floats) -> Lanes:
    for lane in range(LANES):
        t.spare[0, lane] = values[t.row[lane]]
    return t.spare[0]


def _ascend(c: Circuit, r: Relaxation, t: Tape, w: Work) -> Lanes:
    """Leaves the best hints that it met, with their coefficients."""
    trifle, best, going = _of_rows(t, w.trifle), lanes(-np.inf), lanes(1.0)
    for iteration in range(w.iterations):
        bound = probed(t, w, backward(c, r, t, w))
        improved = np.where(bound >= best, 1.0, 0.0)
        going = np.where(abs(bound - best) > trifle, going, 0.0)
        best = np.maximum(bound, best)
        going = np.where(best > w.enough, 0.0, going)
        if iteration == w.iterations - 1 or np.all(going == 0):
            break
        if iteration == 0 and w.depth:
            set_rates(t, w, bound)
        if w.probes:
            follow(t, w, best)
        forward(c, r, t, w.paces[iteration], improved)
        update_seeds(t, w, w.paces[iteration], improved)
    if np.all(improved > 0):
        return best
    for unit in range(t.first_unit[1], t.units):
        at = t.unit_vectors[unit]
        t.store[at + HINT] = np.where(improved > 0, t.store[at + HINT], t.store[at + BEST])
    for at in range(0, SEED_VECTORS * seed_count(w), SEED_VECTORS):
        t.seeds[at + HINT] = np.where(improved > 0, t.seeds[at + HINT], t.seeds[at + BEST])
    return probed(t, w, backward(c, r, t, w))


@kernel
def _recall(c: Circuit, t: Tape, w: Work) -> None:
    for step in range(1, t.last + 1):
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            at, column = t.unit_vectors[unit], _slope_column(c, t, step, unit)
            for lane in range(LANES):
                t.spare[0, lane] = w.slopes[t.row[lane] * w.slope_columns + column]
            level = t.spare[0]
            # In a smaller input box, an old slope on a stable neuron would only do harm.
            if c.kind[step] == RELU and not w.depth:
                level = np.where(t.store[at + _units.INTERCEPT] > TINY, level, 0.0)
            t.store[at + HINT] = np.where(level > 0, (level - 1) / SLOPE_LEVELS, t.store[at + HINT])


def _slope_column(c: Circuit, t: Tape, step: int, unit: int) -> int:
    return int(c.slope_column[step] + t.unit_element[unit] - c.first[step])


@kernel
def _report(c: Circuit, t: Tape, w: Work, bound: Lanes, real: int) -> None:
    t.spare[0] = bound
    for lane in range(real):
        row, before = t.row[lane], w.hints
        w.bound[row] = t.spare[0, lane]
        w.rounding[row] = t.spare[ROUNDING, lane]
        write_seeds(t, w, lane)
        if w.inputs:
            for unit in range(t.first_unit[1]):
                weight = t.coefficient[t.unit_slots[3 * unit], lane]
                w.on_inputs[row * w.inputs + t.unit_element[unit]] = weight
        if w.bound[row] > w.useful_above[row]:
            _list_slopes(c, t, w, lane)
        w.hint_count[row] = w.hints - before
        if w.slope_columns:
            for step in range(1, t.last + 1):
                for unit in range(t.first_unit[step], t.first_unit[step + 1]):
                    level = int(t.store[t.unit_vectors[unit] + HINT, lane] * SLOPE_LEVELS + 1.5)
                    w.slopes[row * w.slope_columns + _slope_column(c, t, step, unit)] = level


def _list_slopes(c: Circuit, t: Tape, w: Work, lane: int) -> None:
    """Those that make a difference."""
    count = w.hints
    for place in range(c.nonlinear_steps):
        step = c.by_position[place]
        if step > t.last:
            continue
        shift, is_relu = c.position[step] - c.first[step], c.kind[step] == RELU
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            at, weight = t.unit_vectors[unit], t.coefficient[t.unit_slots[3 * unit], lane]
            hint = t.store[at + HINT, lane]
            w.hint_position[count] = shift + t.unit_element[unit]
            w.hint_value[count] = hint
            is_used = (weight if is_relu else abs(weight)) > 0
            count += int(is_used & (hint != t.store[at + DEFAULT, lane]))
    w.hints = count


@kernel
def _score(c: Circuit, t: Tape, w: Work, bound: Lanes, real: int) -> None:
    stake = lanes(1.0)
    if w.scores_by_case:
        stake = np.where(bound > 0, 0.0, np.where(bound > -np.inf, TINY - bound, 0.0))
    for step in range(1, t.last + 1):
        kind = c.kind[step]
        for unit in range(t.first_unit[step], t.first_unit[step + 1]):
            term = c.first_term[t.unit_element[unit]]
            if kind == RELU:
                gap = (
                    _units.relu_gain(t, unit)
                    if w.scoring == _GAINS
                    else _units.relu_gap(t, unit, w.other_side)
                )
            elif kind == PRODUCT:
                gap, other = _units.product_gaps(t, unit)
                _credit(t, w, c.score_column[c.source[term + 1]], stake * other, real)
            else:
                gap = _units.curve_gap(t, unit)
            _credit(t, w, c.score_column[c.source[term]], stake * gap, real)


def _credit(t: Tape, w: Work, column: int, amount: Lanes, real: int) -> None:
    t.spare[0] = amount
    for lane in range(real):
        row = w.box[t.row[lane]] if w.scores_by_case else t.row[lane]
        w.scores[row * w.score_columns + column] += t.spare[0, lane]
