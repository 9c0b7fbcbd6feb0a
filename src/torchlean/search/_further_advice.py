"""Advice on the rules that only some claims use: balls, and matching neurons."""

from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._ball import InBall
from torchlean.relaxation._rule import NEGLIGIBLE, Entries, Tables
from torchlean.relaxation._twins import (
    DIFFERENCE,
    OTHER,
    OTHER_ARGUMENT,
    OWN,
    OWN_ARGUMENT,
    Twin,
)
from torchlean.search._advice import Advice, advice
from torchlean.search._in_ball import farthest


class _OnBall(Advice[InBall], on=InBall):  # type: ignore[type-abstract]
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return inputs[0]

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        return farthest(self.rule, weight, tables), None


class _OnTwin(Advice[Twin], on=Twin):
    def evaluate(self, inputs: Sequence[Array]) -> Array:
        return inputs[OWN]

    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]:
        return [weight, *np.zeros((4, *weight.shape), weight.dtype)]

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        (below, above, intercept, *_), delta = tables, inputs[DIFFERENCE]
        line = np.where(weight < 0, above * delta + intercept, below * delta - intercept)
        change = inputs[OTHER] + line - inputs[OWN]
        value = inputs[OWN] + self.rule.shares(weight, tables, slopes) * change
        return value, None if slopes is None else (weight * change)[slopes.row, slopes.element]

    def default_slopes(self, tables: Tables) -> Array:
        return tables[3]

    def adjustable(self, tables: Tables) -> Array:
        return np.asarray((tables[2] > NEGLIGIBLE) | (tables[3] > 0))

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """The gap closes once both neurons are on one side."""
        _, _, intercept, default, _ = tables
        gap, nothing = np.abs(weight) * default * intercept, np.zeros_like(weight)
        return [gap if place in (OWN_ARGUMENT, OTHER_ARGUMENT) else nothing for place in range(5)]

    def split_point(self, position: int, bounds: Interval) -> Array:
        if position in (OWN_ARGUMENT, OTHER_ARGUMENT):
            return advice(self.rule.function).split_point(0, bounds)
        return bounds.lower  # which is never split at
