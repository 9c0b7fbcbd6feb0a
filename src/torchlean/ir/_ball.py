"""The points near a centre, by a measure that makes no box."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from torchlean._errors import InputError
from torchlean._meter import ticking

Norm: TypeAlias = Literal["l2", "l1", "pixels"]


class Ball(NamedTuple):
    """Under "pixels", the distance is the number of pixels in which any channel differs."""

    norm: Norm
    centre: tuple[Fraction, ...]
    radius: Fraction
    layout: tuple[int, int, int]
    """The inputs as an array whose middle axis runs over the channels of one pixel."""

    def require_fit(self, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> None:
        fits = len(self.centre) == len(lower) == math.prod(self.layout)
        # Equal numbers are mostly one object, and fractions are slow to compare.
        every = zip(lower, ticking(self.centre), upper, strict=False)
        ends = {tuple(map(id, each)): each for each in every}.values()
        if not (fits and self.radius >= 0 and all(low <= x <= high for low, x, high in ends)):
            raise InputError("a ball needs a centre inside its box, and a radius of at least 0")

    def allows(self, moves: Sequence[Fraction]) -> bool:
        """Whether the centre plus these lies in it, exactly."""
        if self.norm == "l2":
            return sum(move * move for move in ticking(moves)) <= self.radius * self.radius
        if self.norm == "l1":
            return sum(map(abs, ticking(moves))) <= self.radius
        _, channels, stride = self.layout
        moved = {(i // (channels * stride), i % stride) for i, move in enumerate(moves) if move}
        return len(moved) <= self.radius

    def text(self) -> str:
        """For the property's digest."""
        return " ".join(map(str, ("ball", self.norm, self.radius, *self.layout, *self.centre)))
