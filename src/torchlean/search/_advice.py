"""What the search wants to know of each kind of rule.

A mistake here can cost a proof, but cannot make a false one.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Generic, TypeVar

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._bilinear import Bilinear
from torchlean.relaxation._cone import Embedded
from torchlean.relaxation._flow import Settled
from torchlean.relaxation._gate import Gate
from torchlean.relaxation._maps import Pick
from torchlean.relaxation._program import Program
from torchlean.relaxation._relu import ReluRule
from torchlean.relaxation._rule import NEGLIGIBLE, Entries, Rule, Tables, is_wide
from torchlean.relaxation._smooth import Smooth, Tangents
from torchlean.relaxation._stairs import Stairs

R = TypeVar("R", bound=Rule)
_ADVISERS: dict[type[Rule], type["Advice[Any]"]] = {}


def advice(rule: Rule) -> "Advice[Any]":
    if type(rule) not in _ADVISERS:
        import_module(f"{__package__}._further_advice")
        known = next(kind for kind in type(rule).__mro__ if kind in _ADVISERS)
        _ADVISERS[type(rule)] = _ADVISERS[known]
    return _ADVISERS[type(rule)](rule)


def step_values(program: Program, points: Array) -> list[Array]:
    """Every step's value at these inputs, with no regard for rounding."""
    values = [points]
    for step in ticking(program.steps[1:]):
        value = advice(step.rule).evaluate([values[source] for source in step.sources])
        values.append(np.broadcast_to(value, (len(points), step.size)))
    return values


class Advice(ABC, Generic[R]):
    def __init_subclass__(cls, on: type[Rule]) -> None:
        _ADVISERS[on] = cls

    def __init__(self, rule: R) -> None:
        self.rule = rule

    @abstractmethod
    def evaluate(self, inputs: Sequence[Array]) -> Array: ...

    @abstractmethod
    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]: ...

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        """The value of the linear bound that `backward` chose, and its gradient in `slopes`."""
        return self.evaluate(inputs), None

    def default_slopes(self, tables: Tables) -> Array:
        """For each output element, the slope in [0, 1] that `backward` takes without a hint."""
        raise NotImplementedError

    def adjustable(self, tables: Tables) -> Array:
        """The output elements whose slope is worth choosing."""
        raise NotImplementedError

    def uses_slopes(self, weight: Array) -> Array:
        """Where a slope makes a difference, given the output's coefficients."""
        used: Array = weight != 0
        return used

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """For each input element, how much its relaxation may cost the bound."""
        raise NotImplementedError

    def gains(self, inputs: Sequence[Array], weight: Array, tables: Tables) -> list[Array]:
        """As `gaps`, for a split of each element, knowing the inputs where the bound is least."""
        return self.gaps(weight, tables)

    def split_point(self, position: int, bounds: Interval) -> Array:
        middle: Array = bounds.lower / 2 + bounds.upper / 2
        return middle


class _OnAffine(Advice[Affine], on=Affine):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        pairs = zip(self.rule.parts, inputs, strict=True)
        return sum((part.apply(value, part.weights) for part, value in pairs), self.rule.bias)

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [part.transpose(weight) for part in self.rule.parts]


class _OnSettled(Advice[Settled], on=Settled):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return inputs[0]

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight]


class _OnEmbedded(Advice[Embedded], on=Embedded):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return advice(self.rule.inner).evaluate(self._picked(inputs))

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return self.rule.spread(advice(self.rule.inner).gradient(self._picked(inputs), weight))

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        return advice(self.rule.inner).follow(self._picked(inputs), weight, tables, slopes)

    def default_slopes(self, tables: Tables) -> Array:
        return advice(self.rule.inner).default_slopes(tables)

    def adjustable(self, tables: Tables) -> Array:
        return advice(self.rule.inner).adjustable(tables)

    def uses_slopes(self, weight: Array) -> Array:
        return advice(self.rule.inner).uses_slopes(weight)

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        return self.rule.spread(advice(self.rule.inner).gaps(weight, tables))

    def _picked(self, inputs: Sequence[Array]) -> list[Array]:
        pairs = zip(inputs, self.rule.places, strict=True)
        return [value if places is None else value.take(places, 1) for value, places in pairs]


class _OnRelu(Advice[ReluRule], on=ReluRule):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return np.maximum(inputs[0], 0)

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight * (inputs[0] > 0)]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        default, chord, intercept = tables
        point = np.broadcast_to(inputs[0], weight.shape)
        value, gradient = default * point, None
        if slopes is not None:
            at = slopes.row, slopes.element
            picked = point[at]
            value[at] = slopes.value * picked
            gradient = np.maximum(weight[at], 0) * picked
        above = chord * point
        above += intercept
        above -= value
        above *= weight < 0
        value += above
        return value, gradient

    def default_slopes(self, tables: Tables) -> Array:
        return tables[0]

    def adjustable(self, tables: Tables) -> Array:
        return tables[2] > NEGLIGIBLE

    def uses_slopes(self, weight: Array) -> Array:
        return weight > 0

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        return [np.maximum(-weight, 0) * tables[2]]

    def gains(self, inputs: Sequence[Array], weight: Array, tables: Tables) -> list[Array]:
        """The geometric mean of what the two halves can gain at most."""
        (x,), (_, chord, intercept) = inputs, tables
        above = chord * x + intercept
        mean = np.sqrt(np.maximum(above, 0) * np.maximum(above - x, 0))
        return [np.maximum(-weight, 0) * (mean * (intercept > 0) + intercept / 100)]

    def split_point(self, position: int, bounds: Interval) -> Array:
        return np.zeros_like(bounds.lower)


