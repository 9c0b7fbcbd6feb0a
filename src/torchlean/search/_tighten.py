"""Tightening the arguments of nonlinearities, and noting what their widths are owed to."""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import LOWER_BOUND, UPPER_BOUND, Claims
from torchlean.relaxation._boxes import Sides, pick, rows
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search._objectives import Cuts, Memory, Objectives, Outcome, Scoring, claims_of
from torchlean.search._optimiser import Optimiser

_TRIFLE = 3e-4  # of an interval's width


class Blame(NamedTuple):
    """How much earlier elements widened some sides of a step, whose boxes are in order."""

    step: int
    sides: Sides
    costs: Array
    """(sides, inputs), or (sides, the first `score_columns`)."""


def input_spread(bounds: BoundPass, box: Array, weight: Array) -> Array:
    """How far each input can move a linear function with these coefficients."""
    lower, upper = bounds.bounds[0]
    spread: Array = np.abs(weight) * rows((upper - lower) / 2, box)
    return spread


def sides_of(bounds: BoundPass, step: int, wanted: Array) -> Sides:
    """Both sides of each, with those of one place in an image together: they share a cone."""
    sides = both_sides(wanted)
    if step not in bounds.program.local:
        return sides
    pixels = int(np.prod(bounds.program.steps[step].shape[-2:]))
    return sides.take(np.lexsort((sides.element % pixels, sides.box)))


def objectives_on_sides(bounds: BoundPass, step: int, sides: Sides, cuts: Cuts) -> Objectives:
    count, dtype = len(sides.box), bounds.program.dtype
    memory = Memory(
        np.zeros((count, 0), np.uint8),
        np.zeros((count, cuts.sign.shape[1]), dtype),
        np.where(sides.is_upper, -1, 1).astype(dtype)[:, None],
    )
    never, none = np.full(count, np.inf, dtype), np.full(count, -1, dtype)
    return Objectives(step, sides.box, sides.element[:, None], memory, cuts, never, none)


def tighten_by_default(optimise: Optimiser, step: int, sides: Sides, blame: bool) -> list[Blame]:
    """What the checker does at a node marked BACKWARD. May blame the inputs."""
    bounds = optimise.bounds
    if not len(sides.box) or (step in bounds.program.sharp and not blame):
        return []
    asked = objectives_on_sides(bounds, step, sides, Cuts.none(bounds.count))
    found = optimise(asked.but(with_inputs=blame))
    bounds.narrow(step, sides, found.bound)
    return [Blame(step, sides, input_spread(bounds, sides.box, found.on_inputs))] if blame else []


def tighten_by_ascent(
    optimise: Optimiser,
    step: int,
    sides: Sides,
    cuts: Cuts,
    iterations: int,
    *,
    least_gain: float = 0.0,
    blame: bool = False,
) -> tuple[list[Blame], list[Claims]]:
    """Narrow each side with hints of its own, if that gains this share of its interval.

    May blame the earlier relaxations.
    """
    bounds = optimise.bounds
    if not len(sides.box) or (step in bounds.program.sharp and not cuts.sign.size):
        return [], []
    lower, upper = (pick(end, sides.box, sides.element) for end in bounds.bounds[step])
    width = np.nan_to_num(upper - lower, posinf=0)
    asked = objectives_on_sides(bounds, step, sides, cuts).but(
        iterations=iterations,
        useful_above=np.where(sides.is_upper, -upper, lower) + least_gain * width,
        scoring=Scoring.GAPS if blame else Scoring.NONE,
        other_side=0.0,
    )
    # After splits, a multiplier starts slowly, and that is no sign that it is done.
    if not cuts.sign.size and step != bounds.program.output:
        asked = asked.but(trifle=_TRIFLE * width)
    found = optimise(asked)
    gains = found.bound > asked.useful_above
    bounds.narrow(step, sides.take(gains), found.bound[gains])
    return [Blame(step, sides, found.scores)] * blame, [
        claims_on_sides(bounds, asked, found, gains)
    ]


def claims_on_sides(bounds: BoundPass, asked: Objectives, found: Outcome, chosen: Array) -> Claims:
    kind = np.where(asked.memory.weights[:, 0] < 0, UPPER_BOUND, LOWER_BOUND)
    position = bounds.program.steps[asked.last].start + asked.elements[:, 0]
    return claims_of(asked, found, chosen, kind, position)
