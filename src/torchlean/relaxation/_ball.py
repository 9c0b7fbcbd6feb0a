"""The rule of an input that lies in a ball as well as in its box. See docs/guarantees.md, "Balls".

It is the identity. Going backward it divides each coefficient w into a share g that the ball
bounds, and a rest that the box does. Every division is sound.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY64
from torchlean.ir._ball import Ball
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import each_rounded
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._rewiring import Rewiring
from torchlean.relaxation._roundoff import ETA, u
from torchlean.relaxation._rule import ElementwiseRule, Enclosure, Entries, Rule, Tables

ENTRY = 1
"""The number of the ball's step."""
_NEWTON_STEPS = 3


def confined(program: Program, ball: Ball) -> Program:
    rules: dict[str, type[InBall]] = {"l2": InL2Ball, "l1": InL1Ball, "pixels": FewPixels}
    rule = rules[ball.norm](ball, program)
    wiring = Rewiring(program)
    wiring.copy(program.steps[0])
    wiring.add(Step(rule, (0,), program.steps[0].shape))
    for step in program.steps[1:]:
        # A split on the input must keep its position, so a nonlinearity still reads the box.
        wiring.stand_ins[0] = 0 if step.rule.nonlinear else ENTRY
        wiring.copy(step)
    wiring.stand_ins[0] = ENTRY
    return wiring.finish()


class InBall(Rule):
    """Its tables are the centre c, and how far the box lets each element fall and rise from it."""

    def __init__(self, ball: Ball, program: Program) -> None:
        centre = np.array([each_rounded(BINARY64.nearest, ball.centre)])
        self.centre = centre.astype(program.dtype)
        self.radius = BINARY64.up(ball.radius)
        # A point of the ball may be rounded before the model reads it, perhaps by way of float64.
        self.relative, self.absolute = (2 * u, 2 * ETA) if program.rounding else (0.0, 0.0)

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        (bounds,) = inputs
        scale = 2 * (bounds.magnitude() + np.abs(self.centre)) + self.reach
        return Enclosure(bounds, scale, None)

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        ((lower, upper),) = inputs
        return self.centre, np.maximum(self.centre - lower, 0), np.maximum(upper - self.centre, 0)

    @property
    @abstractmethod
    def reach(self) -> float:
        """At least what the radius adds to the bound, for each unit of a coefficient."""

    def blur(self, centre: Array) -> Array:
        """How far rounding may move an element that lies at the centre."""
        return np.asarray(self.relative * np.abs(centre) + self.absolute)

    @staticmethod
    def room(weight: Array, tables: Tables) -> Array:
        """How far each element can move in the direction that lowers the bound."""
        _, below, above = tables
        return np.where(weight > 0, below, above)


class InNormBall(InBall, ElementwiseRule):
    """g·x ≥ g·c − r·‖g‖, in the dual norm. Some of a ball's axes make a ball again."""

    @property
    def reach(self) -> float:
        # Rounding stretches a move by as much as it does any number.
        return self.radius * (1 + self.relative)

    @abstractmethod
    def share(self, size: Array, room: Array) -> Array:
        """|g|, between 0 and `size`, which is |w|."""

    @abstractmethod
    def dual_norm(self, share: Array) -> Array: ...

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        centre = tables[0]
        share = self.share(np.abs(weight), self.room(weight, tables))
        g = np.copysign(share, weight)
        of_rounding = np.vecdot(share, self.blur(centre))
        offset = np.vecdot(g, centre) - self.reach * self.dual_norm(share) - of_rounding
        return [weight - g], offset


class InL2Ball(InNormBall):
    def share(self, size: Array, room: Array) -> Array:
        """The minimiser moves each element by min(room, |w| / level), for one level."""
        tiny = np.finfo(size.dtype).tiny
        squares, rooms, budget = size * size, room * room, self.radius * self.radius
        level = squares.sum(1, keepdims=True) / (budget + tiny)  # squared, and too high at first
        for _ in range(_NEWTON_STEPS):
            free = (squares < level * rooms).astype(size.dtype)
            left = np.maximum(budget - np.vecdot(1 - free, rooms), tiny)
            level = np.fmin(level, (np.vecdot(free, squares) / left)[:, None])
        return np.asarray(np.fmin(size, np.sqrt(level) * room))

    def dual_norm(self, share: Array) -> Array:
        lost_to_underflow = share.shape[1] * np.finfo(share.dtype).tiny
        return np.asarray(np.sqrt(np.vecdot(share, share) + lost_to_underflow))


class InL1Ball(InNormBall):
    def share(self, size: Array, room: Array) -> Array:
        """The minimiser spends the radius on the largest coefficients first."""
        order = np.argsort(-size, axis=1)
        is_spent = np.take_along_axis(room, order, 1).cumsum(1) >= self.radius
        last = np.take_along_axis(order, is_spent.argmax(1)[:, None], 1)
        return np.asarray(np.minimum(size, np.take_along_axis(size, last, 1) * is_spent[:, -1:]))

    def dual_norm(self, share: Array) -> Array:
        return np.asarray(share.max(1))


class FewPixels(InBall):
    """w·x ≥ w·c − the largest losses that single pixels can cause. The box is already used."""

    reach = 0.0

    def __init__(self, ball: Ball, program: Program) -> None:
        super().__init__(ball, program)
        self.layout = before, _, after = ball.layout
        self.count = min(math.floor(ball.radius), before * after)

    def losses(self, weight: Array, tables: Tables) -> Array:
        each = np.abs(weight) * self.room(weight, tables)
        return np.asarray(each.reshape(len(each), *self.layout).sum(2).reshape(len(each), -1))

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        centre, losses = tables[0], self.losses(weight, tables)
        spared = losses.shape[1] - self.count
        worst = np.partition(losses, spared - 1, axis=1)[:, spared:].sum(1)
        of_rounding = np.vecdot(np.abs(weight), self.blur(centre))
        return [np.zeros_like(weight)], np.vecdot(weight, centre) - worst - of_rounding