class _OnGate(Advice[Gate], on=Gate):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return np.where(self.rule.switch.values(inputs[-1]) > 0, self.rule.values(inputs[0]), 0)

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        passed = weight * (self.rule.switch.values(inputs[-1]) > 0)
        return self.rule.by_input(passed, np.zeros_like(passed))

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        (below, above, intercept, _), value = tables, self.rule.values(inputs[0])
        return np.where(weight < 0, above * value + intercept, below * value - intercept), None

    def default_slopes(self, tables: Tables) -> Array:
        return tables[0]

    def adjustable(self, tables: Tables) -> Array:
        return np.zeros(tables[0].shape, bool)

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        _, _, intercept, jump = tables
        return self.rule.by_input(np.abs(weight) * intercept, np.abs(weight) * jump)

    def split_point(self, position: int, bounds: Interval) -> Array:
        return self.rule.pivot(position, bounds)


class _OnBilinear(Advice[Bilinear], on=Bilinear):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        x, y = map(Pick.values, self.rule.picks, inputs)
        product: Array = x * y
        return product

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        x, y = map(Pick.values, self.rule.picks, inputs)
        return [self.rule.picks[0].transpose(weight * y), self.rule.picks[1].transpose(weight * x)]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        x, y = (np.broadcast_to(v, weight.shape) for v in map(Pick.values, self.rule.picks, inputs))
        cx, _, cy, _, middle, gap, _ = tables
        value = cy * x + cx * y + middle + np.where(weight < 0, gap, -gap)
        if slopes is None:
            return value, None
        at, change = (slopes.row, slopes.element), self.rule.tilted(weight, tables, slopes)
        (for_x, cx, for_y, cy, dip), x, y, own = change.parts, x[at], y[at], weight[at]
        value[at] += (change.on_x * x + change.on_y * y + change.offset) / np.where(own, own, 1)
        return value, 2 * (for_x * (x - cx) + for_y * (y - cy) - 2 * dip)

    def default_slopes(self, tables: Tables) -> Array:
        return np.full((1, len(self.rule.square)), 0.5, tables[0].dtype)

    def adjustable(self, tables: Tables) -> Array:
        return tables[6]

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """Halving either factor halves the gap, so a bias to the wider one splits them in turn."""
        cx, rx, cy, ry = tables[:4]
        gap, tiny = np.abs(weight) * rx * ry, np.finfo(weight.dtype).tiny
        widths = rx / (rx + np.abs(cx) + tiny), ry / (ry + np.abs(cy) + tiny)
        pairs = zip(self.rule.picks, widths, strict=True)
        return [pick.transpose(gap * width / (sum(widths) + tiny)) for pick, width in pairs]


class _OnSmooth(Advice[Smooth], on=Smooth):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return self.rule.curve.value(inputs[0])

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight * self.rule.curve.slope(inputs[0])]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        slope, offset, point = self.rule.lines(weight, tables, slopes)
        x = np.broadcast_to(inputs[0], weight.shape)
        value = slope * x + offset
        value = np.where(weight < 0, -value, value)
        if slopes is None or point is None:
            return value, None
        # Up to the curvature, which is positive: the best tangent is at the minimiser.
        at = slopes.row, slopes.element
        return value, np.nan_to_num(np.abs(weight[at]) * (x[at] - point))

    def default_slopes(self, tables: Tables) -> Array:
        return np.full((1, tables[0].shape[1]), 0.5, tables[0].dtype)

    def adjustable(self, tables: Tables) -> Array:
        below, above = Tangents(*tables[:5]), Tangents(*tables[5:10])
        has_tangents = (below.first < below.last) | (above.first < above.last)
        return np.asarray(has_tangents & is_wide(Interval(*tables[10:12])))

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        below, above, middle = (
            Tangents(*tables[:5]),
            Tangents(*tables[5:10]),
            sum(tables[10:12]) / 2,
        )
        between = -((below.slope + above.slope) * middle + below.offset + above.offset)
        return [np.abs(weight) * (np.maximum(between, 0) / 2)]


class _OnStairs(Advice[Stairs], on=Stairs):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return np.asarray((np.rint if self.rule.is_whole else self.rule.of_lower)(inputs[0]))

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight]  # that of its trend, since its own shows no way

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        slope, lower, upper, _ = tables
        return slope * inputs[0] + np.where(weight < 0, upper, lower), None

    def default_slopes(self, tables: Tables) -> Array:
        return tables[0]

    def adjustable(self, tables: Tables) -> Array:
        return np.zeros(tables[0].shape, bool)

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """Parting the values comes before parting the arguments that give them."""
        return [np.abs(weight) * tables[3] * (1 if self.rule.is_whole else 0.1)]

    def split_point(self, position: int, bounds: Interval) -> Array:
        least, most = self.rule.of_lower(bounds.lower), self.rule.of_upper(bounds.upper)
        below = np.floor(least / 2 + most / 2)
        jump = 0.5 if self.rule.is_whole else self.rule.below
        return np.where(least < most, below + jump, bounds.lower)
