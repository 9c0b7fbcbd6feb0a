"""Linear bounds carried forward, whose cost grows with the inputs instead of the neurons.

See docs/certificates.md, "Forward bounds".
"""

from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._planes import Plane, Planes, planes
from torchlean.relaxation._program import Program
from torchlean.relaxation._rule import Tables

MOST_SYMBOLS = 32
_FIXED = 2.0**-22  # of its magnitude: a decimal that was rounded outward is narrower


class Form(NamedTuple):
    """In every run, a step lies within radius(ξ) of centre(ξ), for that run's ξ in [−1, 1]ᵈ.

    Both are affine, as (boxes, 1 + d, elements): the constant, then each symbol's coefficient.
    """

    centre: Array
    radius: Array

    def interval(self) -> Interval:
        lower, upper = self.centre - self.radius, self.centre + self.radius
        return Interval(
            lower[:, 0] - np.abs(lower[:, 1:]).sum(1), upper[:, 0] + np.abs(upper[:, 1:]).sum(1)
        )


def free_inputs(box: Interval) -> Array:
    return np.asarray(box.upper - box.lower > _FIXED * box.magnitude())


class ForwardBounds:
    """In each box, the widest of the free inputs are centre + radius·ξ, for a symbol ξ each."""

    def __init__(self, program: Program, box: Interval, count: int) -> None:
        self._program, self._forms = program, dict[int, Form]()
        box = Interval(*(np.broadcast_to(end, (count, end.shape[1])) for end in box))
        free, radius = free_inputs(box), (box.upper - box.lower) / 2
        symbols = min(free.sum(1).max(), MOST_SYMBOLS)
        widest = np.argsort(-radius * free, kind="stable")[:, :symbols]
        is_symbol = (widest[:, :, None] == np.arange(free.shape[1])) & free[:, None]
        self._shape = count, 1 + symbols
        form = self._constant(box)
        form.centre[:, 1:] = is_symbol * radius[:, None]
        form.radius[:, 0] *= ~is_symbol.any(1)
        self._forms[0] = self._widened(form, 0.0)

    def advance(self, index: int, tables: Tables, slack: Array, bounds: Interval) -> Interval:
        """Find the form of the next step, whose `bounds` are known, and what it says of those."""
        step = self._program.steps[index]
        inputs = [self._forms[source] for source in step.sources]
        if isinstance(step.rule, Affine):
            form = self._widened(self._through_affine(step.rule, inputs), slack)
        elif lines := planes(step.rule, tables):
            form = self._widened(_between(lines, inputs), slack)
        else:
            form = self._widened(self._constant(bounds), 0.0)
        self._forms[index] = form
        for source in step.sources:
            if self._program.last_reader[source] == index:
                self._forms.pop(source, None)
        lower, upper = form.interval()
        return Interval(np.fmax(bounds.lower, lower), np.fmin(bounds.upper, upper))

    def _zeros(self, size: int) -> Form:
        return Form(*np.zeros((2, *self._shape, size), self._program.dtype))

    def _constant(self, bounds: Interval) -> Form:
        form = self._zeros(bounds.lower.shape[1])
        form.centre[:, 0] = (bounds.lower + bounds.upper) / 2
        form.radius[:, 0] = (bounds.upper - bounds.lower) / 2
        return form

    def _through_affine(self, rule: Affine, inputs: list[Form]) -> Form:
        centre, radius = form = self._zeros(rule.size)
        centre[:, 0] = rule.bias
        for part, source in zip(rule.parts, inputs, strict=True):
            size = source.centre.shape[2]
            centre += part.apply(source.centre.reshape(-1, size), part.weights).reshape(
                centre.shape
            )
            radius += part.apply(source.radius.reshape(-1, size), part.magnitudes).reshape(
                radius.shape
            )
        return form

    def _widened(self, form: Form, slack: Array | float) -> Form:
        """By the envelope, and by the rounding of whatever is computed from this form."""
        size = (np.abs(form.centre) + np.abs(form.radius)).sum(1)
        own_rounding = self._program.allowance * size + self._program.arithmetic.absolute
        # Where the size is too large for that allowance, the form becomes NaN, which says nothing.
        form.radius[:, 0] += np.where(
            size < self._program.arithmetic.limit, slack + own_rounding, np.nan
        )
        return form


def _between(lines: Planes, inputs: list[Form]) -> Form:
    if lines.picks:
        pairs = zip(lines.picks, inputs, strict=True)
        inputs = [Form(*(table.take(pick.index, 2) for table in form)) for pick, form in pairs]
    lower, upper = _furthest(lines.below, inputs, -1), _furthest(lines.above, inputs, 1)
    return Form((lower + upper) / 2, (upper - lower) / 2)


def _furthest(plane: Plane, inputs: list[Form], direction: int) -> Array:
    """An affine function of ξ that the plane does not pass in that direction."""
    total = sum(
        slope[:, None] * centre + (direction * np.abs(slope))[:, None] * radius
        for slope, (centre, radius) in zip(plane.slopes, inputs, strict=True)
    )
    assert isinstance(total, np.ndarray)
    total[:, 0] += plane.offset
    return total
