"""The rule of every op that is a sum of products with constants, and its float32 envelope."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._maps import LinearMap
from torchlean.ops._rule import Enclosure, Entries, Interval, Rule, Stage, Tables

_U = BINARY32.roundoff
_UNDERFLOW_PER_TERM = 2.0 ** (BINARY32.min_exponent + 2)
_FAINT = 2.0**-70  # what is left of a zero after an allowance for underflow is far below this
SAFE_MAGNITUDE = BINARY32.largest * (1 - 2.0**-10)
"""From here on, a value counts as one that may overflow."""


class Bias(NamedTuple):
    """A constant term of each sum."""

    value: Array
    roundings: int = 0


class Affine(Rule):
    """Σ parts[i](input i) + Σ biases, with all the terms of one element added in any order."""

    def __init__(
        self,
        parts: Sequence[LinearMap],
        biases: Sequence[Bias],
        size: int,
        dtype: np.dtype,
        stage: Stage | None = None,
    ) -> None:
        self.parts, self.biases = tuple(parts), tuple(biases)
        self.size, self.dtype, self.stage = size, dtype, stage
        zero = np.zeros((1, size), dtype)
        self._bias = sum((bias.value for bias in biases), zero)
        self._bias_mass = sum((np.abs(bias.value) for bias in biases), zero)
        self._bias_count = sum((bias.value != 0 for bias in biases), zero)
        self._bias_error = sum((_gamma(b.roundings) * np.abs(b.value) for b in biases), zero)
        self.extra_terms = len(biases) + sum(part.extra_terms for part in parts)
        self.is_local = any(part.is_local for part in parts)
        self.is_identity = len(parts) == 1 and not biases and parts[0].unit() == 1

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        centre, radius, masses = self._bias, np.zeros_like(self._bias), []
        for part, bounds in zip(self.parts, inputs, strict=True):
            centre = centre + part.apply((bounds.lower + bounds.upper) / 2, part.weights)
            radius = radius + part.apply((bounds.upper - bounds.lower) / 2, part.magnitudes)
            masses.append(part.apply(bounds.magnitude(), part.magnitudes))
        image = Interval(centre - radius, centre + radius)
        error = self.envelope(inputs, masses, image) if rounding else 0.0
        return Enclosure(image, sum(masses, self._bias_mass), error)

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        """The bound derived in docs/guarantees.md. `masses` are each part's Σ|term|."""
        products, count = self._bias_error, self._bias_count
        both_signs, balance = self._bias_mass, self._bias
        traces = dust = np.zeros_like(count)
        for part, bounds, mass in zip(self.parts, inputs, masses, strict=True):
            above, below = np.maximum(bounds.upper, 0), np.maximum(-bounds.lower, 0)
            reach = above + below
            products = products + _gamma(part.roundings) * mass
            count = count + part.apply((reach != 0).astype(self.dtype), part.pattern)
            if (faint := (reach != 0) & (reach < _FAINT)).any():
                traces = traces + part.apply(faint.astype(self.dtype), part.pattern)
                dust = dust + part.apply(faint * reach, part.magnitudes)
            both_signs = both_signs + part.apply(reach, part.magnitudes)
            balance = balance + part.apply(above - below, part.weights)
        # The larger of the positive and the negative terms' totals bounds every partial sum.
        partial = (both_signs + np.abs(balance)) / 2

        gain: Array | float = 1.0
        peak: Array | float = 0.0
        stretch = 1.0
        for part, bounds in zip(self.parts, inputs, strict=True):
            if part.roundings > 1:
                # The first of two products can underflow or overflow on its own.
                factor = abs(part.factor)
                operand = bounds.magnitude().max(1, keepdims=True)
                gain = np.maximum(gain, np.maximum(operand, max(factor, part.largest / factor)))
                peak = np.maximum(peak, np.maximum(factor * operand, part.largest))
                stretch = max(stretch, 1 / factor)

        additions = np.maximum(count - 1, 0)

        def bound(charged: Array, extra: Array | float) -> Array:
            last = np.minimum(charged, 1)
            sums = _U * ((charged - last) * partial + last * image.magnitude())
            underflow = count * gain * _UNDERFLOW_PER_TERM
            return np.asarray((products + sums + underflow + extra) / (1 - _U * additions))

        error = bound(additions, 0)
        if traces.any():  # adding such a term is off by no more than the term
            error = np.minimum(error, bound(np.maximum(additions - traces, 0), 3 * dust))
        peak = np.maximum(peak, stretch * (partial + error))
        finite = (peak < SAFE_MAGNITUDE) & (_U * additions < 0.5)
        return np.where(finite, error, np.inf)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        return [part.transpose(weight) for part in self.parts], weight @ self._bias[0]

    def restricted(self, outputs: Array) -> tuple[Rule, Array, list[Array]] | None:
        # A convolution keeps a whole window, which the other parts must then make too.
        for _ in range(2):
            found = [part.restricted(outputs) for part in self.parts]
            parts = [item for item in found if item is not None]
            if len(parts) < len(found):
                return None
            if all(len(kept) == len(outputs) for _, kept, _ in parts):
                biases = [Bias(self._bias[0, outputs])]
                rule = Affine([part for part, _, _ in parts], biases, len(outputs), self.dtype)
                return rule, outputs, [inputs for _, _, inputs in parts]
            outputs = max((kept for _, kept, _ in parts), key=len)
            if not all(np.isin(kept, outputs).all() for _, kept, _ in parts):
                return None
        return None

    def absorb(self, position: int, producer: Rule) -> Rule | None:
        """What is added to a dot product counts among its terms: runtimes start the sum from it."""
        sign = self.parts[position].unit()
        if sign is None or not isinstance(producer, Affine):
            return None
        if not any(part.is_dot for part in producer.parts):
            return None
        parts = [part if sign > 0 else part.negated() for part in producer.parts]
        biases = [Bias(sign * value, roundings) for value, roundings in producer.biases]
        return Affine(
            [*self.parts[:position], *parts, *self.parts[position + 1 :]],
            [*self.biases, *biases],
            self.size,
            self.dtype,
        )

    def evaluate(self, inputs: Sequence[Array]) -> Array:
        pairs = zip(self.parts, inputs, strict=True)
        return sum((part.apply(value, part.weights) for part, value in pairs), self._bias)

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [part.transpose(weight) for part in self.parts]


def _gamma(roundings: int) -> float:
    """At least (1 + u)^roundings − 1."""
    return roundings * _U / (1 - roundings * _U)


class Normalized(Affine):
    """(x − mean)·k + bias, with k made from a weight and a deviation, in any arrangement."""

    def __init__(
        self, scaling: LinearMap, shift: Array, bias: Array, reach: Array, mean: Array
    ) -> None:
        """`reach` is the most by which any part of k can stretch a number, and at least 1."""
        super().__init__([scaling], [Bias(shift), Bias(bias)], len(shift), shift.dtype)
        self._reach, self._mean = reach, np.abs(mean)

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        peak = (1 + inputs[0].magnitude() + self._mean) * self._reach
        error = _gamma(10) * (masses[0] + self._bias_mass) + 4 * _UNDERFLOW_PER_TERM * peak
        return np.where(peak + self._bias_mass < SAFE_MAGNITUDE / 2, error, np.inf)
