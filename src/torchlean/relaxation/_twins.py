"""The differences of matching neurons in two networks. See docs/guarantees.md, "Two networks".

Two separate relaxations never cancel, even for one function. So a neuron h' = f(z') of the second
network is also written as h + (f(z') − f(z)), with h = f(z) from the first. That holds for any two
neurons with the same f, so a poor matching costs only tightness.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._curve import LIBM_ERROR
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._maps import Pick
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._relu import ReluRule, relu_chord
from torchlean.relaxation._rewiring import Rewiring
from torchlean.relaxation._rule import Enclosure, Entries, Rule, Tables
from torchlean.relaxation._smooth import Smooth

OWN, OTHER, OWN_ARGUMENT, OTHER_ARGUMENT, DIFFERENCE = range(5)
"""The inputs of a `Twin`: h', h, z', z and δ = z' − z."""
_RAMP = 16  # instead of a jump, so that programs that round differently agree


def paired(program: Program) -> Program:
    wiring, partners = Rewiring(program), _partners(program)
    for index, step in enumerate(program.steps):
        wiring.copy(step)
        if index in partners:
            assert isinstance(step.rule, ReluRule | Smooth)
            own, other = wiring.copies[index], wiring.copies[partners[index]]
            arguments = (*wiring.steps[own].sources, *wiring.steps[other].sources)
            delta = wiring.add(
                Step(_minus(step.size, program), arguments, step.shape, rounds=False)
            )
            sources = (own, other, *arguments, delta)
            twin = Step(Twin(step.rule), sources, step.shape, rounds=step.rounds)
            wiring.stand_ins[index] = wiring.add(twin)
    return wiring.finish()


def _partners(program: Program) -> dict[int, int]:
    """Of the steps that have one function, size and depth, the later half matches the earlier."""
    depths: list[int] = []
    alike: dict[object, list[int]] = {}
    for index, step in enumerate(program.steps):
        depths.append(max((depths[s] for s in step.sources), default=0) + step.rule.nonlinear)
        if type(step.rule) in (ReluRule, Smooth):
            function = id(step.rule.curve) if isinstance(step.rule, Smooth) else None
            alike.setdefault((function, step.size, step.rounds, depths[-1]), []).append(index)
    halves = ((group[len(group) // 2 :], group) for group in alike.values() if len(group) % 2 == 0)
    return {
        second: first for later, all_ in halves for second, first in zip(later, all_, strict=False)
    }


def _minus(size: int, program: Program) -> Affine:
    same = Pick.copying(np.arange(size), size, program.dtype)
    return Affine([same, same.negated()], [], size, program.dtype)


class Lines(NamedTuple):
    """below·δ − intercept ≤ f(z') − f(z) ≤ above·δ + intercept."""

    below: Array
    above: Array
    intercept: Array
    default: Array
    """The share that goes through the difference where no hint gives one."""


class Twin(Rule):
    """Its value is h'. A slope t in [0, 1] bounds it as (1 − t)·h' + t·(h + f(z') − f(z))."""

    nonlinear = True

    def __init__(self, function: ReluRule | Smooth) -> None:
        self.function = function

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        own, other = (
            self.function.enclose([inputs[place]], rounding)
            for place in (OWN_ARGUMENT, OTHER_ARGUMENT)
        )
        least, most = self._slopes(inputs)
        steepest = np.maximum(-least, most)
        scale = 2 * (own.scale + other.scale) + 8 * steepest * inputs[DIFFERENCE].magnitude()
        if own.error is None or other.error is None:
            return Enclosure(inputs[OWN], scale, None)
        # h' − h is f(z') − f(z) only up to the errors of both.
        return Enclosure(inputs[OWN], scale, own.error + other.error)

    def _slopes(self, inputs: Sequence[Interval]) -> Interval:
        """Bounds on the slope of f anywhere between z and z'."""
        one, other = inputs[OWN_ARGUMENT], inputs[OTHER_ARGUMENT]
        hull = Interval(np.minimum(one.lower, other.lower), np.maximum(one.upper, other.upper))
        if isinstance(self.function, ReluRule):
            dtype = hull.lower.dtype
            most = hull.upper > 0
            return Interval((most & (hull.lower >= 0)).astype(dtype), most.astype(dtype))
        curve = self.function.curve
        slopes = [curve.slope(point) for point in curve._candidates(curve.bends, hull)]
        least, most = np.minimum.reduce(slopes), np.maximum.reduce(slopes)
        size = curve.image(hull).magnitude() + np.maximum(-least, most) * (hull.magnitude() + 1)
        of_libm = 8 * LIBM_ERROR * size
        is_usable = curve.covers(hull) & np.isfinite(size)
        # With the ends crossed, `relax` never uses the difference.
        return Interval(
            np.where(is_usable, least - of_libm, 0), np.where(is_usable, most + of_libm, -1)
        )

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """f(z') − f(z) = least·δ + spread·s·δ for some s in [0, 1], and s·δ is a gate on δ."""
        least, most = self._slopes(inputs)
        spread = most - least
        chord, intercept = relu_chord(inputs[DIFFERENCE])
        below, above = least + spread * (1 - chord), least + spread * chord

        together = spread * inputs[DIFFERENCE].magnitude() / 2
        apart = sum(self._gap(inputs[place], spread) for place in (OWN_ARGUMENT, OTHER_ARGUMENT))
        advantage = (apart - together) / (apart + together + np.finfo(spread.dtype).tiny)
        default = np.clip(_RAMP * advantage, 0, 1)
        return (
            *Lines(below, above, spread * intercept, default),
            (spread >= 0).astype(below.dtype),
        )

    def _gap(self, argument: Interval, spread: Array) -> Array:
        """About what a neuron's own relaxation costs."""
        if isinstance(self.function, ReluRule):
            return relu_chord(argument)[1]
        return np.asarray(spread * (argument.upper - argument.lower) / 8)

    def shares(self, weight: Array, tables: Tables, slopes: Entries | None) -> Array:
        *_, default, is_usable = tables
        share = np.array(np.broadcast_to(default, weight.shape))
        if slopes is not None:
            share[slopes.row, slopes.element] = np.clip(slopes.value, 0, 1)
        return np.where(is_usable > 0, share, 0)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        below, above, intercept, *_ = tables
        moved = weight * self.shares(weight, tables, slopes)
        on_difference = moved * np.where(weight < 0, above, below)
        on_arguments = np.zeros_like(weight), np.zeros_like(weight)
        offset = -np.vecdot(np.abs(moved), intercept)
        return [weight - moved, moved, *on_arguments, on_difference], offset

    def restricted(self, outputs: Array) -> tuple[Rule, Array, list[Array]]:
        return self, outputs, [outputs] * 5

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        if position != DIFFERENCE:
            return np.zeros(inputs[position].lower.shape, bool)
        one, other = (self.function.loose(0, [inputs[at]]) for at in (OWN_ARGUMENT, OTHER_ARGUMENT))
        return np.asarray(one | other)
