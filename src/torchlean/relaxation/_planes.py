"""The default lines of a nonlinear rule, element by element."""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._bilinear import Bilinear
from torchlean.relaxation._flow import Settled
from torchlean.relaxation._maps import Pick
from torchlean.relaxation._relu import ReluRule
from torchlean.relaxation._rule import Rule, Tables
from torchlean.relaxation._smooth import Smooth, Tangents


class Plane(NamedTuple):
    """Σ slopes[k]·(operand k) + offset"""

    slopes: tuple[Array, ...]
    offset: Array


class Planes(NamedTuple):
    """Within the bounds, each element of the result lies between the two."""

    below: Plane
    above: Plane
    picks: tuple[Pick, ...] = ()
    """Where the operands are in the inputs, unless element i reads element i."""


def planes(rule: Rule, tables: Tables) -> Planes | None:
    if isinstance(rule, ReluRule):
        default, chord, intercept = tables
        return Planes(Plane((default,), np.zeros_like(intercept)), Plane((chord,), intercept))
    if isinstance(rule, Smooth):
        below, negated = Tangents(*tables[:5]), Tangents(*tables[5:10])
        above = Plane((-negated.slope,), -negated.offset)
        return Planes(Plane((below.slope,), below.offset), above)
    if isinstance(rule, Bilinear):
        cx, _, cy, _, middle, gap, _ = tables
        return Planes(Plane((cy, cx), middle - gap), Plane((cy, cx), middle + gap), rule.picks)
    if isinstance(rule, Settled):
        same = Plane((np.ones((1, 1), np.float32),), np.zeros((1, 1), np.float32))
        return Planes(same, same)
    return None
