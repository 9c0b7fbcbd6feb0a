"""A graph as the bound pass sees it: a list of rules over flat vectors."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from torchlean._types import Array, Semantics, Shape
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._rule import STEP_BYTES, Rule


class Arithmetic(NamedTuple):
    """The numbers that the pass itself computes in, and what it allows for their rounding."""

    dtype: np.dtype
    per_term: float
    """Relative allowance for each term that a sum may have."""
    relative: float
    """Relative allowance on top of that."""
    absolute: float
    """Allowance for underflow, valid while no value exceeds `limit`."""
    limit: float


RIGOROUS = Arithmetic(np.dtype(np.float64), 2.0**-49, 0.0, 2.0**-500, 2.0**400)


class Step(NamedTuple):
    rule: Rule
    sources: tuple[int, ...]
    shape: Shape
    start: int = -1
    """The position, as certificates count, of its first element; -1 if it has none."""
    context: tuple[int, ...] = ()
    """Steps whose intervals `enclose` gets after those of the sources."""
    rounds: bool = True
    """If not, it is a part of an op's real meaning, and a later step holds the envelope."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Program:
    """Step 0 stands for the flat input, and step `output` is the flat output."""

    steps: tuple[Step, ...]
    output: int
    semantics: Semantics
    arithmetic: Arithmetic

    @property
    def rounding(self) -> bool:
        return self.semantics == "float32"

    @property
    def dtype(self) -> np.dtype:
        return self.arithmetic.dtype

    @cached_property
    def nonlinear(self) -> tuple[int, ...]:
        return tuple(index for index, step in enumerate(self.steps) if step.rule.nonlinear)

    @cached_property
    def splittable(self) -> tuple[int, ...]:
        """The input and the arguments of nonlinear steps: a box holds bounds for these."""
        return tuple(sorted({0}.union(*(self.steps[index].sources for index in self.nonlinear))))

    @cached_property
    def local(self) -> frozenset[int]:
        """Steps whose elements may each depend on a small window of the earlier ones."""
        found: set[int] = set()
        for index, step in enumerate(self.steps):
            follows = not found.isdisjoint(step.sources)
            # An image's window ends where it is flattened.
            keeps_rank = all(
                len(self.steps[s].shape) <= max(len(step.shape), 2) for s in step.sources
            )
            if step.rule.is_local or (follows and (len(step.shape) > 2 or keeps_rank)):
                found.add(index)
        return frozenset(found)

    @cached_property
    def sharp(self) -> frozenset[int]:
        """Steps whose intervals no backward pass can improve: one map of independent inputs."""
        independent, found = {0}, {0}
        for index, step in enumerate(self.steps):
            follows = len(step.sources) == 1 and step.sources[0] in independent
            if follows and isinstance(step.rule, Affine):
                found.add(index)
                independent |= {index} if step.rule.parts[0].is_one_to_one else set()
        return frozenset(found)

    @cached_property
    def last_reader(self) -> dict[int, int]:
        return {source: index for index, step in enumerate(self.steps) for source in step.sources}

    @cached_property
    def width(self) -> int:
        return sum(step.size for step in self.steps)

    @cached_property
    def weights(self) -> int:
        affine = (step.rule for step in self.steps if isinstance(step.rule, Affine))
        return sum(part.weights.size for rule in affine for part in rule.parts)

    @property
    def nbytes(self) -> int:
        """About, once its weights' magnitudes and patterns have been made."""
        return (3 * self.weights + STEP_BYTES // 8 * self.width) * self.dtype.itemsize

    @cached_property
    def allowance(self) -> float:
        """The pass's own rounding, relative to a step's scale (see docs/guarantees.md)."""
        terms = self.width + sum(step.rule.extra_terms + len(step.sources) for step in self.steps)
        return self.arithmetic.relative + self.arithmetic.per_term * (terms + 64)

    @cached_property
    def _addressed(self) -> tuple[Array, Array, Array]:
        rows = [(s.start, s.size, index) for index, s in enumerate(self.steps) if s.start >= 0]
        starts, sizes, indices = np.array(sorted(rows)).T
        return starts, sizes, indices

    def locate(self, positions: Array) -> tuple[Array, Array]:
        """The step and the element of each position; the step is -1 where there is none."""
        starts, sizes, indices = self._addressed
        slot = np.searchsorted(starts, positions, side="right") - 1
        element = positions - starts[slot]
        return np.where((slot >= 0) & (element < sizes[slot]), indices[slot], -1), element
