"""Narrowing inner intervals to the runs that matter. See docs/certificates.md, "Shaving"."""

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import SHAVE_UPPER, Claims
from torchlean.checker._goal import Goal
from torchlean.checker._proof import read_hints, read_weights
from torchlean.relaxation._boxes import Boxes, Sides, narrowed
from torchlean.relaxation._pass import BoundPass, by_step


def shave(goal: Goal, bounds: BoundPass, is_open: Array, claims: Claims, boxes: Boxes) -> None:
    """Narrow `boxes`, for the runs that meet an open clause."""
    program, box = goal.program, claims.node
    is_upper = claims.kind == SHAVE_UPPER
    sign = np.where(is_upper, -1.0, 1.0)
    # With one clause open, those runs meet it, so no sum of its constraints is positive.
    weights = read_weights(claims, goal.members.shape[1]) * (is_open.sum(1) == 1)[box, None]
    own = by_step(program, np.arange(len(box)), claims.target, sign)
    members, hints = goal.members[is_open.argmax(1)[box]], read_hints(claims, program)
    last = goal.last
    if not weights.any():
        last, members = max([*own, *hints.multipliers]), members[:, :0]
    found = bounds.combination(last, box, members, weights, hints, own).bound
    ends = sign * np.minimum(found, sign * claims.point)
    for step, (row, element, _) in own.items():
        sides = Sides(box[row], element, is_upper[row])
        boxes.bounds[step] = narrowed(boxes.bounds[step], boxes.count, sides, ends[row])
