"""The rule of every op that is a sum of products with constants, and its float32 envelope."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._maps import LinearMap
from torchlean.relaxation._roundoff import ETA, SAFE_MAGNITUDE, gamma, u
from torchlean.relaxation._rule import Enclosure, Entries, Rule, Stage, Tables

_FAINT = 2.0**-70  # what is left of a zero after an allowance for underflow is far below this


class Bias(NamedTuple):
    """A constant term of each sum."""

    value: Array
    roundings: int = 0


class Affine(Rule):
    """Σ parts[i](input i) + Σ biases, with all the terms of one element added in any order."""

    is_steady = True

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
        self.bias = sum((bias.value for bias in biases), zero)
        self._bias_mass = sum((np.abs(bias.value) for bias in biases), zero)
        self._bias_count = sum((bias.value != 0 for bias in biases), zero)
        self._bias_error = sum((gamma(b.roundings) * np.abs(b.value) for b in biases), zero)
        self.extra_terms = len(biases) + sum(part.extra_terms for part in parts)
        self.is_local = any(part.is_local for part in parts)
        self.is_identity = len(parts) == 1 and not biases and parts[0].unit() == 1

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        centre, radius, masses = self.bias, np.zeros_like(self.bias), []
        for part, bounds in zip(self.parts, inputs, strict=True):
            centre = centre + part.apply((bounds.lower + bounds.upper) / 2, part.weights)
            radius = radius + part.apply((bounds.upper - bounds.lower) / 2, part.magnitudes)
            masses.append(part.apply(bounds.magnitude(), part.magnitudes))
        image = Interval(centre - radius, centre + radius)
        error = self.envelope(inputs, masses, image) if rounding else 0.0
        return Enclosure(image, sum(masses, self._bias_mass), error)

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        """E of docs/guarantees.md, "The envelope". `masses` are each part's Σ max|tᵢ|."""
        R = self._bias_error
        for part, mass in zip(self.parts, masses, strict=True):
            R = R + gamma(part.roundings) * mass
        k, P, faint_count, faint_total = self._terms(inputs)
        Z = image.magnitude()
        g, factor_peak, stretch = self._separate_factors(inputs)
        underflow = k * g * (8 * ETA)
        additions = np.maximum(k - 1, 0)

        def bound(charged: Array, extra: Array | float) -> Array:
            last = np.minimum(charged, 1)
            of_additions = u * ((charged - last) * P + last * Z)
            return np.asarray((R + of_additions + underflow + extra) / (1 - u * additions))

        E = bound(additions, 0)
        if faint_count.any():  # adding such a term is off by no more than the term
            E = np.minimum(E, bound(np.maximum(additions - faint_count, 0), 3 * faint_total))
        peak = np.maximum(factor_peak, stretch * (P + E))
        is_valid = (peak < SAFE_MAGNITUDE) & (u * additions < 0.5)
        return np.where(is_valid, E, np.inf)

    def _terms(self, inputs: Sequence[Interval]) -> tuple[Array, Array, Array, Array]:
        """k and P; then the number of faint terms, and their total."""
        k = self._bias_count
        # Of the totals of the positive and of the negative terms: their sum and their difference.
        both_signs, balance = self._bias_mass, self.bias
        faint_count = faint_total = np.zeros_like(k)
        for part, bounds in zip(self.parts, inputs, strict=True):
            above, below = np.maximum(bounds.upper, 0), np.maximum(-bounds.lower, 0)
            reach = above + below
            k = k + part.apply((reach != 0).astype(self.dtype), part.pattern)
            both_signs = both_signs + part.apply(reach, part.magnitudes)
            balance = balance + part.apply(above - below, part.weights)
            if (faint := (reach != 0) & (reach < _FAINT)).any():
                faint_count = faint_count + part.apply(faint.astype(self.dtype), part.pattern)
                faint_total = faint_total + part.apply(faint * reach, part.magnitudes)
        P = (both_signs + np.abs(balance)) / 2  # the larger total, which bounds every partial sum
        return k, P, faint_count, faint_total

    def _separate_factors(
        self, inputs: Sequence[Interval]
    ) -> tuple[Array | float, Array | float, float]:
        """Where rᵢ = 2, the first of the two products can underflow or overflow on its own.

        This gives g; the largest first product of an operand; and how much larger a partial sum
        may be before the factor is applied.
        """
        g: Array | float = 1.0
        peak: Array | float = 0.0
        stretch = 1.0
        for part, bounds in zip(self.parts, inputs, strict=True):
            if part.roundings > 1:
                factor = abs(part.factor)
                operand = bounds.magnitude().max(1, keepdims=True)
                weight = part.largest / factor
                g = np.maximum(g, np.maximum(operand, max(factor, weight)))
                peak = np.maximum(peak, np.maximum(factor * operand, part.largest))
                stretch = max(stretch, 1 / factor)
        return g, peak, stretch

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        return [part.transpose(weight) for part in self.parts], weight @ self.bias[0]

    def restricted(self, outputs: Array) -> tuple[Rule, Array, list[Array]] | None:
        # A convolution keeps a whole window, which the other parts must then make too.
        for _ in range(2):
            found = [part.restricted(outputs) for part in self.parts]
            parts = [item for item in found if item is not None]
            if len(parts) < len(found):
                return None
            if all(len(kept) == len(outputs) for _, kept, _ in parts):
                biases = [Bias(self.bias[0, outputs])]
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
