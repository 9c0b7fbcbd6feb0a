"""Replaying a counterexample whose region has a ball, with no tolerance."""

from fractions import Fraction

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.checker._witness import Witness, WitnessChecker
from torchlean.floats._rounding import BINARY32
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import each_rounded


def replay_in_ball(checker: WitnessChecker, region: Region, near: Array) -> Witness | None:
    """An element at the float nearest to the centre's stands for the centre's, as along an axis of
    a box that holds no float. Any other is measured exactly."""
    ball = region.ball
    assert ball is not None
    stays = (near == np.array(each_rounded(BINARY32.nearest, ball.centre))).tolist()
    lower, upper = (
        tuple(x if stay else end for x, stay, end in zip(ball.centre, stays, ends, strict=True))
        for ends in (region.lower, region.upper)
    )
    witness = checker.replay(Region(lower, upper, region.clauses), near)
    if witness is None:
        return None
    elements = zip(ticking(witness._exact_inputs), ball.centre, stays, strict=True)
    moves = [Fraction(0) if stay else value - x for value, x, stay in elements]
    return witness if ball.allows(moves) else None
