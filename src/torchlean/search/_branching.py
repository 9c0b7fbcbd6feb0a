"""Choosing where to split.

An element's score is what its relaxation costs the bound, plus what it costs the intervals of
later elements, weighted by their own scores.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import BY_CLAUSE
from torchlean.checker._goal import Goal
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import pick, rows
from torchlean.relaxation._pass import BoundPass
from torchlean.search._advice import advice
from torchlean.search._columns import score_columns
from torchlean.search._tighten import Blame

_INDIRECT_WEIGHT = 1.5


class Splits(NamedTuple):
    position: Array
    point: Array
    possible: Array
    """False where nothing is left to split."""

    def take(self, index: Array) -> "Splits":
        return Splits(*(column[index] for column in self))

    def put(self, index: Array, others: "Splits") -> None:
        for column, values in zip(self, others, strict=True):
            column[index] = values


def pass_on_blame(bounds: BoundPass, scores: Array, blames: Sequence[Blame], onto: Array) -> None:
    """Add to each case's row of `onto`, which is `scores` or has a column for each input."""
    spans = score_columns(bounds.program).spans
    for step, sides, costs in reversed(blames):
        lower, upper = (pick(end, sides.box, sides.element) for end in bounds.bounds[step])
        stake = _INDIRECT_WEIGHT * scores[sides.box, spans[step].start + sides.element]
        stake = np.where(upper > lower, stake / (upper - lower), 0)
        first = np.flatnonzero(np.diff(sides.box, prepend=-1))
        onto[sides.box[first], : costs.shape[1]] += np.add.reduceat(stake[:, None] * costs, first)


def split_inputs(bounds: BoundPass, box: Array, scores: Array) -> Splits:
    lower, upper = _interval(bounds, 0, box)
    middle = lower / 2 + upper / 2
    informed = (scores > 0).any(1, keepdims=True) & np.isfinite(scores).all(1, keepdims=True)
    merit = np.where(informed, scores, upper - lower)
    merit = np.where((lower < middle) & (middle < upper), merit, -1)
    element, each = merit.argmax(1), np.arange(len(box))
    position = bounds.program.steps[0].start + element
    return Splits(position, middle[each, element].astype(np.float64), merit[each, element] >= 0)


def split_neurons(bounds: BoundPass, box: Array, scores: Array) -> Splits:
    splits = Splits(0 * box, np.zeros(len(box)), box < 0)
    if scores.shape[1]:
        best = scores.argmax(1)
        splits = splits_at(bounds, box, best)
        splits.possible[~(scores[np.arange(len(box)), best] > 0)] = False
    if len(others := np.flatnonzero(~splits.possible)):
        splits.put(others, _any_loose(bounds, box[others], scores[others]))
    return splits


def splits_at(bounds: BoundPass, box: Array, column: Array) -> Splits:
    """On these of the `score_columns`."""
    program, splits = bounds.program, Splits(0 * box, np.zeros(len(box)), box < 0)
    steps, elements = score_columns(program).locate(column)
    for reader in (program.steps[index] for index in program.nonlinear):
        for operand, step in enumerate(reader.sources):
            if len(here := np.flatnonzero((steps == step) & ~splits.possible)):
                ends = Interval(*(pick(e, box[here], elements[here]) for e in bounds.bounds[step]))
                point = advice(reader.rule).split_point(operand, ends)
                possible = _is_loose(bounds, _room(point, ends)) & bounds.finite[box[here]]
                splits.put(
                    here, Splits(program.steps[step].start + elements[here], point, possible)
                )
    return splits


def _any_loose(bounds: BoundPass, box: Array, scores: Array) -> Splits:
    program, each = bounds.program, np.arange(len(box))
    best, spans = np.zeros(len(box)), score_columns(program).spans
    splits = Splits(0 * each, np.zeros(len(box)), best > 0)
    for reader in (program.steps[index] for index in program.nonlinear):
        for operand, step in enumerate(reader.sources):
            ends = _interval(bounds, step, box)
            point = advice(reader.rule).split_point(operand, ends)
            room = _room(point, ends)
            loose = _is_loose(bounds, room) & bounds.finite[box, None]
            # With no score to go by, the most room.
            merit = np.where(loose, np.fmax(scores[:, spans[step]], 0) + 1e-20 * room, 0)
            element = merit.argmax(1)
            better = merit[each, element] > best
            best[better] = merit[each, element][better]
            found = Splits(program.steps[step].start + element, point[each, element], better)
            splits.put(better, found.take(better))
    return splits


def _room(point: Array, ends: Interval) -> Array:
    return np.asarray(np.minimum(point - ends.lower, ends.upper - point), np.float64)


def _is_loose(bounds: BoundPass, room: Array) -> Array:
    """An interval that crosses the point only by its allowance for underflow is not."""
    return room > 4 * bounds.program.arithmetic.absolute


def split_clauses(goal: Goal, is_open: Array) -> Splits:
    """Into halves that have as many open clauses."""
    count = np.cumsum(is_open, axis=1)
    last = (2 * count >= count[:, -1:] - count[:, -1:] % 2).argmax(1)
    number = last - goal.first_clause[goal.region_of(is_open)]
    return Splits(np.full(len(last), BY_CLAUSE), number.astype(np.float64), count[:, -1] > 1)


def _interval(bounds: BoundPass, step: int, box: Array) -> Interval:
    shape = len(box), bounds.program.steps[step].size
    return Interval(*(np.broadcast_to(rows(end, box), shape) for end in bounds.bounds[step]))
