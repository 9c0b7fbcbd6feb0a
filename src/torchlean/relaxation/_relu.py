"""The rule of ReLU."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._rule import NEGLIGIBLE, ElementwiseRule, Enclosure, Entries, Rule, Tables

# The default slope is CROWN's 0 or 1, joined by a steep ramp instead of a jump, so that two
# programs that round differently still arrive at nearly the same bound.
_RAMP = 128


def relu(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    return ReluRule()


def relu_chord(bounds: Interval) -> tuple[Array, Array]:
    """The slope and the intercept of the lowest line above max(x, 0) in the interval."""
    above, below = np.maximum(bounds.upper, 0), np.maximum(-bounds.lower, 0)
    slope = above / np.maximum(above + below, np.finfo(above.dtype).tiny)
    return slope, slope * below


class ReluRule(ElementwiseRule):
    """slope·x ≤ relu(x) for any slope in [0, 1], and relu(x) ≤ chord·x + intercept in bounds."""

    nonlinear = is_steady = True
    keeps_positive = True

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        (bounds,) = inputs
        image = Interval(np.maximum(bounds.lower, 0), np.maximum(bounds.upper, 0))
        return Enclosure(image, bounds.magnitude(), None)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        chord, intercept = relu_chord(inputs[0])
        return np.clip(_RAMP * (chord - 0.5) + 0.5, 0, 1), chord, intercept

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        default, chord, intercept = tables
        negative = np.minimum(weight, 0)
        # A positive weight takes the line below.
        coefficients = weight - negative
        coefficients *= default
        if slopes is not None:
            at = slopes.row, slopes.element
            coefficients[at] = np.maximum(weight[at], 0) * np.clip(slopes.value, 0, 1)
        # A negative one takes the chord.
        offset = np.vecdot(negative, intercept)
        negative *= chord
        coefficients += negative
        return [coefficients], offset

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        return (inputs[0].lower < -NEGLIGIBLE) & (inputs[0].upper > NEGLIGIBLE)
