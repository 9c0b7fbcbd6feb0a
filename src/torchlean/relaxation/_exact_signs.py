"""The signs that a program's real outputs have in a box, found without any rounding.

A linear bound has an allowance for its own rounding, so it cannot show that a slope which is 0 in
some places is never negative. Sums and products of numbers with known signs can.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._bilinear import Bilinear
from torchlean.relaxation._flow import Facts, Settled
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._rewiring import Rewiring


class _Signs(NamedTuple):
    """(boxes, elements): where a value may be negative, and where it may be positive."""

    negative: Array
    positive: Array


def with_signs(program: Program) -> Program:
    if program.rounding:
        return program
    wiring, steps = Rewiring(program), program.steps[: program.output + 1]
    for step in program.steps:
        wiring.copy(step)
    shapes = [(step.size,) for step in steps]
    rule = Settled(partial(_of_outputs, steps), shapes[-1], shapes)
    known = Step(rule, (program.output,), shapes[-1], context=tuple(range(len(steps))))
    wiring.stand_ins[program.output] = wiring.add(known)
    return wiring.finish()


def _of_outputs(steps: tuple[Step, ...], *intervals: Interval) -> Facts:
    known = [intervals[0]]
    for step, (lower, upper) in zip(ticking(steps[1:]), intervals[1:], strict=True):
        negative, positive = _of_step(step, [known[s] for s in (*step.sources, *step.context)])
        lower = np.where(negative, lower, np.maximum(lower, 0))
        known.append(Interval(lower, np.where(positive, upper, np.minimum(upper, 0))))
    return Facts(known[-1])


def _of_interval(bounds: Interval) -> _Signs:
    return _Signs(~(bounds.lower >= 0), ~(bounds.upper <= 0))


def _of_step(step: Step, inputs: list[Interval]) -> _Signs:
    rule, signs = step.rule, list(map(_of_interval, inputs))
    if isinstance(rule, Affine) and type(rule).envelope is Affine.envelope:
        return _of_sum(rule, signs)
    if type(rule) is Bilinear:
        x, y = (_Signs(*map(p.values, each)) for p, each in zip(rule.picks, signs, strict=True))
        opposed = (x.negative & y.positive) | (x.positive & y.negative)
        alike = (x.negative & y.negative) | (x.positive & y.positive)
        return _Signs(opposed & ~rule.square, alike)
    image, _, error = rule.enclose(inputs, False)
    # Only an image that was found without rounding says something of its own.
    return _of_interval(image) if error is None else _Signs(*np.ones((2, 1, step.size), bool))


def _of_sum(rule: Affine, inputs: list[_Signs]) -> _Signs:
    """It counts the terms of each sign. A sum of zeros and ones is 0 only if all are."""
    negative, positive = np.zeros((2, 1, rule.size), bool)
    for bias in rule.biases:
        negative, positive = negative | (bias.value < 0), positive | (bias.value > 0)
    for part, signs in zip(rule.parts, inputs, strict=True):
        keeps, flips = (part.weights > 0).astype(rule.dtype), (part.weights < 0).astype(rule.dtype)
        below, above = (side.astype(rule.dtype) for side in signs)
        negative = negative | (part.apply(below, keeps) + part.apply(above, flips) > 0)
        positive = positive | (part.apply(above, keeps) + part.apply(below, flips) > 0)
    return _Signs(negative, positive)
