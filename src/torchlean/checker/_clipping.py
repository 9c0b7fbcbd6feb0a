"""Shrinking a box to the part in which an open clause can still be met.

See docs/certificates.md, "Clipping".
"""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import rows
from torchlean.relaxation._pass import Backward, BoundPass

_OUTWARD = 8  # roundings, of which the quotient has one
_GRID = 64  # parts of a side: two programs that round differently then mostly find the same box


class Clips(NamedTuple):
    """For each row, a box that holds every run of case `box` that meets `clause`."""

    box: Array
    clause: Array
    lower: Array
    upper: Array

    def take(self, index: Array) -> "Clips":
        return Clips(*(column[index] for column in self))


def clips(bounds: BoundPass, box: Array, clause: Array, found: Backward) -> Clips:
    """`found` bounds sums that are at most 0 where the clauses are met.

    A sum is at least bound + Σ |aᵢ|·dᵢ, where dᵢ is how far xᵢ is from its best end. So
    dᵢ ≤ −bound / |aᵢ|.
    """
    lower, upper = (rows(end, box) for end in bounds.bounds[0])
    a, numbers = found.weights[0], np.finfo(lower.dtype)
    d = -found.bound[:, None] / np.abs(a)
    part = (upper - lower) / _GRID
    d = np.fmax(d, np.ceil(d / part) * part)
    d = np.maximum(d, 0) * (1 + _OUTWARD * numbers.eps) + numbers.tiny
    highest, lowest = np.nextafter(lower + d, np.inf), np.nextafter(upper - d, -np.inf)
    return Clips(
        box,
        clause,
        np.where(a < 0, np.fmax(lower, lowest), lower),
        np.where(a > 0, np.fmin(upper, highest), upper),
    )


def clipped(box: Interval, is_open: Array, found: list[Clips]) -> tuple[Interval, Array]:
    """Each case's new box, and its clauses that are still open.

    A clause is met only within all of its clips. The new box holds that part of each open clause.
    """
    case, clause = np.nonzero(is_open)
    pair_of = np.full(is_open.shape, -1)
    pair_of[case, clause] = np.arange(len(case))
    shape = len(is_open), box.lower.shape[1]
    lower, upper = (np.broadcast_to(end, shape)[case] for end in box)
    for clip in found:
        pair = pair_of[clip.box, clip.clause]
        np.maximum.at(lower, pair[pair >= 0], clip.lower[pair >= 0])
        np.minimum.at(upper, pair[pair >= 0], clip.upper[pair >= 0])

    possible = ~(lower > upper).any(1)
    still_open = np.zeros_like(is_open)
    still_open[case[possible], clause[possible]] = True
    hull = Interval(*(np.array(np.broadcast_to(end, shape)) for end in box))
    cases, first = np.unique(case[possible], return_index=True)
    if len(cases):
        hull.lower[cases] = np.minimum.reduceat(lower[possible], first)
        hull.upper[cases] = np.maximum.reduceat(upper[possible], first)
    return hull, still_open
