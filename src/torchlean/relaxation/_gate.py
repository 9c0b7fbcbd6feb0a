"""The rule of a value that passes where another is positive, and is zero elsewhere."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._maps import Pick, broadcast_map
from torchlean.relaxation._relu import relu_chord
from torchlean.relaxation._rule import Enclosure, Entries, Rule, Tables

# Both halves of a split hold its point, so the gate stays undecided above a split at 0.
# A second split here leaves it undecided only in a sliver.
_SLIVER = 2.0**-60


def gate(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    value, switch = operands
    if switch.constant is not None:
        mask = broadcast_map(value.shape, shape, (switch.constant > 0).astype(dtype), 0)
        return Affine([mask], [], math.prod(shape), dtype)
    one = np.ones((), dtype)
    switches = broadcast_map(switch.shape, shape, one, 0)
    if value.constant is None:
        return Gate(broadcast_map(value.shape, shape, one, 0), switches)
    return Gate(np.broadcast_to(value.constant, shape).reshape(1, -1), switches)


class Gate(Rule):
    """Its inputs are the value, unless that is constant, and the switch. It never rounds.

    Where the switch may have either sign, the result lies between min(value, 0) and max(value, 0),
    and so between their chords.
    """

    nonlinear = True

    def __init__(self, value: Pick | Array, switch: Pick) -> None:
        self._value, self.switch = value, switch
        self.sign_inputs = (int(isinstance(value, Pick)),)

    def values(self, first_input: Array) -> Array:
        return self._value.values(first_input) if isinstance(self._value, Pick) else self._value

    def _states(self, inputs: Sequence[Interval]) -> tuple[Interval, Array, Array]:
        """The value's bounds, where the gate is surely open, and where it may be open or shut."""
        lower, upper = self.switch.interval(inputs[-1])
        is_open = lower > 0
        return Interval(*map(self.values, inputs[0])), is_open, ~is_open & ~(upper <= 0)

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        value, is_open, undecided = self._states(inputs)
        lower = np.where(is_open, value.lower, undecided * np.minimum(value.lower, 0))
        upper = np.where(is_open, value.upper, undecided * np.maximum(value.upper, 0))
        return Enclosure(Interval(lower, upper), 2 * value.magnitude(), None)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """The slopes of the lower and the upper line, their distance from 0, and the jump."""
        value, is_open, undecided = self._states(inputs)
        chord, intercept = relu_chord(value)
        below, above = is_open + undecided * (1 - chord), is_open + undecided * chord
        return below, above, undecided * intercept, undecided * value.magnitude()

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        below, above, intercept, _ = tables
        on_value = weight * np.where(weight < 0, above, below)
        offset = -np.vecdot(np.abs(weight), intercept)
        if not isinstance(self._value, Pick):
            offset += np.vecdot(on_value, self._value)
        return self.by_input(on_value, np.zeros_like(weight)), offset

    def by_input(self, on_value: Array, on_switch: Array) -> list[Array]:
        first = [self._value.transpose(on_value)] if isinstance(self._value, Pick) else []
        return [*first, self.switch.transpose(on_switch)]

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        bounds = inputs[position]
        point = self.pivot(position, bounds)
        return (bounds.lower < point) & (point < bounds.upper)

    def pivot(self, position: int, bounds: Interval) -> Array:
        """The point whose sides are worth telling apart."""
        touches = (bounds.lower == 0) & (position in self.sign_inputs)
        return np.where(touches, _SLIVER, 0).astype(bounds.lower.dtype)
