"""Choosing the intervals to shave.

A bound that is nearly positive leaves little room for a run whose objective is at most 0. Over
those runs alone, the intervals are far narrower. That raises the bound again, and splits no case.
"""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import SHAVE_LOWER, SHAVE_UPPER, Claims
from torchlean.ir._interval import Interval
from torchlean.search._branching import splits_at
from torchlean.search._columns import intervals_at, score_columns
from torchlean.search._objectives import Narrowings, Objectives, Probes, Scoring, claims_of
from torchlean.search._optimiser import Optimiser

_ITERATIONS, _PACE = 3, 0.5
_SIZE = 6.0  # of a probe at first, times the shortfall over the width
_FAR_SIDE = 0.15  # of an interval, beyond its kink
_LEVELS_AN_OCTAVE = 4
_UNTRIED = 127


class Zeal(NamedTuple):
    most: int
    """Elements of one case, the highest scores first."""
    cover: float
    """Times the shortfall, that their scores need add up to."""
    fewest: int
    """Where fewer make up that much, none is shaved."""
    again: int
    """Levels by which the shortfall must be below a side's, for that to be tried."""
    least_gain: float
    """The share of an interval that repays a claim."""


class Shaved(NamedTuple):
    narrowings: Narrowings
    claims: Claims


def untried(cases: int, columns: int) -> Array:
    """(cases, `score_columns`, sides): the `_level` of the shortfall at which each gives way."""
    return np.full((cases, columns, 2), _UNTRIED, np.int8)


def _level(shortfall: Array) -> Array:
    return np.asarray(np.clip(_LEVELS_AN_OCTAVE * np.log2(shortfall), -120, 120), np.int8)


def matters(ends: Interval, kink: Array, is_upper: Array) -> Array:
    """A ReLU that is nearly always 0 has a chord that its lower end hardly moves."""
    beyond = np.where(is_upper, kink - ends.lower, ends.upper - kink)
    return np.asarray(beyond > _FAR_SIDE * (ends.upper - ends.lower))


def shave(
    optimise: Optimiser,
    asked: Objectives,
    shortfall: Array,
    scores: Array,
    levels: Array,
    zeal: Zeal,
) -> Shaved | None:
    """In each case that has a row in `asked`.

    The cases' `scores` and `levels` are brought up to date.
    """
    bounds = optimise.bounds
    if not (len(asked.box) and scores.size):
        return None
    row, column, is_upper = _candidates(asked.box, shortfall, scores, levels, zeal)
    if not len(row):
        return None
    ends = intervals_at(bounds, asked.box[row], column)
    position, kink, possible = splits_at(bounds, asked.box[row], column)
    if not (kept := possible & matters(ends, kink, is_upper)).any():
        return None
    row, column, is_upper, position, lower, upper = (
        table[kept] for table in (row, column, is_upper, position, *ends)
    )
    case, sign = asked.box[row], np.where(is_upper, -1, 1).astype(np.float32)
    end, width, shortfall = np.where(is_upper, upper, lower), upper - lower, shortfall[row]
    probes = Probes(position, sign, end, _SIZE * shortfall / width)
    asked = asked.take(row).but(
        probes=probes,
        useful_above=sign * end + zeal.least_gain * width,
        iterations=_ITERATIONS,
        pace=_PACE,
        enough=np.inf,
        with_inputs=False,
        scoring=Scoring.NONE,
        scores_by_case=False,
    )
    found = optimise(asked)
    moved, gains = found.bound - sign * end, found.bound > asked.useful_above
    level = _level(np.fmin(np.fmax(shortfall + moved * probes.size, shortfall / 10), shortfall))
    _learn(optimise, levels, (case, column, is_upper.astype(int)), level)
    if not gains.any():
        return None
    np.multiply.at(scores, (case[gains], column[gains]), np.maximum(1 - moved / width, 0)[gains])
    claims = claims_of(asked, found, gains, np.where(is_upper, SHAVE_UPPER, SHAVE_LOWER), position)
    return Shaved(Narrowings(case[gains], position[gains], sign[gains], claims.point), claims)


def _candidates(
    case: Array, shortfall: Array, scores: Array, levels: Array, zeal: Zeal
) -> tuple[Array, Array, Array]:
    """The row, the column and the side of each."""
    own = scores[case]
    best = np.argpartition(-own, min(zeal.most, own.shape[1] - 1))[:, : zeal.most]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(own, best, 1)), 1)
    stakes = np.take_along_axis(own, best, 1)
    is_needed = (stakes > 0) & (np.cumsum(stakes, 1) - stakes < zeal.cover * shortfall[:, None])
    is_needed &= (is_needed.sum(1) >= zeal.fewest)[:, None]
    is_due = levels[case[:, None], best] >= _level(shortfall)[:, None, None] + zeal.again
    row, place, side = np.nonzero(is_needed[..., None] & is_due)
    return row, best[row, place], side == 1


def _learn(
    optimise: Optimiser, levels: Array, at: tuple[Array, Array, Array], level: Array
) -> None:
    """The sides of a step that were never tried are taken to be like the best that was."""
    columns, (case, column, _) = score_columns(optimise.bounds.program), at
    levels[at], step = level, columns.locate(column)[0]
    for index in np.unique(step).tolist():
        here, own = step == index, levels[:, columns.spans[index]]
        if (is_untried := own == _UNTRIED).any():
            best = np.full(len(levels), -_UNTRIED, np.int8)
            np.maximum.at(best, case[here], level[here])
            np.copyto(
                own, best[:, None, None], where=is_untried & (best > -_UNTRIED)[:, None, None]
            )
